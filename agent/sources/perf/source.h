// One kind of data that perf events give. A source has its own ring on each CPU. Sources do not
// call each other: what one learns for the others goes into their context.
#pragma once

#include "agent/os/device_memory.h"
#include "agent/sources/perf/loopback.h"
#include "agent/sources/perf/occupancy.h"
#include "agent/sources/perf/open.h"
#include "agent/sources/perf/record.h"
#include "agent/sources/perf/rings.h"
#include "agent/sources/sampler.h"
#include "agent/sources/source.h"

enum perf_subject {
    PERF_FROM_EXEC, // a task that is about to call exec, and its descendants
    PERF_RUNNING,   // running tasks and their descendants
    PERF_ALL_TASKS,
};

// One of the kernel's that has been started.
struct perf_timer {
    uint64_t due_ns, offset_ns; // on its own clock, and what that is ahead of the monotonic one
    uint32_t addr;              // the low bits
    bool is_unheard;            // it has expired, and woken nobody
};

struct perf_cpu {
    bool is_sampled;
    bool is_spared;    // it is isolated, and nothing profiled has come there yet
    bool is_switching; // so often that the threads' own timers would slow them
    bool has_own_backup;
    struct perf_timer *timer; // whose function runs there,
    uint32_t timer_tid;       // on top of this thread
    bool has_timer_woken;     // a program's thread
    struct loopback loopback;
    uint32_t kernel_tid; // of the thread that runs there, as tracepoints number it, or 0
    uint64_t spans_ns;   // the time of all summed spans so far
    uint64_t throttled_ns, backup_throttled_ns; // until when each clock's samples do not count
    uint64_t struck_ns;                         // by the sampling clock, last
    uint64_t room_ns;   // since when its ring of switches has had room again, or 0
    uint64_t backed_ns; // what backup samples stand for, since the clock last told of a loss
    uint64_t lost[MAX_SOURCES]; // records so far
    struct occupancy occupancy;
};

struct perf_context {
    const Pb__Start *start;
    struct sampler *sampler;
    struct recorder *recorder;
    struct tasks *tasks;
    struct scope *scope;
    struct perf_rings *rings;
    struct perf_cpu *cpus; // by number
    enum perf_subject subject;
    uint64_t cycles;  // between samples; 0 samples by the clock
    uint64_t tick_ns; // by which all timers move, or 0 if they are precise
    uint64_t handover_begin_ns, handover_end_ns; // of the last change from some clocks to others
    const struct perf_source *clock, *switches;  // or NULL
    struct tracepoints *tracepoints;             // that the host named, or NULL
    struct running_heaps *running_heaps;         // while uprobes follow them, or NULL
    struct io *io;                               // while I/O is followed, or NULL
    enum device_use device_use;                  // the worst among the profiled processes
    bool spares_strangers, knows_strangers;      // one of which may use a device
    uint64_t born_ns; // of the first profiled task that copy_guard.c has yet to hear of, or 0
    bool has_begun;   // so a launched application is past its exec
    bool sees_kernel, sees_switches;
    bool is_frugal;         // there are too few descriptors for events that only refine the clock
    bool spares_bystanders; // as the kinds of source ask that do
    bool has_lost_tasks;    // so that some threads may be unknown
    bool on;                // whether samples are being taken
    const struct thread *exited; // by the last record, for the other sources to hear of
};

// Written so that the small agent is linked without what follows from it.
static inline bool perf_spares_bystanders(const struct perf_context *context)
{
    return source_table_is_whole && context->spares_bystanders;
}

#define PERF_EACH_CPU(cpu, context)                                                                \
    for (const int *(cpu) = BUFFER_ITEMS(perf_rings_cpus((context)->rings), int),                  \
                   *end_ = BUFFER_END(perf_rings_cpus((context)->rings), int);                     \
         (cpu) != end_; (cpu)++)

// The first member of each kind's own description of an open event.
struct perf_event {
    uint64_t id;  // which its records bear, also where a thread has inherited it
    int fd;       // -1 once it is closed
    int tid, cpu; // the first is -1 for all tasks
};

// The first member of each kind of source.
struct perf_source {
    const struct perf_source_kind *kind;
    struct perf_context *context;
    unsigned index;              // of its rings; the source of CPU time or page faults has 0
    struct perf_event_attr attr; // as the kernel accepted it. It decides the records' layout.
    struct buffer events;        // by rising ID
    uint32_t stack_bytes;        // that it would like copied
    bool is_reopening;
};

// Any function but `is_wanted` and `prepare` may be NULL.
struct perf_source_kind {
    size_t size, event_size; // of its own structures
    size_t ring_bytes;       // 0: as for samples with stacks
    bool spares_bystanders;  // it is opened on the chosen threads even where all are followed
    bool is_of_cpus;         // it is opened on whole CPUs even where only some tasks are followed
    bool ignores_pauses;     // its events stay on
    bool has_totals; // in its events, so they are always inherited, and stay described once closed
    bool (*is_wanted)(const struct perf_context *context);
    bool (*check)(struct problem *problem); // whether the kernel has what it cannot do without
    // Sets `attr`, once the rings are there.
    void (*prepare)(struct perf_source *source);
    // For one thread, or for all with -1. Fails with errno. Without it, `attr` is opened on each
    // sampled CPU.
    bool (*open)(struct perf_source *source, int tid);
    // All its events are about to be closed, and opened anew.
    void (*before_reopening)(struct perf_source *source);
    // Without it, all its events are switched.
    void (*set_on)(struct perf_source *source, bool on);
    // Around each draining of the rings. The last comes with sampling just switched off.
    void (*before_drain)(struct perf_source *source, bool is_last);
    void (*after_drain)(struct perf_source *source, uint64_t until_ns, bool is_last);
    void (*take)(struct perf_source *source, struct ring_record *record);
    void (*take_exit)(struct perf_source *source, const struct thread *thread);
    // Without it, they count as lost samples.
    void (*lose)(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count);
    void (*release)(struct perf_source *source);
};

// Sets whether a task's event passes to its new threads, and to its children if they are followed.
void perf_source_inherit(const struct perf_context *context, struct perf_event_attr *attr,
                         bool is_inherited);

// A software event that follows the run's subject, and is off until that is to be sampled.
struct perf_event_attr perf_source_attr(const struct perf_context *context, unsigned config);

// The same, whose samples have the kernel's call chain, user registers and a copy of the stack.
struct perf_event_attr perf_source_stack_attr(const struct perf_context *context, unsigned config,
                                              uint32_t stack_bytes);

// Sets what its next events copy, and whether new threads inherit them, by the use of devices.
void perf_source_limit_copies(struct perf_source *source);

// Of each new event, for copy_guard.c to stop it at once.
void perf_note_event(int fd, bool copies_stacks);

// Whether a whole CPU's clock may copy the stacks of processes that are not profiled.
bool perf_may_meet_strangers(struct perf_context *context);

// A tracepoint's, but for its ID, with the fields of each hit. It follows no task, and is off.
struct perf_event_attr perf_source_tracepoint_attr(void);

enum {
    IN_SOFTIRQ = 0x10,
    IN_INTERRUPT = 0x58, // hard, soft, or non-maskable
};

// Those of a tracepoint's hit.
static inline unsigned perf_interrupt_flags(const struct ring_record *record)
{
    return record->fields.raw.left > 2 ? record->fields.raw.next[2] & IN_INTERRUPT : 0;
}

// Where bystanders were asked for, sees to it that a thread has its role.
void perf_assign_role(const struct perf_context *context, struct thread *thread, uint64_t time_ns);

// Opens an event that writes to the source's ring. The rest of its description is zeros. Returns
// NULL with errno, which is ENODEV for a CPU that is offline.
void *perf_source_add(struct perf_source *source, struct perf_event_attr *attr, int tid, int cpu);

// The same in the group that `leader_fd` leads.
void *perf_source_add_member(struct perf_source *source, struct perf_event_attr *attr, int tid,
                             int cpu, int leader_fd);

// The same for a tracepoint, with a filter in the kernel's language or "". `attr` is changed.
void *perf_source_add_tracepoint(struct perf_source *source, struct perf_event_attr *attr,
                                 unsigned id, const char *filter, int tid, int cpu);

// Opens `attr` on each sampled CPU, or on all. Fails with errno.
bool perf_source_add_each(struct perf_source *source, int tid, bool on_all_cpus);

void perf_source_close_events(struct perf_source *source);
size_t perf_source_count(const struct perf_source *source);
void *perf_source_event(const struct perf_source *source, size_t index);
void *perf_source_find(const struct perf_source *source, uint64_t id); // or NULL

// Whether its ring was full, at the point that the draining has reached.
bool perf_source_is_losing(const struct perf_source *source, int cpu);

// Who has a CPU at that point. It is nobody while switches are being lost.
struct occupancy *perf_occupancy(const struct perf_context *context, int cpu, uint64_t time_ns);

// Whether tracepoints number threads otherwise than the agent does.
bool perf_is_contained(void);

void perf_event_switch(const struct perf_event *event, bool on);

// The thread that a record's sample is of, or NULL if it is not profiled. `claim` is CLAIM_NONE
// where a doubled event does no harm.
struct thread *perf_source_thread(const struct perf_source *source, struct ring_record *record,
                                  enum thread_claim claim);

// Hands a record's sample to the recorder. `role` is NULL for one of CPU time.
void perf_source_record(const struct perf_source *source, struct thread *thread,
                        struct ring_record *record, const struct trace_record *role);
