// ARM code that is recognised by its instructions: entry points, thread starts and signal
// trampolines. Every `pc` has its Thumb bit.
#pragma once

#include "host/unwind/rules/rule.h"

// Returns false, leaving `rule` alone, when it is nothing special. `rule->after_call` must be set.
bool arm_landmark_find(const struct code *code, uint32_t pc, bool is_return, struct rule *rule);

// Where both threads run the same code after a clone, marks the parent's `rule` as only the
// parent's.
void arm_landmark_mark_clone(const struct code *code, uint32_t pc, struct rule *rule);
