#include "agent/record/jit_names.h"

#include <stdlib.h>
#include <string.h>

#include "agent/os/system.h"
#include "proto/address_space.h"

enum {
    MAX_BYTES = 8 << 20, // of names that are in use. Beyond this, all are forgotten.
    FIRST_TIDY_BYTES = 64 << 10,
};

struct name {
    uint64_t known_ns;
    uint32_t segment; // in which it was last recorded
    char text[];
};

struct jit_names {
    struct jit_names *parent;
    uint32_t children;
    struct address_space code; // a mapping's file is its offset in `stored` plus 1, or 0 for none
    struct buffer stored;
    size_t tidy_bytes;
};

struct jit_names *jit_names_inherit(struct jit_names *parent)
{
    if (!parent)
        return NULL;
    struct jit_names *names = must_alloc(sizeof *names);
    (names->parent = parent)->children++;
    return names;
}

void jit_names_free(struct jit_names *names)
{
    while (names && !names->children--) {
        struct jit_names *parent = names->parent;
        address_space_release(&names->code);
        buffer_release(&names->stored);
        free(names);
        names = parent;
    }
}

// Returns a mapping's file.
static uint32_t append(struct buffer *stored, struct name name, const char *text, size_t text_bytes)
{
    size_t offset = stored->size, size = (sizeof name + text_bytes + 8) & ~7;
    struct name *added = (void *)buffer_splice(stored, offset, 0, size);
    *added = name;
    *(char *)mempcpy(added->text, text ?: "", text_bytes) = '\0';
    return offset + 1;
}

static struct name *name_of(const struct buffer *stored, const struct mapping *mapping)
{
    return mapping && mapping->file ? (void *)(stored->bytes + mapping->file - 1) : NULL;
}

static size_t size_of(const struct jit_names *names)
{
    return names->stored.size + names->code.mappings.size;
}

// Drops the names of code that is gone.
static void tidy(struct jit_names *names)
{
    struct buffer old = names->stored;
    names->stored = (struct buffer){0};
    for (size_t i = 0; i < address_space_count(&names->code) && size_of(names) <= MAX_BYTES; i++) {
        struct mapping *mapping = &BUFFER_ITEMS(&names->code.mappings, struct mapping)[i];
        const struct name *name = name_of(&old, mapping);
        if (name)
            mapping->file = append(&names->stored, *name, name->text, strlen(name->text));
    }
    buffer_release(&old);
    if (size_of(names) > MAX_BYTES) {
        names->stored.size = 0;
        // This hides the parent's too, which may have been replaced.
        address_space_map(&names->code, &(struct mapping){0, UINT64_MAX, 0, 0});
    }
    names->tidy_bytes = 2 * size_of(names);
}

static void store(struct jit_names *names, const struct trace_record *code, uint64_t size_bytes,
                  uint64_t known_ns, struct batch *batch)
{
    batch_add_trace(batch, code);
    uint32_t file = code->values[2]
                        ? append(&names->stored, (struct name){known_ns, batch_segment(batch)},
                                 code->text, code->text_bytes)
                        : 0;
    address_space_map(&names->code, &(struct mapping){code->values[1], size_bytes, 0, file});
    if (size_of(names) > names->tidy_bytes + FIRST_TIDY_BYTES)
        tidy(names);
}

// Moves `*names` to the process that has the mapping.
static const struct mapping *find(const struct jit_names **names, uint64_t addr)
{
    const struct mapping *mapping = NULL;
    while (*names && !(mapping = address_space_find(&(*names)->code, addr)))
        *names = (*names)->parent;
    return mapping;
}

const char *jit_names_find(const struct jit_names *names, uint64_t addr)
{
    const struct mapping *mapping = find(&names, addr);
    return mapping && mapping->file ? name_of(&names->stored, mapping)->text : NULL;
}

static void mention(struct jit_names *names, uint64_t addr, uint32_t tid, uint64_t time_ns,
                    struct batch *batch)
{
    const struct jit_names *owner = names;
    const struct mapping *mapping = find(&owner, addr);
    struct name *name = mapping ? name_of(&owner->stored, mapping) : NULL;
    if (!name || name->known_ns > time_ns ||
        (owner == names && name->segment == batch_segment(batch)))
        return;
    struct trace_record code = {TRACE_CODE_AGAIN,
                                tid,
                                time_ns,
                                3,
                                {0, mapping->runtime_addr, mapping->size_bytes},
                                name->text,
                                strlen(name->text)};
    if (owner != names) {
        store(names, &code, mapping->size_bytes, name->known_ns, batch);
        return;
    }
    name->segment = batch_segment(batch);
    batch_add_trace(batch, &code);
}

void jit_names_add(struct jit_names **names, const struct trace_record *code, struct batch *batch)
{
    *names = *names ?: must_alloc(sizeof **names);
    // Samples of the code that it replaces may be yet to come.
    uint64_t addr = code->values[1];
    mention(*names, addr, code->tid, code->count > 3 ? code->values[3] : code->time_ns, batch);
    const struct mapping *old = address_space_find(&(*names)->code, addr);
    store(*names, code, code->values[2] ?: old ? mapping_end(old) - addr : 0, code->time_ns, batch);
}

void jit_names_mention(struct jit_names *names, const struct sample *sample,
                       uint64_t code_addr_mask, struct batch *batch)
{
    const struct snapshot *user = &sample->user;
    if (!names || !user->word_size || user->chain_count)
        return;
    for (uint64_t left = user->known_registers; left; left &= left - 1)
        mention(names, user->registers[__builtin_ctzll(left)] & code_addr_mask, sample->tid,
                sample->time_ns, batch);
    // A return address may be just past its function.
    for (uint32_t i = 0; i < user->word_count; i++)
        mention(names, (user->words[i].value & code_addr_mask) - 1, sample->tid, sample->time_ns,
                batch);
}
