// Runs call-frame instructions, for the plain rules that nearly all compiled code has. The host
// knows the rest.
#pragma once

#include "agent/arch/frames.h"
#include "proto/cursor.h"

enum frame_kind {
    FRAME_UNKNOWN, // for now
    FRAME_OTHER,   // it has no plain rule
    FRAME_ROOT,
    FRAME_BY_SP,
    FRAME_BY_FP,
};

enum {
    // In place of a slot's offset, which is negative.
    SLOT_UNCHANGED,
    SLOT_UNDEFINED,
    SLOT_ELSEWHERE,
};

// The caller's SP is a register plus `size_bytes`, and the slots are offsets from that.
struct frame_rule {
    int32_t size_bytes : 28;
    uint32_t kind : 4;
    int16_t return_slot, fp_slot;
};

// What a CIE says for its functions. All zeros is one that is not understood.
struct cfi_common {
    uint8_t code_unit, return_column, sp_column, fp_column;
    int8_t data_unit;
    struct frame_rule first;
};

// The first takes an entry from its ID on, and the second from after that.
struct cfi_common cfi_read_common(struct arch_frames frames, struct cursor in);
struct frame_rule cfi_find_rule(const struct cfi_common *common, struct cursor in,
                                uint32_t offset_in_function);
