// 32-bit x86 tasks, which an x86-64 kernel runs too.
#pragma once

#include "agent/arch/descriptor.h"

static const uint8_t i386_slots[] = {6, 0, 1, 2, 3, 4, 5, 15, 12};

// clang-format off
#define I386_LAYOUT {4, 17, 12, 15, i386_slots, sizeof i386_slots, 6, {0, 1, 2, 3, 4}, 6, 11, \
    {3, 180, 145, 333, 378, 355, 4, 146, 379, 187, 239, 377, NO_CALL, NO_CALL, 369, 371, 370, 372, \
     102, 6, 11}, {2, 0, 0x80cd0000}}
// clang-format on

static inline enum code_kind classify(const union code *code, uint32_t addr)
{
    (void)addr;
    // pop %eax; mov $119,%eax, or mov $173,%eax.
    if (code->words[2] == 0x0077b858 || code->words[2] == 0x0000adb8)
        return CODE_SIGRETURN;
    // What makecontext plants: lea (%esp,%ebx,4),%esp; cmpl.
    if (code->words[2] == 0x839c248d)
        return CODE_AFTER_CALL;
    // A call through a register or memory takes 2 to 7 bytes.
    for (int at = 1; at <= BEFORE_BYTES - 2; at++)
        if (code->bytes[at] == 0xff && (code->bytes[at + 1] & 0x38) == 0x10)
            return CODE_AFTER_CALL;
    // A direct one, or the no-op after which Go plants its goexit.
    return code->bytes[3] == 0xe8 || (code->bytes[7] == 0x90 && code->bytes[8] == 0xe8);
}
