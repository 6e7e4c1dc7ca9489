// The memory that a probe shares with the agent. It outlives the process, however that ends, and
// has one layout for both word sizes.
//
// The probe sends its descriptor to the abstract datagram socket that PROBE_VARIABLE names, with
// the token from there. Any later datagram only asks the agent to look at the ring.
#pragma once

#include <stdint.h>

#include "proto/trace_kind.h"

// Holds the socket's name, then the token, then two letters: 'A' + the logarithm of the ring's
// size, and 'A' + the agent's own confinement. That is a task's seccomp mode plus its number of
// filters.
#define PROBE_VARIABLE "SONDE_PROBE"

// Set if Java is to take the probe as its agent.
#define JAVA_VARIABLE "SONDE_JAVA"

enum {
    PROBE_NAME_BYTES = 22,
    PROBE_TOKEN_BYTES = 16,
    PROBE_SETTING_BYTES = PROBE_NAME_BYTES + PROBE_TOKEN_BYTES + 2,
    PROBE_MAX_CONFINEMENT = 25,
    PROBE_MAX_THREADS = 4096,
    PROBE_MAX_PAYLOAD_BYTES = 65536,
    PROBE_MAX_VALUES = 5,
};

enum probe_mode {
    PROBE_ON = 1,
    PROBE_PAUSED = 2,
    // As in enum agent_source.
    PROBE_HEAP = 4,
    PROBE_OPENMP = 8,
    PROBE_OPENCL = 16,
};

// A stack or a text follows. A record that passes the ring's end runs on into spare room.
struct probe_record {
    uint32_t seal; // written last: PROBE_SEAL of its position
    uint32_t size_bytes;
    uint64_t time_ns; // UINT64_MAX leaves it to the agent
    uint32_t tid, payload_bytes;
    uint16_t kind, count;
    uint32_t word_size; // 0 unless the payload is a stack
    uint64_t pc, sp;
    uint64_t values[PROBE_MAX_VALUES];
};

#define PROBE_SEAL(position) ((position) ^ 0x5ea1ed01u)

// One thread's, so that counting takes neither a lock nor a shared cache line.
struct probe_totals {
    uint64_t allocated_bytes, freed_bytes, allocations, unused[5];
};

struct probe_shared {
    // The agent's.
    volatile uint32_t mode, tail;
    uint32_t exact_bytes; // a block of this size is never left to chance
    uint32_t stack_bytes;
    volatile uint32_t is_confined; // more than the agent is
    uint32_t unused[11];
    // The probe's.
    volatile uint32_t head, thread_count, drops, has_peaked;
    volatile uint32_t own_kib; // of the process's resident memory
    uint32_t own_pid;          // in its own PID namespace, as the records' threads are
    volatile uint64_t peak_bytes;
    volatile uint32_t own_kib_at_peak;
    uint32_t padding[7];
    struct probe_totals totals[PROBE_MAX_THREADS];
    uint8_t ring[];
};

#define PROBE_SHARED_BYTES(ring_bytes)                                                             \
    (sizeof(struct probe_shared) + (ring_bytes) + sizeof(struct probe_record) +                    \
     PROBE_MAX_PAYLOAD_BYTES)
