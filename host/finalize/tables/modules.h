// The files that a recording mentions, and the binaries found for them. A file is searched for
// only when an address in it is first needed.
#pragma once

#include "host/symbols/store.h"
#include "host/unwind/unwind.h"
#include "proto/address_space.h"
#include "proto/wire.pb-c.h"

// Reads a file from the target, by the number that the agent gave it. Blocks.
struct fetcher {
    bool (*fetch)(void *context, uint32_t file_id, int fd, GError **error); // may be NULL
    void *context;
    struct parts_source parts; // for a slow link; optional
};

struct module {
    char *path;
    uint32_t file_id;
    struct identity identity;
    uint64_t code_bias_plus_1; // as in Pb__File
    GBytes *image;             // if the recording holds the file
    bool searched;
    struct binary *binary;
    char *problem; // why a search found nothing
};

enum {
    MODULE_ANONYMOUS = 0,
    MODULE_JIT = 1, // its addresses are the sites of jit.h
};

struct modules;

struct modules *modules_new(struct store *store, struct fetcher fetcher);
void modules_free(struct modules *modules);

// The first one says whose parts of binaries may be used.
void modules_take_header(struct modules *modules, const Pb__Header *header);

void modules_add_file(struct modules *modules, const Pb__File *file);

// The module of an agent's file number: MODULE_ANONYMOUS for 0 and for one never described.
uint32_t modules_of_file(const struct modules *modules, uint32_t file_id);

uint32_t modules_count(const struct modules *modules);
const struct module *modules_at(const struct modules *modules, uint32_t index);

// Without its directory.
const char *modules_name(const struct modules *modules, uint32_t index);

// The global variable at a runtime address, or NULL. Only binaries already in use are asked.
const char *modules_variable_at(const struct modules *modules, const struct address_space *space,
                                uint64_t runtime_addr, uint64_t *offset);

// `space` holds module numbers. Without a binary, the place's address is the offset in the file,
// or the runtime address in anonymous memory.
bool modules_locate(struct modules *modules, const struct address_space *space,
                    uint64_t runtime_addr, struct code_place *place);

// Looks for a module's binary, unless that was done. NULL if there is none.
struct binary *modules_find_binary(struct modules *modules, uint32_t index);
