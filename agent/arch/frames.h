// The registers by which a 64-bit task's frames are walked.
#pragma once

#include <stdint.h>

// All zeros where the agent leaves that to the host.
struct arch_frames {
    uint8_t sp_column, fp_column; // DWARF's numbers
    uint8_t pc, fp, link;         // perf's. The last is 0 where a call pushes the return address.
};
