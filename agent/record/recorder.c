#include "agent/record/recorder.h"

#include <stdlib.h>
#include <sys/param.h>

#include "agent/arch/arch.h"
#include "agent/os/spare_time.h"
#include "agent/os/system.h"
#include "agent/record/return_addrs.h"
#include "agent/record/stack_gaps.h"
#include "agent/record/thinning.h"
#include "agent/walk/walk.h"
#include "proto/clock.h"
#include "proto/scrub.h"

#define BATCH_NS (250 * NS_PER_MS)

enum {
    BATCH_BYTES = 256 << 10,
    HELD_BATCH_BYTES = 4 << 20,
    WALK_TRIES = 16,   // after so many failures in a row, only one sample in as many is tried
    HASHING_SHIFT = 4, // samples wait for it, so it gets a sixteenth of even a busy CPU
    MAX_OUTBOX_BYTES = 4 << 20, // samples are dropped past this, and everything past twice this
};

struct recorder {
    const Pb__Start *start;
    struct channel *channel;
    struct files *files;
    struct batch *batch;
    struct tasks *tasks;
    struct kallsyms *kernel;
    struct walker *walker; // NULL on an architecture without one
    struct scrub_rules rules;
    struct thinning thinning;
    struct spare_time hashing;
    size_t outbox_bytes;
    size_t carried_bytes; // that the batch began with
    uint64_t segment_ns, segment_end_ns, batch_end_ns;
    bool needs_segment; // a batch was discarded
    bool is_paused;
    recorder_observer *observe;
    recorder_inspector *inspect;
    void *observer, *inspector;
    struct stack_word words[SCRUB_MAX_WORDS];
};

void recorder_trace(struct recorder *recorder, const struct trace_record *record)
{
    if (recorder->observe)
        recorder->observe(recorder->observer, record);
    struct thread *thread =
        record->kind == TRACE_CODE ? tasks_find(recorder->tasks, record->tid) : NULL;
    if (thread)
        jit_names_add(tasks_jit_names(thread), record, recorder->batch);
    else
        batch_add_trace(recorder->batch, record);
}

void recorder_event(struct recorder *recorder, enum trace_kind kind, uint32_t tid, uint64_t time_ns,
                    uint64_t value)
{
    recorder_trace(recorder,
                   &(struct trace_record){kind, tid, time_ns, value != 0, .values = {value}});
}

static void clear_notes(void *context, struct thread *thread)
{
    (void)context;
    thread->notes = (struct thread_notes){0};
}

void recorder_set_paused(struct recorder *recorder, bool paused)
{
    recorder->is_paused = paused;
    recorder->batch_end_ns = paused ? 0 : recorder->batch_end_ns;
    tasks_each(recorder->tasks, clear_notes, NULL);
    recorder_event(recorder, paused ? TRACE_SUSPEND : TRACE_RESUME, 0, system_now_ns(), 0);
}

void recorder_tell_role(struct recorder *recorder, const struct thread *thread, uint64_t time_ns)
{
    if (thread->role == ROLE_CHOSEN || thread->role == ROLE_SONDE)
        recorder_event(recorder, TRACE_ROLE, thread->id.tid, time_ns, thread->role);
}

static void restate_thread(void *context, struct thread *thread)
{
    struct thread_notes *notes = &thread->notes;
    *notes = (struct thread_notes){.last_change = notes->last_change, .last_cpu = notes->last_cpu};
    recorder_tell_role(context, thread, system_now_ns());
    if (notes->last_change)
        recorder_trace(context,
                       &(struct trace_record){TRACE_STATE, thread->id.tid, system_now_ns(), 2,
                                              .values = {notes->last_cpu, notes->last_change}});
}

static void start_segment(struct recorder *recorder)
{
    batch_start_segment(recorder->batch);
    if (recorder->needs_segment || recorder->is_paused)
        recorder_event(recorder, recorder->is_paused ? TRACE_SUSPEND : TRACE_RESUME, 0,
                       system_now_ns(), 0);
    tasks_each(recorder->tasks, restate_thread, recorder);
    files_start_segment(recorder->files);
    kallsyms_start_segment(recorder->kernel);
    tasks_restate(recorder->tasks);
    recorder->segment_end_ns = system_now_ns() + recorder->segment_ns;
    recorder->needs_segment = false;
}

static int lend_file(void *files, uint32_t id, const struct elf_layout **layout)
{
    *layout = files_layout(files, id);
    return files_borrow(files, id);
}

struct recorder *recorder_new(struct channel *channel, struct files *files, struct kallsyms *kernel,
                              const Pb__Start *start)
{
    struct recorder *recorder = must_alloc(sizeof *recorder);
    recorder->channel = channel;
    recorder->files = files;
    recorder->kernel = kernel;
    recorder->batch = batch_new(channel, start->interval_ns);
    recorder->tasks = tasks_new(recorder->batch, files,
                                start->python && start->n_argv && !start->system_wide &&
                                    !getenv("PYTHONPERFSUPPORT"));
    recorder->rules.code_addr_mask = arch_code_addr_mask();
    recorder->walker = arch.frames.sp_column ? walker_new(arch.frames, lend_file, files) : NULL;
    recorder->start = start;
    recorder->outbox_bytes = MIN(MAX_OUTBOX_BYTES, system_memory_bytes() / 32);
    recorder->segment_ns = start->segment_ns;
    recorder->thinning = THINNING_INIT;
    start_segment(recorder);
    return recorder;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    tasks_free(recorder->tasks);
    batch_free(recorder->batch);
    if (arch.frames.sp_column)
        walker_free(recorder->walker);
    free(recorder);
}

struct tasks *recorder_tasks(struct recorder *recorder)
{
    return recorder->tasks;
}

Pb__Losses *recorder_losses(struct recorder *recorder)
{
    return batch_losses(recorder->batch);
}

struct files *recorder_files(struct recorder *recorder)
{
    return recorder->files;
}

struct kallsyms *recorder_kernel_names(struct recorder *recorder)
{
    return recorder->kernel;
}

uint32_t recorder_segment(const struct recorder *recorder)
{
    return batch_segment(recorder->batch);
}

void recorder_set_interval(struct recorder *recorder, uint64_t interval_ns)
{
    batch_set_weight(recorder->batch, interval_ns);
}

static size_t backlog(const struct recorder *recorder)
{
    return channel_backlog(recorder->channel, STREAM_SAMPLES);
}

static void flush(struct recorder *recorder, bool last)
{
    size_t waiting_bytes = backlog(recorder);
    uint64_t now_ns = system_now_ns();
    bool ends_segment = now_ns >= recorder->segment_end_ns;
    if (ends_segment)
        tasks_tell_cpu_time(recorder->tasks, 0);
    tasks_purge(recorder->tasks);
    files_announce(recorder->files, recorder->batch);
    if (recorder->needs_segment || (!last && waiting_bytes > 2 * recorder->outbox_bytes) ||
        !batch_send(recorder->batch)) {
        batch_discard(recorder->batch);
        recorder->needs_segment = true;
    }
    thinning_review(&recorder->thinning, recorder->channel, backlog(recorder) - waiting_bytes,
                    waiting_bytes > recorder->outbox_bytes / 2);
    batch_set_stride(recorder->batch, recorder->thinning.stride);
    // A file that went without its identity gets it in the next segment.
    if (files_busy(recorder->files))
        recorder->segment_end_ns = 0;
    bool has_room = backlog(recorder) < recorder->outbox_bytes;
    if (last ? recorder->needs_segment
             : has_room && (recorder->needs_segment || now_ns >= recorder->segment_end_ns))
        start_segment(recorder);
    recorder->batch_end_ns = now_ns + BATCH_NS;
    recorder->carried_bytes = batch_size(recorder->batch);
}

static bool walk(struct recorder *recorder, struct thread *thread, struct snapshot *user,
                 struct cursor stack)
{
    uint32_t *failures = &thread->notes.failed_walks;
    if (!arch.frames.sp_column || user->word_size != 8 || recorder->rules.keep_all ||
        (++*failures > WALK_TRIES && *failures % WALK_TRIES) ||
        !walker_walk(recorder->walker, &recorder->rules, user, stack))
        return false;
    *failures = 0;
    return true;
}

// Leaves of a stack only what the host needs to find its frames.
static void reduce(struct recorder *recorder, struct thread *thread, struct sample *sample,
                   struct cursor stack, size_t missing_bytes)
{
    struct snapshot *user = &sample->user;
    struct scrub_rules *rules = &recorder->rules;
    rules->code = tasks_code(thread);
    rules->keep_all =
        recorder->start->full_stack_data &&
        (thread->role == ROLE_CHOSEN || !(recorder->start->sources & AGENT_BYSTANDERS));
    rules->kept_registers = user->word_size == 4 && arch.registers.kept_32 ? arch.registers.kept_32
                                                                           : arch.registers.kept;
    // First, since filling a gap waits while the application changes its mappings.
    if (walk(recorder, thread, user, stack)) {
        stack_gaps_forget(thread);
        return;
    }
    stack_gaps_fill(thread, sample, &stack, missing_bytes, recorder->batch);
    scrub_snapshot(rules, user, stack.next, stack.left, recorder->words, &thread->notes.ceiling);
    if (user->word_size == 4 && !rules->keep_all)
        return_addrs_filter(recorder->files, rules, user, recorder->words);
}

void recorder_stack(struct recorder *recorder, const struct trace_record *role, uint32_t pid,
                    struct sample *sample, struct cursor stack, size_t missing_bytes)
{
    Pb__Losses *losses = recorder_losses(recorder);
    if (!role && !thinning_keeps(&recorder->thinning)) {
        losses->thinned++;
        return;
    }
    losses->taken++;
    if (recorder->needs_segment || backlog(recorder) >= recorder->outbox_bytes) {
        losses->link++;
        return;
    }
    struct thread *thread = tasks_discover(recorder->tasks, (struct task_id){pid, sample->tid});
    sample->user.chain_count = 0;
    if (sample->user.word_size && !role && recorder->inspect)
        recorder->inspect(recorder->inspector, thread, sample, stack);
    if (sample->user.word_size)
        reduce(recorder, thread, sample, stack, missing_bytes);
    for (uint32_t i = 0; i < sample->kernel_count; i++)
        kallsyms_mention(recorder->kernel, sample->kernel_addrs[i] - (i > 0), recorder->batch);
    jit_names_mention(*tasks_jit_names(thread), sample, recorder->rules.code_addr_mask,
                      recorder->batch);
    if (role)
        recorder_trace(recorder, role);
    batch_add_sample(recorder->batch, sample);
}

void recorder_sample(struct recorder *recorder, uint32_t pid, struct sample *sample,
                     const void *stack, size_t stack_bytes)
{
    recorder_stack(recorder, NULL, pid, sample, cursor_over(stack, stack_bytes, false), 0);
}

void recorder_bare_stack(struct recorder *recorder, const struct trace_record *role, uint32_t pid,
                         uint64_t time_ns, uint64_t sp, unsigned word_size, const void *stack,
                         size_t stack_bytes)
{
    struct sample sample;
    sample.time_ns = time_ns;
    sample.tid = role->tid;
    sample.cpu = sample.period = sample.overruns = sample.kernel_count = 0;
    sample.user.word_size = word_size;
    sample.user.sp = sp;
    sample.user.known_registers = 0;
    recorder_stack(recorder, role, pid, &sample, cursor_over(stack, stack_bytes, false), 0);
}

// A batch should carry the identities of its files, so it waits while one is being hashed.
void recorder_make_room(struct recorder *recorder)
{
    if (batch_size(recorder->batch) >=
        recorder->carried_bytes + (files_busy(recorder->files) ? HELD_BATCH_BYTES : BATCH_BYTES))
        flush(recorder, false);
}

bool recorder_tick(struct recorder *recorder)
{
    bool hashes = files_busy(recorder->files) &&
                  (recorder->is_paused || spare_time_begin(&recorder->hashing, HASHING_SHIFT));
    if (hashes) {
        files_work(recorder->files);
        spare_time_end(&recorder->hashing);
    }
    if (system_now_ns() >= recorder->batch_end_ns && !files_busy(recorder->files))
        flush(recorder, false);
    recorder_make_room(recorder);
    return hashes && files_busy(recorder->files);
}

void recorder_observe(struct recorder *recorder, recorder_observer *observe, void *context)
{
    recorder->observe = observe;
    recorder->observer = context;
}

void recorder_inspect(struct recorder *recorder, recorder_inspector *inspect, void *context)
{
    recorder->inspect = inspect;
    recorder->inspector = context;
}

void recorder_end_segment(struct recorder *recorder)
{
    recorder->segment_end_ns = 0;
}

void recorder_flush(struct recorder *recorder, bool revises)
{
    tasks_tell_cpu_time(recorder->tasks, 0);
    if (revises)
        kallsyms_revise(recorder->kernel, recorder->batch);
    flush(recorder, true);
}

void recorder_finish(struct recorder *recorder)
{
    tasks_forget_all(recorder->tasks);
    while (files_busy(recorder->files))
        files_work(recorder->files);
    flush(recorder, true);
    kallsyms_revise(recorder->kernel, recorder->batch);
    flush(recorder, true);
}
