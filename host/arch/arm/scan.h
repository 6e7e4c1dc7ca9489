// Rules for ARM and Thumb code from its instructions. There are two witnesses: the way from the PC
// to a return, and the way from the last push of the link register to the PC.
#pragma once

#include "host/unwind/rules/rule.h"

enum arm_evidence {
    ARM_EVIDENCE_NONE,
    ARM_EVIDENCE_LOST, // none, and calls overwrite the link register
    ARM_EVIDENCE_LIKELY,
    ARM_EVIDENCE_SURE, // the two agree, or the code returns with no call on the way
};

// `pc` has its Thumb bit, and is a return address if `is_return`. Its function is known to begin no
// lower than `floor_addr`. Leaves `rule` alone unless there is a likely one.
enum arm_evidence arm_scan(const struct code *code, uint32_t pc, bool is_return,
                           uint32_t floor_addr, struct rule *rule);
