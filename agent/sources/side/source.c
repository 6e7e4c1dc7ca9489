// Side stacks: frames that are not in the kernel's copy of a stack. Most are read on a schedule of
// their own, while the thread runs on.
//
// Python's are read at moments that the program has no part in, so they are as fair a sample as the
// kernel's. Go's count only for the samples within the very call that they were read in. On x86-64
// the kernel can often follow them itself, when it takes the sample.
#include <stdlib.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/random.h"
#include "agent/os/system.h"
#include "agent/process/own_process.h"
#include "agent/sources/side/alarm.h"
#include "agent/sources/side/go.h"
#include "agent/sources/side/python.h"
#include "agent/sources/side/queue.h"
#include "agent/sources/side/runtime.h"
#include "agent/sources/side/stand_in.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

#define BUSY_NS (3 * NS_PER_S)       // for which a thread is read after its last sample
#define YIELDING_NS (NS_PER_S / 4)   // after which it gives its place to another
#define EXPECTING_NS (NS_PER_S / 4)  // from the start, for which a first sample is watched for
#define ROUSED_NS (20 * NS_PER_MS)   // for which it is read after its alarm, unless a sample comes
#define GO_HASTE_NS (50 * NS_PER_MS) // after a sample was given its callers
// Of CPU time. A thread that ends sooner would have readings of its own only from its end.
#define YOUNG_NS (4 * NS_PER_MS)

enum {
    MAX_THREADS = 32,
    MAX_STAND_INS = 16,
    REACH_PERIODS = 8, // of CPU time, for which a reading stands at most
    // A call into C is looked at so many times as often as it is sampled, and less as it goes on.
    GO_HASTE = 4,
    GO_AGE_FRACTION = 16,
    IDLE_MS = 8,      // so that a thread's first samples are seen soon
    COST_FACTOR = 10, // the period is at least so many times the cost of a round
};

struct side_thread {
    struct task_id id;
    const struct process *process; // only to compare
    struct side_reader reader;
    int stat_fd;
    uint64_t sampled_ns;
    // Go's.
    struct go_call call;
    uint64_t joined_ns;
    // Python's. A reading is `fresh` until the records of its time have been drained.
    struct python_thread python;
    uint64_t used_ns; // by its samples
    struct side_reading fresh;
    struct side_queue queue;
    struct side_alarm alarm; // set while it is not busy
};

struct side_stacks {
    const Pb__Start *start;
    struct recorder *recorder;
    struct side_frames *frames;
    struct buffer runtimes;
    struct side_thread *threads[MAX_THREADS];
    struct stand_in *stand_ins[MAX_STAND_INS];
    int timer_fd; // -1 until a thread is followed
    uint64_t began_ns, was_due_ns, due_ns, period_ns, cost_ns;
    uint32_t round, random;
    bool has_readable; // one of its threads can be read
};

static bool is_python(const struct side_thread *thread)
{
    return !arch.has_go_frames || thread->python.python.minor;
}

static bool calls_c(const struct side_thread *thread)
{
    return arch.has_go_frames && thread->call.record_addr;
}

static bool can_read(const struct side_thread *thread)
{
    return calls_c(thread) || thread->python.state_addr;
}

static void drop_thread(struct side_thread **slot)
{
    if (*slot) {
        fd_close(&(*slot)->stat_fd);
        side_alarm_clear(&(*slot)->alarm);
    }
    free(*slot);
    *slot = NULL;
}

// Its own, or else one that it may take. NULL if all threads are busy.
static struct side_thread **slot_for(struct side_stacks *side, uint32_t tid, uint64_t time_ns)
{
    struct side_thread **spare = NULL;
    for (struct side_thread **slot = side->threads; slot < side->threads + MAX_THREADS; slot++) {
        if (*slot && (*slot)->id.tid == tid)
            return slot;
        if (!*slot || ((!spare || *spare) && (*slot)->sampled_ns + YIELDING_NS < time_ns))
            spare = slot;
    }
    return spare;
}

static struct side_thread *follow(struct side_stacks *side, struct thread *thread,
                                  const struct sample *sample, struct cursor stack)
{
    size_t mappings = address_space_count(tasks_code(thread));
    struct side_thread **slot = thread->notes.plain_mappings != mappings
                                    ? slot_for(side, thread->id.tid, sample->time_ns)
                                    : NULL;
    if (!slot ||
        (*slot && (*slot)->process == thread->process && (*slot)->id.tid == thread->id.tid))
        return slot ? *slot : NULL;
    struct runtime runtime =
        runtime_find(&side->runtimes, recorder_files(side->recorder), tasks_code(thread));
    if (arch.chains_stacks)
        thread->clock.wants_chains = runtime.is_go;
    if (!runtime.is_go && !runtime.is_python)
        thread->notes.plain_mappings = mappings;
    if (!runtime.is_python &&
        !(arch.has_go_frames && runtime.is_go && go_may_call_c(sample, stack)))
        return NULL;
    if (side->timer_fd < 0) {
        side->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        own_process_wake_promptly(side->start);
    }
    drop_thread(slot);
    struct side_thread *new = *slot = must_alloc(sizeof *new);
    new->id = thread->id;
    new->process = thread->process;
    new->reader.frames = side->frames;
    new->reader.word_size = sample->user.word_size;
    new->stat_fd = procfs_open_thread_file(thread->id, "stat");
    if (runtime.is_python)
        new->python.python = runtime.python;
    return new;
}

// As in /proc, or 0 once it has gone.
static char read_state(const struct side_thread *thread)
{
    char text[64] = "";
    const char *end =
        pread(thread->stat_fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ')') : NULL;
    return end && end[1] ? end[2] : 0;
}

// A thread that has just ended leaves the address of its state to the next.
static uintptr_t find_unknown_holder(const struct side_stacks *side,
                                     const struct stand_in *stand_in)
{
    uintptr_t addr = python_find_holder(&stand_in->reader, &stand_in->python.python);
    for (size_t i = 0; i < MAX_THREADS; i++) {
        const struct side_thread *other = side->threads[i];
        if (other && other->process == stand_in->process && other->python.state_addr == addr &&
            read_state(other))
            return 0;
    }
    return addr;
}

// The place at which a thread sleeps has nothing to do with its CPU time.
static void read_thread(struct side_stacks *side, struct side_thread *thread)
{
    thread->reader.round = side->round;
    if (calls_c(thread))
        go_look(&thread->reader, &thread->call);
    else if (thread->python.state_addr && read_state(thread) == 'R')
        python_read(&thread->reader, &thread->python, &thread->fresh);
}

// A thread also counts as running while it waits for a CPU. Only the records of switches tell
// whether it had one, or had just lost it to the agent.
static void settle(const struct side_stacks *side, struct side_thread *thread,
                   const struct thread_clock *clock)
{
    bool had_cpu =
        clock->left_ns >= side->was_due_ns ||
        (clock->left_ns <= clock->entered_ns && clock->entered_ns <= thread->fresh.time_ns);
    if (thread->fresh.frame && had_cpu)
        side_queue_add(&thread->queue, &thread->fresh, side->period_ns);
    thread->fresh = (struct side_reading){0};
}

static bool has_witness(const struct side_reading *reading, const struct sample *sample,
                        struct cursor stack)
{
    cursor_take(&stack, reading->addr - sample->user.sp);
    const uint8_t *bytes = cursor_take(&stack, reading->size_bytes);
    return bytes && reading->size_bytes &&
           side_hash(0, bytes, reading->size_bytes) == reading->hash;
}

// Tells the calls on one line apart. It is 0 for the interpreter's own work.
static uint32_t number_call(const struct side_reading *reading)
{
    return reading->size_bytes ? 1 + reading->instruction_addr / 2 % 127 : 0;
}

static void tell(struct side_stacks *side, const struct sample *sample, uint32_t frame,
                 uint32_t number, uint32_t matched_frame, uint32_t matched_number)
{
    side_frames_tell(side->frames, frame, sample, side->recorder);
    side_frames_tell(side->frames, matched_frame, sample, side->recorder);
    if (frame)
        recorder_trace(side->recorder,
                       &(struct trace_record){
                           TRACE_SIDE_STACK, sample->tid, sample->time_ns, matched_frame ? 4 : 2,
                           .values = {frame, number, matched_frame, matched_number}});
}

// `thread` is NULL unless it may call C.
static void inspect_go(struct side_stacks *side, struct thread *known, struct side_thread *thread,
                       const struct sample *sample, struct cursor stack)
{
    uint32_t frame = 0;
    if (thread && go_may_call_c(sample, stack)) {
        thread->sampled_ns = sample->time_ns;
        frame = go_read_call(&thread->reader, &thread->call, sample, stack);
    }
    if (frame) {
        thread->joined_ns = sample->time_ns;
        tell(side, sample, frame, 0, frame, 0);
    } else if (arch.chains_stacks && known->clock.wants_chains) {
        uint64_t addr;
        frame = go_take_chain(&(struct side_reader){side->frames, .thread = known}, sample, stack,
                              &addr);
        tell(side, sample, frame,
             frame && thread && go_is_caller(&thread->reader, &thread->call, sample, stack, addr),
             0, 0);
    }
}

static void charge_own(struct side_stacks *side, struct side_thread *thread,
                       const struct sample *sample, struct cursor stack, uint64_t weight_ns)
{
    uint64_t reach_ns = REACH_PERIODS * side->period_ns;
    bool was_idle = thread->sampled_ns + BUSY_NS < sample->time_ns;
    if (was_idle)
        thread->queue = (struct side_queue){0};
    const struct side_reading *fresh = &thread->fresh,
                              *charged = side_queue_take(&thread->queue, weight_ns, reach_ns),
                              *last = side_queue_newest(&thread->queue);
    if (!python_learn(&thread->reader, &thread->python, sample, stack, last))
        return;
    thread->sampled_ns = sample->time_ns;
    if (was_idle)
        read_thread(side, thread);
    if (!charged && fresh->frame && fresh->time_ns < sample->time_ns + reach_ns)
        charged = fresh;
    // The witness can be the same where only the callers differ, so the readings on both sides of
    // the sample must agree on those.
    const struct side_reading *matched = has_witness(last, sample, stack)    ? last
                                         : has_witness(fresh, sample, stack) ? fresh
                                                                             : NULL;
    if (fresh->frame != last->frame)
        matched = NULL;
    if (charged)
        tell(side, sample, charged->frame, number_call(charged), matched ? matched->frame : 0,
             matched ? number_call(matched) : 0);
}

// NULL if too many processes have one.
static struct stand_in *stand_in_for(struct side_stacks *side, const struct side_thread *thread)
{
    struct stand_in **spare = NULL;
    for (struct stand_in **slot = side->stand_ins; slot < side->stand_ins + MAX_STAND_INS; slot++) {
        if (*slot && (*slot)->pid == thread->id.pid && (*slot)->process == thread->process)
            return *slot;
        spare = *slot ? spare : slot;
    }
    if (!spare)
        return NULL;
    struct stand_in *new = *spare = must_alloc(sizeof *new);
    new->pid = thread->id.pid;
    new->process = thread->process;
    new->reader = thread->reader;
    new->python.python = thread->python.python;
    return new;
}

static void inspect_python(struct side_stacks *side, struct side_thread *thread,
                           const struct sample *sample, struct cursor stack)
{
    uint64_t weight_ns = side->start->interval_ns * (sample->period ?: SAMPLE_WHOLE_PERIOD) /
                         SAMPLE_WHOLE_PERIOD * (sample->overruns + UINT64_C(1));
    uint64_t reach_ns = REACH_PERIODS * side->period_ns;
    const struct thread *known = thread->reader.thread;
    // Without records of switches, only its samples tell its CPU time.
    bool is_young = thread->id.tid != thread->id.pid && known->was_born &&
                    MAX(known->cpu.total_ns, thread->used_ns) < YOUNG_NS;
    thread->used_ns += weight_ns;
    if (!is_young) {
        charge_own(side, thread, sample, stack, weight_ns);
        return;
    }
    struct stand_in *stand_in = stand_in_for(side, thread);
    if (stand_in)
        tell(side, sample, stand_in_charge(stand_in, sample, stack, weight_ns, reach_ns),
             SIDE_OF_STAND_IN, 0, 0);
}

static void inspect(void *state, struct thread *known, const struct sample *sample,
                    struct cursor stack)
{
    struct side_stacks *side = state;
    struct side_thread *thread =
        known->role <= ROLE_CHOSEN ? follow(side, known, sample, stack) : NULL;
    if (thread)
        thread->reader.thread = known;
    if (thread && is_python(thread))
        inspect_python(side, thread, sample, stack);
    else if (arch.has_go_frames)
        inspect_go(side, known, thread, sample, stack);
}

static uint64_t wanted_period_ns(const struct side_thread *thread, uint64_t usual_ns,
                                 uint64_t now_ns)
{
    const struct go_call *call = &thread->call;
    if (!calls_c(thread) || thread->joined_ns + GO_HASTE_NS < now_ns)
        return usual_ns;
    uint64_t age_ns = call->frame ? call->until_ns - call->since_ns : 0;
    return MIN(MAX(age_ns / GO_AGE_FRACTION, usual_ns / GO_HASTE), usual_ns * GO_HASTE);
}

// While no thread is busy, the agent would hear of a Python thread's burst only after its end. The
// alarm comes after a random part of a period, so the first reading is as fair as the others.
static bool is_busy(struct side_stacks *side, struct side_thread *thread, uint64_t now_ns)
{
    if (!side->due_ns && side_alarm_has_rung(&thread->alarm)) {
        thread->sampled_ns = MAX(thread->sampled_ns, now_ns + ROUSED_NS - BUSY_NS);
        thread->queue = (struct side_queue){0};
    }
    bool is_recent = now_ns < thread->sampled_ns + BUSY_NS;
    if (is_recent)
        side_alarm_clear(&thread->alarm);
    else if (is_python(thread))
        side_alarm_set(&thread->alarm, thread->id.tid, 1 + random_below(&side->random, NS_PER_MS));
    return is_recent;
}

// A thread of that process, or NULL.
static const struct thread *find_living(const struct side_stacks *side, uint32_t tid,
                                        const struct process *process)
{
    const struct thread *known = tasks_find(recorder_tasks(side->recorder), tid);
    return known && !known->ended && known->process == process ? known : NULL;
}

// Returns whether there are any.
static bool read_stand_ins(struct side_stacks *side, bool is_due, bool is_cleared, uint64_t now_ns)
{
    bool has_any = false;
    for (size_t i = 0; i < MAX_STAND_INS; i++) {
        struct stand_in *stand_in = side->stand_ins[i];
        const struct thread *known =
            stand_in ? find_living(side, stand_in->pid, stand_in->process) : NULL;
        if (!known || now_ns >= stand_in->sampled_ns + BUSY_NS) {
            free(stand_in);
            side->stand_ins[i] = NULL;
            continue;
        }
        has_any = true;
        if (is_cleared)
            stand_in->queue = (struct side_queue){0};
        stand_in->reader.thread = known;
        stand_in->reader.round = side->round;
        uintptr_t state_addr = is_due ? find_unknown_holder(side, stand_in) : 0;
        if (state_addr)
            stand_in_read(stand_in, state_addr, side->period_ns);
    }
    return has_any;
}

// Returns the period that the busy threads ask for, or 0 if there are none.
static uint64_t read_threads(struct side_stacks *side, bool is_due, uint64_t now_ns)
{
    bool is_cleared = is_due && side_frames_make_room(side->frames);
    side->round += is_due + is_cleared;
    side->has_readable = read_stand_ins(side, is_due, is_cleared, now_ns);
    uint64_t usual_ns = MAX(side->start->interval_ns, NS_PER_MS);
    uint64_t least_ns = side->has_readable ? usual_ns : 0;
    for (struct side_thread **slot = side->threads; slot < side->threads + MAX_THREADS; slot++) {
        struct side_thread *thread = *slot;
        const struct thread *known =
            thread ? find_living(side, thread->id.tid, thread->process) : NULL;
        if (!known) {
            drop_thread(slot);
            continue;
        }
        settle(side, thread, &known->clock);
        if (is_cleared) {
            thread->call.frame = 0;
            thread->queue = (struct side_queue){0};
        }
        side->has_readable |= can_read(thread);
        if (!can_read(thread) || !is_busy(side, thread, now_ns))
            continue;
        thread->reader.thread = known;
        if (is_due)
            read_thread(side, thread);
        uint64_t period_ns = wanted_period_ns(thread, usual_ns, now_ns);
        least_ns = MIN(least_ns ?: period_ns, period_ns);
    }
    return least_ns;
}

// The timeout of a wait would not do: the kernel merges that with the application's own timers, and
// the readings would keep step with them. With a period of 0, this stops the timer.
static void schedule(struct side_stacks *side, uint64_t period_ns)
{
    uint64_t now_ns = system_now_ns(), gap_ns = 0;
    side->was_due_ns = side->due_ns ?: now_ns - period_ns / 4;
    side->due_ns = 0;
    if (period_ns) {
        period_ns = side->period_ns = MAX(period_ns, COST_FACTOR * side->cost_ns);
        gap_ns = period_ns / 2 + random_below(&side->random, MIN(period_ns, UINT32_MAX));
        gap_ns -= MIN(now_ns - side->was_due_ns, period_ns / 4);
        side->due_ns = now_ns + gap_ns;
    }
    timerfd_settime(side->timer_fd, 0,
                    &(struct itimerspec){.it_value = {gap_ns / NS_PER_S, gap_ns % NS_PER_S}}, NULL);
}

static int poll_threads(void *state, const struct poll_context *context)
{
    struct side_stacks *side = state;
    const Pb__Start *start = context->start;
    if (!start->side_stacks || !context->started->stack_bytes || context->is_paused) {
        if (side->due_ns)
            schedule(side, 0);
        return POLL_IDLE_MS;
    }
    uint64_t now_ns = system_now_ns();
    if (!side->recorder) {
        side->start = start;
        side->recorder = context->recorder;
        side->frames = side_frames_new();
        side->timer_fd = -1;
        side->random = side->began_ns = now_ns;
        side->period_ns = MAX(start->interval_ns, NS_PER_MS);
        recorder_inspect(context->recorder, inspect, side);
    }
    if (arch.chains_stacks && side->timer_fd < 0)
        side_frames_make_room(side->frames);
    if (side->timer_fd < 0)
        return (start->python || !start->n_argv) && now_ns - side->began_ns < EXPECTING_NS
                   ? IDLE_MS
                   : POLL_IDLE_MS;
    bool is_due = now_ns >= side->due_ns;
    uint64_t cpu_ns = is_due ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    uint64_t period_ns = read_threads(side, is_due, now_ns);
    if (is_due) {
        uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
        // When Python is read next must not depend on what it was last found doing.
        side->cost_ns = (15 * side->cost_ns + cost_ns) / 16;
        schedule(side, period_ns);
    }
    return side->has_readable ? IDLE_MS : POLL_IDLE_MS;
}

static void watch(const void *state, struct poll_set *set)
{
    const struct side_stacks *side = state;
    if (side->due_ns)
        poll_set_add(set, side->timer_fd, POLLIN);
}

static void release(void *state)
{
    struct side_stacks *side = state;
    for (size_t i = 0; i < MAX_THREADS; i++)
        drop_thread(&side->threads[i]);
    for (size_t i = 0; i < MAX_STAND_INS; i++)
        free(side->stand_ins[i]);
    if (side->recorder)
        fd_close(&side->timer_fd);
    side_frames_free(side->frames);
    buffer_release(&side->runtimes);
}

const struct polled_kind side_stack_source = {sizeof(struct side_stacks), true, poll_threads,
                                              release, watch};
