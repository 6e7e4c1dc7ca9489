// In 32 bits, one word of data in a thousand or so points into code by chance. A return address
// also follows a call, which few places do.
#pragma once

#include "agent/record/files.h"
#include "proto/scrub.h"

// Takes from a scrubbed snapshot of a 32-bit task the pointers into code that no call can have
// left. `words` is what the snapshot points at.
void return_addrs_filter(const struct files *files, const struct scrub_rules *rules,
                         struct snapshot *snapshot, struct stack_word *words);
