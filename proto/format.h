// What writers and readers of a result agree on beyond the schemas.
#pragma once

#include <stdbool.h>
#include <string.h>

// Raised only by a change that an older sonde would misread.
enum {
    RESULT_FORMAT = 2
};

enum {
    PROFILE_MAX_METRICS = 96,
    MAX_IMPORTED_METRICS = 64,
};

// The process and thread number under which an agent sends what interrupts do on an idle CPU. It
// lies above all that the kernel gives out.
enum {
    INTERRUPTS_TID = 1 << 22
};
#define INTERRUPTS_NAME "[interrupts]"

// Longer segments cost fewer bytes, and lose more to damage.
#define SEGMENT_NS UINT64_C(30000000000)

#define METRIC_CPU_TIME "CPU Time"
#define METRIC_WAIT_TIME "Wait Time"
#define METRIC_WAIT_COUNT "Wait Count"
#define METRIC_IDLE_WAIT_TIME "Idle Wait Time"
#define METRIC_PREEMPTED_TIME "Preempted Time"
#define METRIC_SPIN_TIME "Spin Time"
#define METRIC_ALLOCATED "Allocation Size"
#define METRIC_FREED "Deallocation Size"
#define METRIC_ALLOCATIONS "Allocations"
#define METRIC_LIVE_AT_PEAK "Live at Peak"
#define METRIC_LIVE_AT_EXIT "Live at Exit"
#define METRIC_PAGE_FAULTS "Page Faults"
#define METRIC_MPI_TIME "MPI Time"
#define METRIC_GPU_TIME "GPU Time"
#define METRIC_INSTANCES "Instance Count"
#define METRIC_TRANSFER_TIME "Transfer Time"
#define METRIC_TRANSFER_SIZE "Transfer Size"
#define METRIC_GPU_WAIT_TIME "GPU Wait Time"

// Whether a metric is CPU time, or a part of it.
static inline bool metric_is_of_cpu(const char *name)
{
    return !strcmp(name, METRIC_CPU_TIME) || !strcmp(name, METRIC_SPIN_TIME) ||
           !strcmp(name, METRIC_MPI_TIME);
}

// The waker of a wait that had not ended when sampling did.
#define WAKER_NONE_YET "[still waiting]"
#define WAKER_INTERRUPT "[interrupt]"
#define WAKER_STRANGER "[another process]"

// Begins the name of a function without a symbol. Its address follows.
#define FUNCTION_NAMELESS "func@0x"

// Functions that stand for no code. Their module is MODULE_NONE.
#define FUNCTION_TRUNCATED "[truncated]"
#define FAULT_STILL_RUNNING "the collection is still running"
#define FUNCTION_UNSAMPLED "[unsampled]"
#define FUNCTION_UNKNOWN "[unknown]"
#define MODULE_NONE "[none]"

// Code that no file backs, without a name and with one.
#define MODULE_NAME_ANONYMOUS "[anonymous]"
#define MODULE_NAME_JIT "[jit]"

#define PROBE_PREFIX "sonde-probe-"

// Ends an agent that carries its probes: see agent/process/probe_file.h.
#define PROBE_TRAILER_MAGIC "sondePRB"
enum {
    PROBE_TRAILER_BYTES = 16
};

// What the agent is to record, beside the counters, tracepoints and files that the host names.
enum agent_source {
    AGENT_CPU = 1,
    AGENT_WAITS = 2,
    // These three take the probe.
    AGENT_HEAP = 4,
    AGENT_OPENMP = 8,
    AGENT_OPENCL = 16,
    AGENT_PRELOADS = AGENT_HEAP | AGENT_OPENMP | AGENT_OPENCL,
    AGENT_BYSTANDERS = 32, // the other tasks of the machine too, where that is allowed
};

// What the agent makes of a tracepoint of the whole machine.
enum machine_use {
    USE_EACH,
    USE_CHANGES, // a hit whose first field differs from that of the last on its CPU
    USE_SPAN_BEGIN,
    USE_SPAN_END, // follows its beginning in the list
    // These only add to what is said of wake-ups.
    USE_LOOPBACK,     // the thread has sent a packet to this machine
    USE_TIMER_START,  // fields: the timer, and when it is due
    USE_TIMER_EXPIRY, // the timer, the time on its clock, and its function
    USE_TIMER_END,    // of its function
};

enum {
    MAX_TRACEPOINTS = 32,
    MAX_TRACEPOINT_FIELDS = 6,
};

// With which of the launched processes a run ends.
enum wait_for {
    WAIT_FOR_AUTO,
    WAIT_FOR_LAUNCHED,
    WAIT_FOR_ALL,
};

// How long the agent waits for an application that has had its signal.
#define STOP_WAIT_S 30

// For how long a daemon is followed unasked, where nobody may be there to stop that.
#define FOLLOW_S 30
