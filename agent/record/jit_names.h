// The names of one process's generated code. Each is recorded when it becomes known, and again in
// each later segment that has a sample in it.
#pragma once

#include "agent/record/batch.h"

struct jit_names;

// For a child of fork, which runs its parent's code. Both accept NULL.
struct jit_names *jit_names_inherit(struct jit_names *parent);
void jit_names_free(struct jit_names *names);

// Records a TRACE_CODE and remembers it. `*names` is NULL at first.
void jit_names_add(struct jit_names **names, const struct trace_record *code, struct batch *batch);

// Returns NULL if no code there has a name. The text lasts until the next is added.
const char *jit_names_find(const struct jit_names *names, uint64_t addr);

// Before a sample is added.
void jit_names_mention(struct jit_names *names, const struct sample *sample,
                       uint64_t code_addr_mask, struct batch *batch);
