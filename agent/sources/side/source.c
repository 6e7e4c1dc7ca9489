// Side stacks: frames that are not in the kernel's copy of a stack. They are read on a schedule of
// their own, while the thread runs on.
//
// Python's are read at moments that the program has no part in, so they are as fair a sample as the
// kernel's. Go's count only for the samples within the very call that they were read in.
#include <stdlib.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "agent/os/random.h"
#include "agent/os/system.h"
#include "agent/process/own_process.h"
#include "agent/sources/side/go.h"
#include "agent/sources/side/python.h"
#include "agent/sources/side/queue.h"
#include "agent/sources/side/runtime.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

#define BUSY_NS (3 * NS_PER_S)      // for which a thread is read after its last sample
#define YIELDING_NS (NS_PER_S / 4)  // after which it gives its place to another
#define EXPECTING_NS (NS_PER_S / 4) // from the start, for which a first sample is watched for
#define CREDIT_NS (10 * NS_PER_MS)
#define GO_SEARCH_NS (5 * NS_PER_MS)

enum {
    MAX_THREADS = 32,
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
    // Go's, and the last call that was read there.
    uintptr_t call_addr;
    struct side_reading call;
    // Python's. A reading is `fresh` until the records of its time have been drained.
    struct python_thread python;
    struct side_reading fresh;
    struct side_queue queue;
};

struct side_stacks {
    const Pb__Start *start;
    struct recorder *recorder;
    struct side_frames *frames;
    struct buffer runtimes;
    struct side_thread *threads[MAX_THREADS];
    int timer_fd; // -1 until a thread is followed
    uint64_t began_ns, was_due_ns, due_ns, period_ns, cost_ns, repaid_ns, go_search_ns;
    uint32_t round, random;
    bool has_python;
};

static bool is_python(const struct side_thread *thread)
{
    return thread->python.python.minor;
}

static bool can_read(const struct side_thread *thread)
{
    return thread->call_addr || thread->python.state_addr;
}

static void drop_thread(struct side_thread **slot)
{
    if (*slot) {
        fd_close(&(*slot)->reader.memory_fd);
        fd_close(&(*slot)->stat_fd);
    }
    free(*slot);
    *slot = NULL;
}

// Its own, or else one that it may take. NULL if all threads are busy.
static struct side_thread **slot_for(struct side_stacks *side, const struct thread *thread,
                                     uint64_t time_ns)
{
    struct side_thread **spare = NULL;
    for (struct side_thread **slot = side->threads; slot < side->threads + MAX_THREADS; slot++) {
        if (*slot && (*slot)->id.tid == thread->id.tid)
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
    struct side_thread **slot =
        thread->notes.plain_mappings != mappings ? slot_for(side, thread, sample->time_ns) : NULL;
    if (!slot ||
        (*slot && (*slot)->process == thread->process && (*slot)->id.tid == thread->id.tid))
        return slot ? *slot : NULL;
    struct runtime runtime =
        runtime_find(&side->runtimes, recorder_files(side->recorder), tasks_code(thread));
    if (!runtime.is_go && !runtime.is_python)
        thread->notes.plain_mappings = mappings;
    if (!runtime.is_python && !(runtime.is_go && go_may_call_c(sample, stack)))
        return NULL;
    if (side->timer_fd < 0) {
        side->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        own_process_wake_promptly(side->start);
    }
    side->has_python |= runtime.is_python;
    drop_thread(slot);
    *slot = must_alloc(sizeof **slot);
    **slot = (struct side_thread){thread->id,
                                  thread->process,
                                  {side->frames, thread, procfs_open_thread_file(thread->id, "mem"),
                                   sample->user.word_size, 0},
                                  procfs_open_thread_file(thread->id, "stat"),
                                  .python.python =
                                      runtime.is_python ? runtime.python : (struct python){0}};
    return *slot;
}

static bool is_running(const struct side_thread *thread)
{
    char text[64] = "";
    const char *end =
        pread(thread->stat_fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ')') : NULL;
    return end && end[1] && end[2] == 'R';
}

// The place at which a thread sleeps has nothing to do with its CPU time.
static void read_thread(struct side_stacks *side, struct side_thread *thread)
{
    thread->reader.round = side->round;
    if (thread->call_addr)
        go_read(&thread->reader, thread->call_addr, &thread->call);
    else if (thread->python.state_addr && is_running(thread))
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

// With a key that stays here, so that the number says nothing of the stack's data.
static uint32_t number_call(const struct side_stacks *side, const struct side_reading *reading)
{
    return side_hash(side->began_ns, &reading->hash, sizeof reading->hash) % (1 << 14);
}

// `matched` may be NULL.
static void tell(struct side_stacks *side, const struct sample *sample,
                 const struct side_reading *charged, const struct side_reading *matched)
{
    struct trace_record record = {TRACE_SIDE_STACK, sample->tid, .time_ns = sample->time_ns};
    for (; charged; charged = matched, matched = NULL) {
        side_frames_tell(side->frames, charged->frame, sample, side->recorder);
        record.values[record.count++] = charged->frame;
        record.values[record.count++] = number_call(side, charged);
    }
    recorder_trace(side->recorder, &record);
}

// The witness is the same for all calls from one depth, so the time must tell.
static void inspect_go(struct side_stacks *side, struct side_thread *thread,
                       const struct sample *sample, struct cursor stack)
{
    const struct side_reading *call = &thread->call;
    if (!go_may_call_c(sample, stack))
        return;
    thread->sampled_ns = sample->time_ns;
    if (has_witness(call, sample, stack)) {
        if (sample->time_ns > call->until_ns)
            go_extend(&thread->reader, &thread->call);
        if (call->frame && call->time_ns <= sample->time_ns && sample->time_ns <= call->until_ns)
            tell(side, sample, call, call);
    } else if (sample->time_ns >= side->go_search_ns) {
        thread->call_addr = go_find_call(&thread->reader, sample, stack) ?: thread->call_addr;
        side->go_search_ns = sample->time_ns + GO_SEARCH_NS;
    }
}

static void inspect_python(struct side_stacks *side, struct side_thread *thread,
                           const struct sample *sample, struct cursor stack)
{
    uint64_t reach_ns = REACH_PERIODS * side->period_ns;
    uint64_t weight_ns = side->start->interval_ns * (sample->period ?: SAMPLE_WHOLE_PERIOD) /
                         SAMPLE_WHOLE_PERIOD * (sample->overruns + UINT64_C(1));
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
    // The witness can be the same where only the callers differ.
    bool in_last = has_witness(last, sample, stack), in_fresh = has_witness(fresh, sample, stack);
    if (charged)
        tell(side, sample, charged,
             in_last && (!in_fresh || fresh->frame == last->frame) ? last
             : in_fresh && !in_last && fresh->frame                ? fresh
                                                                   : NULL);
}

static void inspect(void *state, struct thread *known, const struct sample *sample,
                    struct cursor stack)
{
    struct side_stacks *side = state;
    struct side_thread *thread =
        known->role <= ROLE_CHOSEN ? follow(side, known, sample, stack) : NULL;
    if (!thread)
        return;
    thread->reader.thread = known;
    (is_python(thread) ? inspect_python : inspect_go)(side, thread, sample, stack);
}

static uint64_t wanted_period_ns(const struct side_thread *thread, uint64_t usual_ns,
                                 uint64_t now_ns)
{
    const struct side_reading *call = &thread->call;
    if (call->until_ns + REACH_PERIODS * usual_ns < now_ns)
        return usual_ns;
    return MIN(MAX((call->until_ns - call->time_ns) / GO_AGE_FRACTION, usual_ns / GO_HASTE),
               usual_ns * GO_HASTE);
}

// Returns the period that the busy threads ask for, or 0 if there are none.
static uint64_t read_threads(struct side_stacks *side, bool is_due, uint64_t now_ns)
{
    bool is_cleared = is_due && side_frames_make_room(side->frames);
    side->round += is_due + is_cleared;
    uint64_t least_ns = 0, usual_ns = MAX(side->start->interval_ns, NS_PER_MS);
    for (struct side_thread **slot = side->threads; slot < side->threads + MAX_THREADS; slot++) {
        struct side_thread *thread = *slot;
        const struct thread *known =
            thread ? tasks_find(recorder_tasks(side->recorder), thread->id.tid) : NULL;
        if (!known || known->ended || known->process != thread->process) {
            drop_thread(slot);
            continue;
        }
        settle(side, thread, &known->clock);
        if (is_cleared) {
            thread->call = (struct side_reading){0};
            thread->queue = (struct side_queue){0};
        }
        if (!can_read(thread) || now_ns >= thread->sampled_ns + BUSY_NS)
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
    side->was_due_ns = side->due_ns ?: now_ns;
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

// A round that finds a new call costs more than those that see it go on, so it may borrow from
// them. Returns the cost that must be made up for at once.
static uint64_t borrow(struct side_stacks *side, uint64_t cost_ns, uint64_t now_ns)
{
    side->repaid_ns = MAX(side->repaid_ns, now_ns) + COST_FACTOR * cost_ns;
    return (MAX(side->repaid_ns - now_ns, CREDIT_NS) - CREDIT_NS) / COST_FACTOR;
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
        *side = (struct side_stacks){
            start,           context->recorder,  side_frames_new(),
            .timer_fd = -1,  .began_ns = now_ns, .period_ns = MAX(start->interval_ns, NS_PER_MS),
            .random = now_ns};
        recorder_inspect(context->recorder, inspect, side);
    }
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
        side->cost_ns =
            side->has_python ? (15 * side->cost_ns + cost_ns) / 16 : borrow(side, cost_ns, now_ns);
        schedule(side, period_ns);
    }
    for (size_t i = 0; i < MAX_THREADS; i++)
        if (side->threads[i] && can_read(side->threads[i]))
            return IDLE_MS;
    return POLL_IDLE_MS;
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
    if (side->recorder)
        fd_close(&side->timer_fd);
    side_frames_free(side->frames);
    buffer_release(&side->runtimes);
}

const struct polled_kind side_stack_source = {sizeof(struct side_stacks), true, poll_threads,
                                              release, watch};
