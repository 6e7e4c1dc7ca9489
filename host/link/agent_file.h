// The agents on the host: which one a machine needs, and its contents.
#pragma once

#include <stdint.h>

#include "host/link/stream/options.h"
#include "proto/packed.h"

struct agent_file {
    char *path;
    char *bytes;
    size_t size_bytes;
    uint32_t crc;     // what `--check` prints for an intact copy
    char *cache_name; // sonde-agent-HASH
    char *unpacker;   // its path, or NULL if the agent travels as it is
    enum packed_calls packed_calls;
};

// The absolute path of the agent for `machine`, as `uname -m` spells it. The caller frees it.
char *agent_file_find(const char *machine, const struct link_options *options, GError **error);

// The small agent beside that one, if it will do. Otherwise a copy of `path`.
char *agent_file_smallest(const char *path, const struct link_options *options);

// The path of sonde-serial-ARCH for `machine`. The caller frees it.
char *agent_file_find_serial(const char *machine, const struct link_options *options,
                             GError **error);

// With the probes for `machine`.
struct agent_file *agent_file_load(const char *path, const char *machine,
                                   const struct link_options *options, GError **error);
void agent_file_free(struct agent_file *agent);
DEFINE_OWNED(agent_file)

// Replaces its bytes with a program that prints them, if it has an unpacker. That takes a while.
bool agent_file_pack(struct agent_file *agent, GError **error);
