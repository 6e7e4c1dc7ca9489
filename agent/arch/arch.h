// The descriptor of the architecture that this is compiled for.
#pragma once

#if defined(__x86_64__)
#include "agent/arch/x86_64.h"
#elif defined(__i386__)
#include "agent/arch/i386.h"
#elif defined(__aarch64__)
#include "agent/arch/aarch64.h"
#elif defined(__arm__)
#include "agent/arch/arm.h"
#elif defined(__riscv) && __riscv_xlen == 64
#include "agent/arch/riscv64.h"
#elif defined(__MIPSEL__) && _MIPS_SIM == _ABIO32
#include "agent/arch/mipsel.h"
#elif defined(__s390x__)
#include "agent/arch/s390x.h"
#else
#error "The agent has no descriptor for this architecture: add one to agent/arch."
#endif

static inline uint64_t arch_code_addr_mask(void)
{
    return arch.code_addr_mask ? arch.code_addr_mask() : UINT64_MAX;
}
