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

// For messages. These select CONFIG_EVENT_TRACING, which cannot be set directly.
#define TRACEPOINT_OPTIONS "CONFIG_FTRACE and CONFIG_ENABLE_DEFAULT_TRACERS"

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
#define METRIC_READ_BYTES "Read Bytes"
#define METRIC_WRITE_BYTES "Write Bytes"
#define METRIC_UNSIZED_TRANSFERS "Unsized Transfers"
#define METRIC_IO_TIME "I/O Wait Time"
#define METRIC_IO_OPERATIONS "I/O Operations"
#define METRIC_UNCACHED_BYTES "Uncached Read Bytes"
// Before the first four of those, for the whole machine's beside an application's.
#define METRIC_OF_DEVICE "Device "
#define METRIC_INTERRUPT_TIME "Interrupt Time"
#define METRIC_INTERRUPT_COUNT "Interrupt Count"
#define METRIC_IDLE_INTERRUPTS "Interrupts of an Idle CPU"
#define METRIC_RUN_DELAY "Run-Queue Delay"
#define METRIC_UNINTERRUPTIBLE_TIME "Uninterruptible Time"
#define METRIC_IDLE_WAKEUPS "Wake-ups of an Idle CPU"
#define METRIC_STARTUP_TIME "Start-up Time"
#define METRIC_STORAGE_READ_BYTES "Storage Read Bytes"
#define METRIC_STORAGE_WRITE_BYTES "Storage Write Bytes"
#define METRIC_MAJOR_FAULTS "Major Faults"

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

// Ends the name of a sync object, as in "Sleep in ...".
#define PLACE_PROBE "sonde's probe"

// Begins the name of a function without a symbol. Its address follows.
#define FUNCTION_PYTHON "py::" // begins the name of each
#define MODULE_NAME_PYTHON "[python]"
#define FUNCTION_GUESSED " (guessed start)" // ends the full name of some that are nameless
#define FUNCTION_NAMELESS "func@0x"

// Functions that stand for no code. Their module is MODULE_NONE.
#define FUNCTION_TRUNCATED "[truncated]"
#define FAULT_STILL_RUNNING "the collection is still running"
#define FUNCTION_UNSAMPLED "[unsampled]"
#define FUNCTION_INVALID "[invalid address]" // that a thread called, and crashed
#define FUNCTION_UNKNOWN "[unknown]"
#define MODULE_NONE "[none]"

// The thread and the function of what only the whole machine counts.
#define MACHINE_NAME "[whole machine]"

#define FILE_UNKNOWN "[unknown file]"
#define FILE_KIND_REGULAR "file"
#define FILE_KIND_PIPE "pipe"
#define OPERATION_READ "read"
#define OPERATION_WRITE "write"
#define OPERATION_SYNC "sync"
#define OPERATION_FAULT "major fault"
#define FILE_ASYNC "[asynchronous I/O]"
#define BRIEF_CHILDREN "brief children" // in the name of a row that stands for them
#define OPERATION_UNSIZED "unsized transfer"
#define SERVED_BY_CACHE "cache"
#define SERVED_BY_DEVICE "device"
#define SERVED_SYNCED "device, synced"

// The series that findings go by. The last two follow the name of a disk or an interface.
#define SERIES_IN_HUNDREDTHS "hundredths"
#define SERIES_BUSY "Busy CPU (%)"
#define SERIES_INTERRUPTS "Interrupt CPU (%)"
#define SERIES_AVAILABLE "Available Memory (KiB)"
#define SERIES_UNWRITTEN "Unwritten Data (KiB)"
#define SERIES_SWAPPED "Swapped Pages (/s)"
#define SERIES_STALLS "Reclaim Stalls (/s)"
#define SERIES_MAJOR_FAULTS "Major Faults (/s)"
#define SERIES_KILLS "Out-of-Memory Kills"
#define SERIES_MEMORY_PRESSURE "Memory Pressure (%)"
#define SERIES_OF_DISK_LATENCY " Latency (us)"
#define SERIES_OF_DISK_BUSY " Utilization (%)"
#define SERIES_OF_DROPS " Dropped Packets (/s)"

// Begins the name of a marker, and the victim's name follows.
#define MARKER_KILLED "Out of memory: killed "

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
    AGENT_IO = 64,
    AGENT_TASK_SUMS = 128, // what each task has waited for and used, without its stacks
    AGENT_KERNEL_LOG = 256,
    // An idle machine is left alone: only busy CPUs are sampled. Without root, none is.
    AGENT_OVERVIEW = 512,
    AGENT_CRASHES = 1024,
    AGENT_RARER = AGENT_WAITS | AGENT_HEAP | AGENT_IO | AGENT_TASK_SUMS | AGENT_KERNEL_LOG |
                  AGENT_OVERVIEW | AGENT_CRASHES | AGENT_BYSTANDERS,
};

// What happens at an instruction of an allocator. A call is named after the arguments that it
// takes.
enum heap_point {
    HEAP_AT_MALLOC,
    HEAP_AT_CALLOC,
    HEAP_AT_REALLOC,
    HEAP_AT_MEMALIGN,
    HEAP_AT_POSIX_MEMALIGN,
    HEAP_AT_FREE,
    HEAP_AT_STORE, // within posix_memalign, where it may be handing over the block
    HEAP_AT_RETURN,
    HEAP_AT_RETURN_BY_MEMSET, // a tail call, whose first argument is the block
};

#define FOLLOWS_RUNNING_HEAP(start)                                                                \
    ((start)->sources & AGENT_HEAP && ((start)->n_pids || (start)->n_process_names) &&             \
     !(start)->n_argv)

// Whether a Start asks for what the small agent lacks.
#define NEEDS_WHOLE_AGENT(start)                                                                   \
    ((start)->sources & AGENT_RARER || (start)->n_machine_events || (start)->n_tracepoints ||      \
     (start)->n_counters || (start)->hardware || (start)->n_polled || (start)->flight.len)

// The sampler that takes no samples.
#define SAMPLER_NONE "none"

enum clock_offset {
    OFFSET_OF_WALL, // from the monotonic clock to the target's wall clock
    OFFSET_OF_ZONE, // from that to its local time
    OFFSET_OF_LOG,  // from the monotonic clock to the timestamps of the kernel's log
    CLOCK_OFFSETS,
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
    USE_SUM_END,      // as USE_SPAN_END, but the spans are summed by their first field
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
