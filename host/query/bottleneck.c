#include "host/query/bottleneck.h"

#include "host/profile/spans.h"
#include "host/profile/states.h"
#include "host/query/activity.h"
#include "host/query/journal.h"

// Where the kernel is not sampled, faults at this rate explain the time that is spent there.
#define MANY_FAULTS_PER_S 5e4
// And waits at this rate, where they are too brief to be caught, are mostly a disk's.
#define MANY_WAITS_PER_S 100
// One read at the start says nothing about the rest of a run.
#define MOST_SCALE 10
// An idle CPU takes this long to wake up, or a kernel thread to hand on a request.
#define WAKE_NS 200000
// With both, a CPU mostly waits for main memory.
#define HIGH_CPI 2
#define MANY_MISSES 0.005 // for each instruction

enum use {
    USE_OTHER,
    USE_ALLOCATING,
    USE_COPYING,
    USE_MOVING,
};

static enum use use_of_function(GRegex *allocating, GRegex *copying, GRegex *moving,
                                const char *name)
{
    return g_regex_match(allocating, name, 0, NULL) ? USE_ALLOCATING
           : g_regex_match(copying, name, 0, NULL)  ? USE_COPYING
           : g_regex_match(moving, name, 0, NULL)   ? USE_MOVING
                                                    : USE_OTHER;
}

// Without the kernel's samples, [unsampled] is mostly time in system calls, or just before a wait.
// It counts as page faults if there are many. Otherwise I/O gets the share that it has of the calls
// that were seen.
static void divide_unsampled(const struct query *query, double unsampled_s,
                             struct bottleneck *times)
{
    if (query_named_total(query, "page-faults") > MANY_FAULTS_PER_S * times->cpu_s) {
        times->allocating_s += unsampled_s;
        return;
    }
    bool is_polled = profile_is_polled(profile_target(query->profile, 0)->facts);
    double brief_s =
        query_named_total(query, METRIC_WAIT_COUNT) > MANY_WAITS_PER_S * times->cpu_s
            ? MAX(query_named_total(query, METRIC_WAIT_TIME) / 1e9 - times->placed_s, 0)
            : 0;
    double seen_s =
        times->placed_s + brief_s + (is_polled ? times->cpu_s - unsampled_s : times->moving_s);
    if (seen_s > 0)
        times->moving_s +=
            (times->moving_s + times->in_calls_s + brief_s) * MIN(unsampled_s / seen_s, MOST_SCALE);
}

// The kernel's copying is part of the call that it does it for.
static void divide_cpu_time(const struct query *query, struct bottleneck *times)
{
    const struct profile *profile = query->profile;
    g_autoptr(GRegex) allocating =
        g_regex_new("^_*(GI_+)?(libc_)?(malloc|calloc|realloc|c?free)$|^operator "
                    "(new|delete)|^(handle_mm|do_page|exc_page|do_user_addr)_fault$|"
                    "^do_mem_abort$|sys_(m(un|re)?map|brk|madvise)$",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) copying = g_regex_new("^_*mem(cpy|move|set)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) moving =
        g_regex_new("(^|sys_)(p?(read|write)(v|64)?|f(data)?sync|sendfile(64)?|copy_file_range)$",
                    G_REGEX_RAW, 0, NULL);
    g_autofree uint8_t *uses = g_malloc0(profile->functions->len + 1); // plus 1
    struct query whole = *query;
    whole.stack_mode = STACK_ALL;
    g_autoptr(GArray) cells = query_cells(&whole, POINT_STACK),
                      frames = g_array_new(false, false, sizeof(uint32_t));
    int metric = profile_find_metric(profile, METRIC_CPU_TIME);
    double unsampled_s = 0;
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        if ((int)cell->metric != metric)
            continue;
        query_frames(&whole, cell->stack, frames);
        enum use use = USE_OTHER;
        for (size_t j = 0; j < frames->len && use != USE_ALLOCATING; j++) {
            const struct profile_frame *frame =
                profile_frame(profile, g_array_index(frames, uint32_t, j));
            uint8_t *known = &uses[frame->function];
            *known = *known
                         ?: 1 + use_of_function(allocating, copying, moving,
                                                profile_function(profile, frame->function)->name);
            if (*known - 1 == USE_ALLOCATING || *known - 1 == USE_MOVING ||
                (!j && !profile_module(profile, frame->module)->is_kernel))
                use = *known - 1;
        }
        times->allocating_s += use == USE_ALLOCATING ? cell->weight / 1e9 : 0;
        times->stalled_s += use == USE_COPYING ? cell->weight / 1e9 : 0;
        times->moving_s += use == USE_MOVING ? cell->weight / 1e9 : 0;
        unsampled_s += profile_is_unsampled(profile, cell->stack) ? cell->weight / 1e9 : 0;
    }
    if (!profile_target(profile, 0)->facts->kernel_sampled)
        divide_unsampled(query, unsampled_s, times);
    double instructions = query_named_total(query, "instructions");
    if (instructions && query_named_total(query, "cycles") > HIGH_CPI * instructions &&
        query_named_total(query, "cache-misses") > MANY_MISSES * instructions)
        times->stalled_s = times->cpu_s - times->allocating_s - times->spinning_s - times->moving_s;
}

struct survey {
    const struct query *query;
    const Pb__Target *target;
    struct bottleneck *times;
    bool lacks_memory;
    bool waits_for_others;    // its threads do not just wait for each other's work
    GPtrArray *runs, *delays; // spans, by CPU
};

static GArray *spans_of_cpu(GPtrArray *all, uint32_t cpu)
{
    while (all->len <= cpu)
        g_ptr_array_add(all, spans_new());
    return all->pdata[cpu];
}

// A server waits for requests in the same way as a client for answers. But only a client ends.
static bool is_for_outside(const struct survey *survey, const struct state_row *row,
                           const char *kind)
{
    const struct profile *profile = survey->query->profile;
    const char *waker =
        profile_label(profile, profile_tags(profile, row->tags)->labels[PB__TAGS__KIND__WAKER])
            ->name;
    if (!survey->target->threading->sees_wakers)
        return g_str_equal(kind, "I/O") && row->idle_ns > row->length_ns / 2 &&
               survey->waits_for_others;
    return (g_str_equal(kind, "I/O") || g_str_equal(kind, "Poll")) && !row->waker &&
           !row->timer_us && !g_str_equal(waker, WAKER_NONE_YET) && survey->target->exited &&
           !survey->target->stopped;
}

static void take_row(const struct survey *survey, const struct state_row *row)
{
    const struct query *query = survey->query;
    const struct profile *profile = query->profile;
    struct bottleneck *times = survey->times;
    int64_t begin_ns = MAX(row->begin_ns, query->begin_ns),
            end_ns = MIN(row->end_ns, query->end_ns ?: INT64_MAX);
    if (end_ns <= begin_ns ||
        !query_admits(query, &(struct point){.thread = row->thread}, POINT_THREAD))
        return;
    if (row->state != STATE_BLOCKED) {
        times->waking_s += row->state == STATE_RUNNING ? 0 : MIN(end_ns - begin_ns, WAKE_NS) / 1e9;
        spans_add(row->state == STATE_RUNNING ? spans_of_cpu(survey->runs, row->cpu)
                                              : spans_of_cpu(survey->delays, row->other_cpu),
                  begin_ns, end_ns);
        return;
    }
    const char *kind =
        profile_label(profile,
                      profile_tags(profile, row->tags)->labels[PB__TAGS__KIND__SYNC_OBJECT])
            ->detail;
    double length_s = (end_ns - begin_ns) / 1e9;
    times->placed_s += *kind ? length_s : 0;
    times->in_calls_s += g_str_equal(kind, "I/O") ? length_s : 0;
    times->timer_wakeups += (row->timer_us && !row->is_forced) || g_str_equal(kind, "Sleep");
    if (g_str_equal(kind, "Mutex") || g_str_equal(kind, "Read-Write Lock"))
        times->lock_s += length_s * row->idle_ns / MAX(row->length_ns, 1);
    else if (g_str_equal(kind, "Page Fault"))
        *(survey->lacks_memory ? &times->swapping_s : &times->io_s) += length_s;
    else if (row->is_forced ? !g_str_equal(kind, "Child Process")
                            : is_for_outside(survey, row, kind))
        times->io_s += length_s;
}

// Of the time in which a CPU was waited for, the share in which a selected thread had it.
static double crowded_share(const struct survey *survey)
{
    double sum_ns = 0, all_ns = 0;
    for (size_t cpu = 1; cpu < MIN(survey->runs->len, survey->delays->len); cpu++) {
        GArray *runs = survey->runs->pdata[cpu], *delays = survey->delays->pdata[cpu];
        spans_merge(runs);
        spans_merge(delays);
        g_autoptr(GArray) both = spans_intersect(runs, delays);
        sum_ns += spans_length_ns(both);
        all_ns += spans_length_ns(delays);
    }
    return all_ns ? sum_ns / all_ns : 0;
}

static void divide_waits(const struct query *query, const struct profile_target *target,
                         struct bottleneck *times)
{
    const struct profile *profile = query->profile;
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct state_row));
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                         delays = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    struct query of_machine = {profile, .begin_ns = query->begin_ns, .end_ns = query->end_ns};
    struct survey survey = {query,
                            target->facts,
                            times,
                            journal_titled_range(&of_machine, SERIES_SWAPPED).most ||
                                journal_titled_range(&of_machine, SERIES_STALLS).most,
                            profile_count_threads(profile) == 1 ||
                                times->cpu_s < activity_unpaused_ns(query) / 2e9,
                            runs,
                            delays};
    for (size_t i = 0; i < target->states->blocks->len; i++) {
        const struct state_block *block =
            &g_array_index(target->states->blocks, struct state_block, i);
        if (block->is_of_bystanders)
            continue;
        states_read_block(profile, target, block, rows);
        for (size_t j = 0; j < rows->len; j++)
            take_row(&survey, &g_array_index(rows, struct state_row, j));
    }
    times->crowded_s += crowded_share(&survey) * times->ready_s / profile->targets->len;
}

struct bottleneck bottleneck_measure(const struct query *query)
{
    const struct profile *profile = query->profile;
    struct bottleneck times = {query_named_total(query, METRIC_CPU_TIME) / 1e9,
                               .spinning_s = query_named_total(query, METRIC_SPIN_TIME) / 1e9,
                               .ready_s = query_named_total(query, METRIC_PREEMPTED_TIME) / 1e9};
    for (size_t i = 0; i < profile->targets->len; i++)
        if (profile_target(profile, i)->states && profile_target(profile, i)->facts->threading)
            divide_waits(query, profile_target(profile, i), &times);
    divide_cpu_time(query, &times);
    return times;
}
