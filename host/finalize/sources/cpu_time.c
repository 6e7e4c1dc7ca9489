#include "host/finalize/sources/cpu_time.h"

#include "proto/format.h"

#define MIN_UNSAMPLED_NS 1e3 // less is rounding
// The scheduler's count of a running thread lags by up to a tick.
#define SCHEDULER_LAG_NS 1e7
// Of a polled thread. Fewer would each weigh what their place in its period makes them.
#define MIN_FITTED_SAMPLES 8
// Beyond this, a polled thread has mostly run where it could not be stopped.
#define MAX_FITTED_SCALE 3
// What a thread with fewer samples lacks is mostly chance, which those of others make up for.
#define MIN_OWN_SAMPLES 100

enum {
    MAX_CPUS = 4096,
    // If the scheduler has counted more in so many stretches in a row, its lag is not the cause.
    STEADY_STRETCHES = 4,
};

// One thread's, over its whole life.
struct thread_time {
    const struct thread *thread; // NULL if it has had neither a sample nor a count
    GArray *rows;                // that it has had samples in
    double samples, sampled_ns, late_ns, counted_ns, longest_ns;
    // Of a polled thread, since its samples were last fitted to its count.
    GArray *unfitted;
    double unfitted_ns, misses;
    double last_scale;
    double excess_ns;         // of the count over the scheduler's, where that was read
    double unchecked_late_ns; // since then
    unsigned short_stretches; // in a row, in which the scheduler counted more
    double placed_ns;         // in gaps
    // Set at the end.
    double true_ns, scale, late_share;
    double repaid_ns; // unsampled time that other threads' surplus samples had hidden
};

struct late_sample {
    struct sample_row sample;
    uint32_t number;
    uint64_t late_ns;
};

// A stretch in which a thread used much more time than its samples stand for.
struct gap {
    uint32_t number, row;
    uint64_t end_ns, span_ns;
    double size_ns;
};

struct cpu_time {
    const struct finalize_context *context;
    GArray *tallies; // by the thread's number
    GArray *late_samples, *gaps;
    bool is_polled;
    bool has_cpu[MAX_CPUS];
};

#define EACH_TALLY(each, time)                                                                     \
    for (struct thread_time * (each) = (void *)(time)->tallies->data,                              \
                              *end_ = (each) + (time)->tallies->len;                               \
         (each) != end_; (each)++)

struct cpu_time *cpu_time_new(const struct finalize_context *context, bool is_polled)
{
    struct cpu_time time = {context, g_array_sized_new(false, true, sizeof(struct thread_time), 1),
                            g_array_new(false, false, sizeof(struct late_sample)),
                            g_array_new(false, false, sizeof(struct gap)), .is_polled = is_polled};
    return g_memdup2(&time, sizeof time);
}

void cpu_time_free(struct cpu_time *time)
{
    if (!time)
        return;
    EACH_TALLY (tally, time) {
        g_clear_pointer(&tally->rows, g_array_unref);
        g_clear_pointer(&tally->unfitted, g_array_unref);
    }
    g_array_unref(time->tallies);
    g_array_unref(time->late_samples);
    g_array_unref(time->gaps);
    g_free(time);
}

static struct thread_time *tally_at(const struct cpu_time *time, uint32_t number)
{
    return &g_array_index(time->tallies, struct thread_time, number);
}

static struct thread_time *tally_of(struct cpu_time *time, const struct thread *thread)
{
    if (thread->number >= time->tallies->len)
        g_array_set_size(time->tallies, thread->number + 1);
    tally_at(time, thread->number)->thread = thread;
    return tally_at(time, thread->number);
}

// A busy machine delays the polling, so samples are rarer at one time than at another. Too few at a
// thread's end weigh what those before them did.
static void fit_polled(const struct cpu_time *time, struct thread_time *tally)
{
    GArray *samples = tally->unfitted;
    double nominal_ns = 0;
    for (size_t i = 0; i < samples->len; i++)
        nominal_ns += g_array_index(samples, struct sample_row, i).weight;
    if (samples->len >= MIN_FITTED_SAMPLES && tally->unfitted_ns && nominal_ns)
        tally->last_scale =
            MIN(tally->unfitted_ns / nominal_ns * samples->len / (samples->len + tally->misses),
                MAX_FITTED_SCALE);
    for (size_t i = 0; i < samples->len; i++) {
        struct sample_row *sample = &g_array_index(samples, struct sample_row, i);
        sample->weight = MIN(sample->weight * (tally->last_scale ?: 1), 1e18);
        builder_add_sample(time->context->builder, sample);
    }
    tally->sampled_ns += nominal_ns * ((tally->last_scale ?: 1) - 1);
    tally->unfitted_ns = tally->misses = 0;
    g_array_set_size(samples, 0);
}

void cpu_time_take_count(struct cpu_time *time, const Pb__Event *event)
{
    const struct thread *thread = threads_known(time->context->threads, event->tid);
    if (!thread)
        return;
    struct thread_time *tally = tally_of(time, thread);
    tally->counted_ns += event->cpu_ns;
    if (event->scheduler_ns) {
        tally->excess_ns += (double)event->cpu_ns - (event->scheduler_ns - 1);
        tally->unchecked_late_ns = 0;
        if (tally->short_stretches < STEADY_STRETCHES)
            tally->short_stretches =
                event->cpu_ns < event->scheduler_ns - 1 ? tally->short_stretches + 1 : 0;
    }
    tally->unfitted_ns += event->span_ns ? event->cpu_ns : 0;
    if (tally->unfitted && tally->unfitted->len >= MIN_FITTED_SAMPLES)
        fit_polled(time, tally);
    double gap_ns = tally->counted_ns - tally->sampled_ns - tally->late_ns - tally->placed_ns;
    // A smaller one is the period that is under way, or chance.
    if (!event->span_ns || gap_ns <= 2 * tally->longest_ns)
        return;
    struct gap gap = {thread->number, thread->row, event->time_ns, event->span_ns,
                      MIN(gap_ns, (double)event->cpu_ns)};
    tally->placed_ns += gap.size_ns;
    g_array_append_val(time->gaps, gap);
}

void cpu_time_take_sample(struct cpu_time *time, const struct thread *thread,
                          const struct sample_row *sample, uint64_t late_ns)
{
    struct thread_time *tally = tally_of(time, thread);
    tally->rows = tally->rows ?: g_array_new(false, false, sizeof(uint32_t));
    if (!tally->rows->len ||
        g_array_index(tally->rows, uint32_t, tally->rows->len - 1) != thread->row)
        g_array_append_val(tally->rows, thread->row);
    time->has_cpu[sample->cpu < MAX_CPUS ? sample->cpu : 0] = true;
    tally->samples++;
    tally->sampled_ns += sample->weight;
    tally->longest_ns = MAX(tally->longest_ns, sample->weight);
    tally->late_ns += late_ns;
    tally->unchecked_late_ns += late_ns;
    struct late_sample late = {*sample, thread->number, late_ns};
    if (time->is_polled && !tally->unfitted)
        tally->unfitted = g_array_new(false, false, sizeof *sample);
    if (late_ns)
        g_array_append_val(time->late_samples, late);
    else if (time->is_polled)
        g_array_append_vals(tally->unfitted, sample, 1);
    else
        builder_add_sample(time->context->builder, sample);
}

void cpu_time_take_miss(struct cpu_time *time, const struct thread *thread)
{
    tally_of(time, thread)->misses++;
}

uint32_t cpu_time_cpu_count(const struct cpu_time *time)
{
    uint32_t count = 0;
    for (size_t i = 1; i < MAX_CPUS; i++)
        count += time->has_cpu[i];
    return count;
}

// getrusage is what users compare with, and unlike the count it includes each thread's exit and
// leaves out time that a hypervisor took. But it misses children that nobody waited for.
static bool covers(double rusage_ns, double counted_ns, double sampled_ns)
{
    return rusage_ns && rusage_ns >= 0.9 * MIN(sampled_ns, counted_ns) &&
           rusage_ns >= 0.8 * counted_ns;
}

uint64_t cpu_time_counted_ns(const struct cpu_time *time, uint64_t rusage_ns)
{
    double counted_ns = 0;
    EACH_TALLY (tally, time)
        counted_ns += tally->counted_ns;
    return covers(rusage_ns, counted_ns, 0) ? rusage_ns
                                            : (uint64_t)MIN(counted_ns, (double)INT64_MAX);
}

static double maybe_stolen_ns(const struct thread_time *tally)
{
    return MAX(tally->excess_ns, 0) + tally->unchecked_late_ns;
}

// A thread's count can also exceed the scheduler's by time in interrupts, and a sample be late for
// the same reason. So no more is taken out than the machine says was stolen.
static double take_out_stolen(struct cpu_time *time, double machine_ns)
{
    double suspect_ns = 0;
    EACH_TALLY (tally, time)
        suspect_ns += maybe_stolen_ns(tally);
    EACH_TALLY (tally, time) {
        double stolen_ns =
            suspect_ns ? maybe_stolen_ns(tally) * MIN(machine_ns / suspect_ns, 1) : 0;
        double counted_ns = tally->counted_ns ?: tally->sampled_ns + tally->late_ns;
        // The scheduler also charges a thread for the way from its wake-up to the switch.
        double lag_ns = tally->short_stretches < STEADY_STRETCHES ? SCHEDULER_LAG_NS : 0;
        double unseen_ns = -tally->excess_ns > lag_ns ? -tally->excess_ns : 0;
        tally->true_ns = MAX(counted_ns - stolen_ns, 0) + unseen_ns;
        // It has mostly delayed samples. Shorter thefts only add to their number.
        double from_late_ns = MIN(stolen_ns, tally->late_ns);
        double kept_ns = MAX(tally->sampled_ns - (stolen_ns - from_late_ns),
                             MIN(tally->sampled_ns, tally->true_ns));
        tally->late_share = tally->late_ns ? 1 - from_late_ns / tally->late_ns : 0;
        tally->scale = tally->sampled_ns ? kept_ns / tally->sampled_ns : 1;
    }
    return MIN(machine_ns, suspect_ns);
}

// Returns the time that the samples then stand for, which is at most `total_ns`.
static double fit_to_total(struct cpu_time *time, double total_ns, double sampled_ns)
{
    double late_ns = 0;
    EACH_TALLY (tally, time)
        late_ns += tally->late_ns * tally->late_share;
    double room_ns = MIN(MAX(total_ns - sampled_ns, 0), late_ns);
    EACH_TALLY (tally, time) {
        tally->late_share *= late_ns ? room_ns / late_ns : 0;
        tally->scale =
            MAX(tally->scale * (sampled_ns > total_ns ? total_ns / sampled_ns : 1), 1e-9);
    }
    return MIN(sampled_ns, total_ns) + room_ns;
}

static void write_weights(const struct cpu_time *time)
{
    EACH_TALLY (tally, time)
        for (size_t i = 0; tally->rows && i < tally->rows->len; i++)
            ((Pb__Thread *)builder_row(time->context->builder, TABLE_THREADS,
                                       g_array_index(tally->rows, uint32_t, i)))
                ->cpu_scale = tally->scale == 1 ? 0 : tally->scale;
    for (size_t i = 0; i < time->late_samples->len; i++) {
        struct late_sample *late = &g_array_index(time->late_samples, struct late_sample, i);
        const struct thread_time *tally = tally_at(time, late->number);
        late->sample.weight += MIN(late->late_ns * tally->late_share / tally->scale, 1e18);
        builder_add_sample(time->context->builder, &late->sample);
    }
}

static double missing_ns(const struct thread_time *tally)
{
    double given_ns = tally->sampled_ns * tally->scale + tally->late_ns * tally->late_share;
    return MAX(tally->true_ns - given_ns, 0);
}

static double surplus_ns(const struct thread_time *tally)
{
    return tally->true_ns ? MAX(tally->sampled_ns * tally->scale - tally->true_ns, 0) : 0;
}

static double owed_ns(const struct thread_time *tally)
{
    return tally->samples >= MIN_OWN_SAMPLES ? missing_ns(tally) : 0;
}

// A clock that runs across threads gives some more samples than their time. That leaves too little
// of the total for what the others lack, so it is taken back for those with many samples.
static void repay(struct cpu_time *time, double unsampled_ns)
{
    double all_missing_ns = 0, all_owed_ns = 0, all_surplus_ns = 0;
    EACH_TALLY (tally, time) {
        all_missing_ns += missing_ns(tally);
        all_owed_ns += owed_ns(tally);
        all_surplus_ns += surplus_ns(tally);
    }
    if (!all_owed_ns || !all_surplus_ns || unsampled_ns >= all_missing_ns)
        return;
    double moved_ns = MIN(all_owed_ns * (1 - unsampled_ns / all_missing_ns), all_surplus_ns);
    EACH_TALLY (tally, time) {
        tally->repaid_ns = moved_ns * owed_ns(tally) / all_owed_ns;
        if (surplus_ns(tally))
            tally->scale -= moved_ns * surplus_ns(tally) / all_surplus_ns / tally->sampled_ns;
    }
}

static void add_unsampled(const struct cpu_time *time, uint32_t row, double weight,
                          uint64_t begin_ns, uint64_t end_ns)
{
    if (weight >= MIN_UNSAMPLED_NS)
        builder_add_sample(
            time->context->builder,
            &(struct sample_row){
                .time_ns = end_ns,
                .span_ns = MAX(end_ns - MIN(begin_ns, end_ns), 1),
                .weight = MIN(weight, (double)INT64_MAX),
                .thread = row,
                .stack = stacks_push_marker(time->context->stacks, 0, FUNCTION_UNSAMPLED),
            });
}

// A thread's part goes to its gaps as far as they hold it, and the rest is spread over its life.
static void place_unsampled(const struct cpu_time *time, const struct cpu_time_totals *totals,
                            double unsampled_ns)
{
    double all_missing_ns = 0, count = 0;
    EACH_TALLY (tally, time) {
        all_missing_ns += missing_ns(tally);
        count += tally->thread != NULL;
    }
    // What the threads' own counts do not explain is their exits, or else nobody's that we know.
    bool is_explained = count == 1 || all_missing_ns >= unsampled_ns / 2;
    double shared_ns = is_explained ? unsampled_ns : all_missing_ns;
    g_autofree double *in_gaps = g_new0(double, time->tallies->len + 1);
    EACH_TALLY (tally, time) {
        if (!tally->thread)
            continue;
        const Pb__Thread *row = threads_row(time->context->threads, tally->thread);
        double own_ns = all_missing_ns ? shared_ns * missing_ns(tally) / all_missing_ns : shared_ns;
        own_ns += tally->repaid_ns;
        double gaps_ns = MIN(own_ns, tally->placed_ns);
        in_gaps[tally->thread->number] = gaps_ns ? gaps_ns / tally->placed_ns : 0;
        add_unsampled(time, tally->thread->row, own_ns - gaps_ns,
                      MAX(row->start_ns, totals->begin_ns),
                      MIN(row->end_ns ?: UINT64_MAX, totals->end_ns));
    }
    for (size_t i = 0; i < time->gaps->len; i++) {
        const struct gap *gap = &g_array_index(time->gaps, struct gap, i);
        add_unsampled(time, gap->row, gap->size_ns * in_gaps[gap->number],
                      gap->end_ns - MIN(gap->span_ns, gap->end_ns), gap->end_ns);
    }
    if (unsampled_ns - shared_ns >= MIN_UNSAMPLED_NS)
        add_unsampled(time, threads_unknown_row(time->context->threads), unsampled_ns - shared_ns,
                      totals->begin_ns, totals->end_ns);
}

uint64_t cpu_time_settle(struct cpu_time *time, const struct cpu_time_totals *totals)
{
    EACH_TALLY (tally, time)
        if (tally->unfitted)
            fit_polled(time, tally);
    double stolen_ns = take_out_stolen(time, totals->stolen_ns);
    double true_ns = 0, sampled_ns = 0, least_ns = 0, unseen_ns = totals->stolen_ns;
    EACH_TALLY (tally, time) {
        true_ns += tally->true_ns;
        sampled_ns += tally->sampled_ns * tally->scale;
        least_ns += tally->counted_ns - MAX(tally->excess_ns, 0);
        unseen_ns -= MAX(tally->excess_ns, 0);
    }
    least_ns -= MAX(unseen_ns, 0); // stolen, but not where the scheduler was asked
    // What both the samples and the scheduler have seen is there, even if getrusage has missed it.
    double total_ns = covers(totals->rusage_ns, true_ns, sampled_ns)
                          ? MAX(totals->rusage_ns, MIN(least_ns, sampled_ns))
                          : MAX(true_ns, sampled_ns);
    total_ns = MIN(total_ns, totals->capacity_ns ?: total_ns);
    double unsampled_ns = total_ns - fit_to_total(time, total_ns, sampled_ns);
    repay(time, unsampled_ns);
    write_weights(time);
    place_unsampled(time, totals, unsampled_ns);
    return MIN(stolen_ns, (double)INT64_MAX);
}
