// 32-bit ARM tasks, which an arm64 kernel runs too.
#pragma once

#include "agent/arch/descriptor.h"

#define ARM_KEPT (BIT(13) | BIT(15))

// clang-format off
#define ARM_LAYOUT {4, 18, 15, 13, NULL, 16, 7, {0, 1, 2, 3, 4}, 0, 17, \
    {3, 180, 145, 361, 392, 384, 4, 146, 393, 187, 239, 391, 289, 291, 290, 292, 296, 297, \
     NO_CALL, 6, 11}, {4, UINT32_MAX, 0xef000000}}
#define ARM_PTRACE .rewinds_early = true, .restarts_late = true, .status_slot = 16, \
    .thumb_bit = 0x20, .thumb_call = {2, 0xffff0000, 0xdf000000}
// clang-format on

static inline enum code_kind classify(const union code *code, uint32_t addr)
{
    uint32_t last = code->words[1], here = code->words[2];
    // mov r7,#119 or #173, in ARM and in both of Thumb's forms.
    unsigned number = here >> 8 == 0xe3a070 || code->bytes[9] == 0x27 ? code->bytes[8]
                      : (here & 0xff00ffff) == 0x0700f04f             ? code->bytes[10]
                                                                      : 0;
    if (number == 119 || number == 173)
        return CODE_SIGRETURN;
    // What makecontext plants: movs r0,r4, in ARM and in Thumb.
    if (here == 0xe1b00004 || here == 0xf47f0020)
        return CODE_AFTER_CALL;
    // bl or blx, to an address or a register.
    if (addr & 1)
        return (last & 0xc000f800) == 0xc000f000 || (last & 0xff870000) == 0x47800000;
    // The same, or mov lr,pc before a jump, or the no-op after which Go plants its goexit.
    return addr % 4 == 0 && ((last & 0x0f000000) == 0x0b000000 || last >> 25 == 0x7d ||
                             (last & 0x0ffffff0) == 0x012fff30 ||
                             (code->words[0] & 0x0fffffff) == 0x01a0e00f || last == 0xe1a00000);
}
