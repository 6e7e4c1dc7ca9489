// The kinds of trace record, with their values. Numbers are stored in results, and never reused.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum trace_kind {
    TRACE_STACK = 0, // the next sample is not one of CPU time: enum stack_role, its PC if it has no
                     // registers, then for a wait a futex's address and whether it is at one

    TRACE_RUN = 1,   // the thread got a CPU: which, plus 1, if that is known
    TRACE_BLOCK = 2, // the address of its futex, if any
    TRACE_PREEMPT = 3,
    TRACE_GONE = 4,
    // By this thread, or 0 for an interrupt. For a timer, then its CPU plus 1, and how many
    // microseconds earlier it was due.
    TRACE_WAKE = 5,
    TRACE_READY_TIME =
        6,             // nanoseconds for which it has waited for a CPU since its last such record
    TRACE_SUSPEND = 7, // nothing is known of any thread from now on
    TRACE_RESUME = 8,  // or until now
    TRACE_RSS = 9,     // of its process: bytes now, and at most
    TRACE_FAULTS = 10, // page faults since its last such record, as of its last stack

    // From a probe. The first value tells probes apart.
    TRACE_PROBE = 11,    // enum probe_fact: it was loaded
    TRACE_ALLOCATE = 12, // address, enum heap_flag, size, the bytes that it stands for, caller
    TRACE_FREE = 13,     // address, enum heap_flag, and a size for a range of mapped pages
    TRACE_TOTALS = 14,   // bytes allocated, bytes freed, allocations, peak, enum heap_flag, drops
    TRACE_CONTROL = 15,  // a Control of wire.proto + 1, or 0 for nothing; stays on the target
    // These have a name as their text.
    TRACE_TASK_BEGIN = 16,
    TRACE_TASK_END = 17,
    TRACE_SPAN_BEGIN = 18, // enum span_kind, and an ID that is unique with the name's domain
    TRACE_SPAN_END = 19,   // the same; with two more, its beginning and end in nanoseconds
    TRACE_MARKER = 20,
    TRACE_THREAD_NAME = 21,
    // Generated code, named by the text: address, and size or 0 if it is gone. A further value is
    // the earliest that this can have happened.
    TRACE_CODE = 22,
    // Those with a stack follow a STACK_OF_PROBE.
    TRACE_REGION_BEGIN = 23, // an address in its body or its opener, and a key; may have a stack
    TRACE_REGION_END = 24,   // threads, their work, their imbalance, enum region_flaw, its length
    TRACE_GPU_QUEUE = 25,   // its ID, compute units, MHz, memory, largest group; the device as text
    TRACE_GPU_COMMAND = 26, // its ID, queue, enum gpu_command, when it was queued, and its bytes or
                            // a kernel's preferred group size. A kernel has "NAME GLOBAL LOCAL" as
                            // text, each size as "HEX,HEX,".
    TRACE_GPU_CALLER = 27,  // a command's ID; has a stack
    TRACE_GPU_DONE = 28,    // its ID, and on the device's clock when it was queued, began and ended
    TRACE_GPU_WAIT = 29,    // when the thread began to wait; has a stack
    TRACE_GPU_ENGINE = 30,  // a descriptor; a line of its fdinfo as text
    TRACE_LAST_OF_PROBE = 31,

    // Its index, its count so far or 0 if unknown, and how long it has run. All that is for one
    // type of core: then follow one of its CPUs, and what the counts there are multiplied by.
    TRACE_COUNTER = 32,
    TRACE_GAUGE = 33,    // format 1: a kind of reading, which of that kind, and the reading
    TRACE_DATA_MAP = 34, // address and size; the path as text
    // Format 1. The text is the file's next bytes, or a record's first. The value is when it was
    // last read.
    TRACE_PERF_MAP = 35,
    TRACE_JITDUMP = 36,
    TRACE_AFFINITY = 37, // the CPUs that the thread may use, 64 to a value
    TRACE_MISSED = 38, // it was running, and went to sleep before it could be stopped for a sample
    // A counter's index, and about how much it missed while the kernel had it stopped.
    TRACE_COUNTER_GAP = 39,
    TRACE_TRACEPOINT = 40, // its index, then its fields. One that is a text is the record's.
    TRACE_FILE_LINE = 41,  // a polled file's index, and the number of a line that is now the text
    TRACE_FILE_READ = 42,  // its index and how many lines it has, after those that changed
    // As TRACE_TRACEPOINT, for the stack that follows. It is no further hit.
    TRACE_STACK_FIELDS = 43,
    // These repeat what earlier segments have said.
    TRACE_CODE_AGAIN = 44, // as TRACE_CODE
    TRACE_STATE = 45,      // the value and the kind of a TRACE_RUN, TRACE_BLOCK or TRACE_PREEMPT
    // From this distance above SP, the next sample's stack was read earlier. Only the first page of
    // that is known to be unchanged. A second value says where the kernel's copy ended, if the
    // words between the two were read earlier as well.
    TRACE_STACK_GAP = 46,
    TRACE_ROLE = 47, // ROLE_CHOSEN or ROLE_SONDE, of its process
    // Its index, its CPU, for a span the microseconds that it has lasted, then its fields.
    TRACE_MACHINE_EVENT = 48,
    // The thread did not wait for its timer, which was due so many nanoseconds earlier.
    TRACE_TIMER_PASSED = 49,

    // Some stretches of time that end with this record: since the first began, their number, their
    // sum, the longest, and since that ended, in nanoseconds. One of the next four follows.
    TRACE_SUM = 50,
    // A machine event's index, its CPU, its first field, and how many found the CPU idle.
    TRACE_SPAN_SUM = 51,
    TRACE_RUN_DELAY = 52,       // the thread was ready; how often an idle CPU woke up for it
    TRACE_UNINTERRUPTIBLE = 53, // the text has a line for each kernel function, innermost first
    // enum io_operation, the number of its STACK_OF_IO or 0, a number for its place in the code,
    // bytes, bytes that were read from a device for it, the file's device, and enum io_file_kind.
    // The text is the file's name.
    TRACE_IO = 54,

    // A new process has called exec (1) or mapped code (0), and its CPU time so far.
    TRACE_LOADING = 55,
    // These count from a task's start, and come where they have changed since the last round. The
    // task's name is the text.
    TRACE_ROUND = 56,
    // Its parent, its start in ticks, its CPU time and its dead children's, major faults, resident
    // bytes, and whether it is the agent.
    TRACE_PROCESS_COUNTS = 57,
    // Bytes that it and its dead children have read and written, those of its living threads,
    // whether all the rest are its children's, and a number that changes when it reaps a child.
    TRACE_STORAGE_COUNTS = 58,
    TRACE_THREAD_COUNTS = 59, // its process, its CPU time, and its run-queue delay
    TRACE_COUNTS_END = 60,    // the task is gone
    // A line as text, and its timestamp in microseconds. Without a text, the log can be read.
    TRACE_KERNEL_LOG = 61,

    // Side stacks, whose frames are numbered from 1 to SIDE_FRAMES. A segment defines each before
    // use. A Python function: its number and its first line. The text is its name, a newline and
    // its file.
    TRACE_SIDE_FUNCTION = 62,
    // A frame: its number, its caller's or 0, and then a function's number and a line, or else 0
    // and a return address. An address of 0 says that the callers are missing. If it
    // has bits from SIDE_DISTANCE_SHIFT on, it is only a word of a goroutine's stack that points to
    // code, and those bits count the words up to its "caller", which is the next such word.
    TRACE_SIDE_FRAME = 63,
    // Of the next sample: the innermost frame of the reading that it is charged to, and a number
    // for the call to native code that this was in, or 0. Then, if the sample is known to be in the
    // call of some reading, the same for that. Go's frames without that second pair are those that
    // the kernel found for this sample, and their number is 1 if they begin at its call into C.
    TRACE_SIDE_STACK = 64,

    // Of the uprobes on running heaps: the nanoseconds that they have cost, the most that this was
    // of a thread's time in thousandths, and enum uprobe_end. Or three zeros and an enum heap_gap,
    // with the path of any file that it concerns.
    TRACE_UPROBES = 65,

    // With OpenMP: the thread has a CPU again, so many nanoseconds after it was preempted.
    TRACE_HELD_UP = 66,
};

// Why uprobes were taken away before the end.
enum uprobe_end {
    UPROBES_STAY,
    UPROBES_TOO_SLOW,
    UPROBES_LOST_RECORDS,
    UPROBES_TOO_MANY_BLOCKS,
};

// Why an allocator of a running process is not followed.
enum heap_gap {
    HEAP_GAP_NONE,
    HEAP_GAP_NOT_ROOT,
    HEAP_GAP_KERNEL,
    HEAP_GAP_ARCH,
    HEAP_GAP_NO_SYMBOLS,
    HEAP_GAP_UNKNOWN_ALLOCATOR,
    HEAP_GAP_UNREADABLE,
    HEAP_GAP_TOO_LARGE,
    HEAP_GAP_OTHER_CODE, // the host's copy differs from the target's
    HEAP_GAP_REFUSED,    // by the kernel
    HEAP_GAP_COUNT,
};

enum {
    SIDE_FRAMES = 1 << 15,
    SIDE_DISTANCE_SHIFT = 48,
    // In place of a call's number: the reading may be of another brief thread.
    SIDE_OF_STAND_IN = 128,
};

// How the kernel's tracepoints number devices, and measure requests to them.
enum {
    MINOR_BITS = 20,
    SECTOR_BYTES = 512,
};

enum {
    IO_SIZE_BITS = 7 // the lowest of an operation's place, which stand for its size
};

enum io_operation {
    IO_READ,
    IO_WRITE,
    IO_SYNC,
    IO_FAULT,   // a major one
    IO_CONTROL, // an ioctl of a device
    IO_UNSIZED, // its bytes are only in the application's memory
    IO_OPERATIONS,
    // Added to those.
    IO_REACHED_DEVICE = 8,
    IO_IS_SYNCED = 16,    // by the way that its file was opened
    IO_IS_REAL_TIME = 32, // its thread
};

enum io_file_kind {
    IO_OF_UNKNOWN,
    IO_OF_FILE,
    IO_OF_PIPE,
    IO_OF_SOCKET,
    IO_OF_DEVICE,
    IO_OF_OTHER, // such as a timerfd, or a file of /proc
    IO_FILE_KINDS,
};

// Where every task is followed, what a thread has to do with the run.
enum thread_role {
    ROLE_NONE, // they are not
    ROLE_CHOSEN,
    ROLE_WAKER,        // it has woken a chosen one,
    ROLE_SECOND_WAKER, // or a waker
    ROLE_BYSTANDER,
    ROLE_SONDE, // the agent, or what carries its link
};

enum stack_role {
    // The thread is about to lose its CPU. If only one switch in so many has a stack, the fifth
    // value is that number.
    STACK_OF_SWITCH = 0,
    STACK_OF_WAIT = 1,       // it was blocked from the sample's time to the record's
    STACK_OF_PROBE = 2,      // the probe's record follows
    STACK_OF_FAULTS = 3,     // a TRACE_FAULTS follows
    STACK_OF_COUNTER = 4,    // the further values are its index and a data address
    STACK_OF_TRACEPOINT = 5, // the third is its index. Its TRACE_TRACEPOINT comes before or after.
    STACK_OF_IO = 6,         // the third is its number
    STACK_OF_CRASH = 7,      // the third is the target's number for the signal
    STACK_OF_ALLOCATOR = 8,  // from its entry. A TRACE_ALLOCATE follows.
};

enum probe_fact {
    PROBE_TRACKS_HEAP = 1,
    PROBE_IS_BYPASSED = 2, // the program has a malloc of its own
    PROBE_LOST_CHILD = 4,  // alone: a child of fork could not reach the agent
};

enum heap_flag {
    HEAP_PEAKED_BEFORE = 1, // since the last record
    HEAP_PEAKS_NOW = 2,
    HEAP_IS_MAPPING = 4,
    HEAP_IS_FINAL = 8,
    // Of a TRACE_FREE. One for realloc or mremap comes before the call, and is undone by the
    // thread's next record if that fails.
    HEAP_MAY_BE_UNDONE = 16,
    HEAP_UNDOES = 32,
};

enum span_kind {
    SPAN_TASK = 0, // one that need not nest
    SPAN_FRAME = 1,
};

enum {
    REGION_LEAST_HOLD_UP_NS = 500000 // any wake-up may take less
};

// Why a region's imbalance cannot be told.
enum region_flaw {
    REGION_HAS_TASKS = 1,
    REGION_LACKS_CPUS = 2, // its threads may run on fewer than their number
    REGION_HELD_UP = 4,    // a thread waited for a CPU, as in region_is_held_up
};

// The others wait for a thread that has no CPU just as for one that has more work.
static inline bool region_is_held_up(uint64_t held_ns, uint64_t length_ns, uint64_t imbalance_ns)
{
    return held_ns > REGION_LEAST_HOLD_UP_NS && 5 * held_ns > length_ns &&
           2 * held_ns > imbalance_ns;
}

enum gpu_command {
    GPU_KERNEL,
    GPU_WRITE,
    GPU_READ,
    GPU_COPY,
    GPU_FILL,
    GPU_MAP,
    GPU_SHARED_COPY,
};
