// The samples and totals of the events that are counted, as a metric each.
#include <linux/perf_event.h>

#include "host/finalize/sources/data_maps.h"
#include "host/finalize/sources/source.h"

enum {
    MAX_COUNTERS = 64,
    MAX_CORE_TYPES = 8,
    MAX_SEARCHED = 1024,
    MAIN_COUNTERS = 2, // a narrow terminal shows no more
};

// Clocks that are read in turn differ a little.
#define ALWAYS_RUNNING 0.98

// What a counter did on one type of core.
struct tally {
    uint64_t count, running_ns, samples, scale;
    double factor; // from a count to a weight, at the end
};

struct counter {
    const Pb__Counter *asked;
    uint32_t metric; // 0: it has none, or is unavailable
    bool has_samples;
    size_t last_sample; // its index
    struct tally tallies[MAX_CORE_TYPES];
};

struct counters {
    const struct finalize_context *context;
    struct counter all[MAX_COUNTERS];
    size_t count;
    const char *core_types[MAX_CORE_TYPES]; // as met; none if all CPUs are alike
    struct data_maps *data_maps;
    GArray *samples; // with a counter's index for the metric, and its gaps for the weight
};

static bool happens_in_kernel(const Pb__Counter *counter)
{
    return counter->type == PERF_TYPE_SOFTWARE &&
           (counter->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
            counter->config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

static size_t core_type_of(struct counters *counters, uint64_t cpu)
{
    const Pb__Hello *hello = counters->context->account->hello;
    if (!hello || cpu >= hello->n_core_types)
        return 0;
    const char **name = counters->core_types;
    while (name < counters->core_types + MAX_CORE_TYPES - 1 && *name &&
           !g_str_equal(*name, hello->core_types[cpu]))
        name++;
    // A damaged recording may have a second Hello, which frees the first.
    *name = *name ?: builder_text(counters->context->builder, hello->core_types[cpu]);
    return name - counters->core_types;
}

static struct tally *tally_of(struct counters *counters, const struct sample_row *sample)
{
    return &counters->all[sample->metric]
                .tallies[core_type_of(counters, sample->cpu - UINT64_C(1))];
}

static void *counters_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    // An import has none, and its own metrics may leave no room for more.
    if (!started || !started->n_counters || started->n_metrics)
        return NULL;
    struct counters *counters = g_new0(struct counters, 1);
    counters->context = context;
    counters->data_maps = data_maps_new(context);
    counters->count = MIN(started->n_counters, MAX_COUNTERS);
    counters->samples = g_array_new(false, false, sizeof(struct sample_row));
    for (size_t i = 1, shown = 0; i < counters->count; i++) {
        const Pb__Counter *asked = counters->all[i].asked = started->counters[i];
        const char *lack = !asked->scale ? "the target has no such counter that this user may use"
                           : happens_in_kernel(asked) && !started->kernel_sampled
                               ? "it happens in the kernel, which takes -sudo"
                               : NULL;
        if (lack && asked->is_optional)
            continue;
        uint32_t metric =
            metrics_add(context->builder,
                        &(struct metric_row){asked->name, UNIT_COUNT,
                                             .is_minor = lack || shown++ >= MAIN_COUNTERS},
                        1);
        if (lack)
            metrics_withdraw(context->builder, metric, lack);
        else
            counters->all[i].metric = metric;
    }
    return counters;
}

static void counters_close(void *self)
{
    struct counters *counters = self;
    g_array_unref(counters->samples);
    data_maps_free(counters->data_maps);
    g_free(counters);
}

static void take_event(void *self, const Pb__Event *event)
{
    data_maps_take_event(((struct counters *)self)->data_maps, event);
}

static void take_sample(void *self, const struct unwound *unwound)
{
    struct counters *counters = self;
    if (!unwound_is(unwound, STACK_OF_COUNTER))
        return;
    uint64_t index = unwound->role->values[2], addr = unwound->role->values[3];
    struct sample_row place = unwound->place;
    if (index >= counters->count || !counters->all[index].metric)
        return;
    if (addr && counters->all[index].asked->addresses)
        place.tags =
            builder_tag(counters->context->builder, PB__TAGS__KIND__MEMORY_OBJECT,
                        data_maps_label(counters->data_maps, unwound->thread, unwound->code, addr),
                        unwound->thread->task);
    counters->all[index].has_samples = true;
    counters->all[index].last_sample = counters->samples->len;
    place.metric = index;
    place.weight = 0;
    tally_of(counters, &place)->samples++;
    g_array_append_val(counters->samples, place);
}

// It goes to the sample that caused it, the thread's last.
static void add_gap(struct counters *counters, struct counter *counter,
                    const struct trace_record *gap)
{
    const struct thread *thread = threads_known(counters->context->threads, gap->tid);
    for (size_t back = 0;
         thread && counter->has_samples && back <= MIN(counter->last_sample, MAX_SEARCHED);
         back++) {
        struct sample_row *sample =
            &g_array_index(counters->samples, struct sample_row, counter->last_sample - back);
        if (sample->metric == gap->values[0] && sample->thread == thread->row) {
            sample->weight += gap->values[1];
            return;
        }
    }
}

static void take_record(void *self, const struct source_record *seen)
{
    struct counters *counters = self;
    const struct trace_record *record = seen->record;
    data_maps_take_record(counters->data_maps, record);
    struct counter *counter =
        record->values[0] < counters->count ? &counters->all[record->values[0]] : NULL;
    if (counter && record->kind == TRACE_COUNTER) {
        struct tally *tally = &counter->tallies[core_type_of(counters, record->values[3])];
        tally->count = record->values[1];
        tally->running_ns = record->values[2];
        tally->scale = record->values[4];
    }
    if (counter && record->kind == TRACE_COUNTER_GAP)
        add_gap(counters, counter, record);
}

static uint64_t weight_of(const struct counter *counter, const struct tally *tally, uint64_t missed)
{
    return MIN(((double)counter->asked->period + missed) * tally->factor, (double)INT64_MAX);
}

// Each type of core has its own counters to take turns on. One that never counted the event is
// left out, since the others say nothing about it. Returns the share of the time that was measured.
static double set_factors(struct counters *counters, struct counter *counter, GString *lacking)
{
    double all_running_ns = 0, all_clock_ns = 0, lacking_ns = 0;
    for (size_t type = 0; type < MAX_CORE_TYPES; type++) {
        struct tally *tally = &counter->tallies[type];
        double clock_ns = counters->all[0].tallies[type].running_ns,
               share = clock_ns ? tally->running_ns / clock_ns : 1;
        share = share > ALWAYS_RUNNING ? 1 : share;
        if (!share) {
            g_string_append_printf(lacking, "%s%s", lacking->len ? ", " : "",
                                   counters->core_types[type] ?: "all");
            lacking_ns += clock_ns;
            continue;
        }
        tally->factor = (tally->scale ?: counter->asked->scale) / share;
        all_running_ns += share * clock_ns;
        all_clock_ns += clock_ns;
    }
    // A brief visit to a core may end before the event's turn has come.
    if (all_clock_ns > ALWAYS_RUNNING * (all_clock_ns + lacking_ns))
        g_string_truncate(lacking, 0);
    return all_clock_ns ? all_running_ns / all_clock_ns : !lacking->len;
}

static void settle(struct counters *counters, struct counter *counter,
                   const struct sample_row *rest)
{
    struct builder *builder = counters->context->builder;
    Pb__Metric *metric = builder_row(builder, TABLE_METRICS, counter->metric);
    g_autoptr(GString) lacking = g_string_new("");
    double share = set_factors(counters, counter, lacking), left = 0;
    bool has_totals = false;
    for (size_t type = 0; type < MAX_CORE_TYPES; type++) {
        const struct tally *tally = &counter->tallies[type];
        has_totals |= counters->all[0].tallies[type].count;
        left += MAX(tally->count * tally->factor -
                        tally->samples * (double)weight_of(counter, tally, 0),
                    0);
    }
    metric->is_unplaced = !counter->asked->period;
    if (!share || (metric->is_unplaced && (!rest || !has_totals))) {
        metrics_withdraw(builder, counter->metric,
                         share ? "it cannot be sampled, and has no total for what was profiled"
                         : counters->core_types[0]
                             ? "the cores that ran the program had no counter for it"
                             : "the counters were all in use");
        return;
    }
    metric->missed_percent = 100 * (1 - share);
    metric->lacking_cores = (char *)g_intern_string(lacking->str);
    if (!rest || left < 1)
        return;
    struct sample_row sample = *rest;
    sample.metric = counter->metric;
    sample.weight = MIN(left, (double)INT64_MAX);
    builder_add_sample(builder, &sample);
}

// Scales the samples up for the time in which their counter was not running.
static void finish(void *self, Pb__Target *target)
{
    struct counters *counters = self;
    const struct finalize_context *context = counters->context;
    if (!threads_exist(context->threads))
        return;
    struct sample_row unsampled = {
        .time_ns = target->end_ns,
        .span_ns = target->end_ns - target->start_ns,
        .thread = threads_sole_row(context->threads),
        .stack = stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED),
    };
    // What the samples do not explain of a total goes there, unless some have been deleted.
    const struct sample_row *rest = context->account->kept_from_ns ? NULL : &unsampled;
    for (size_t i = 0; i < counters->count; i++)
        if (counters->all[i].metric)
            settle(counters, &counters->all[i], rest);
    for (size_t i = 0; i < counters->samples->len; i++) {
        struct sample_row sample = g_array_index(counters->samples, struct sample_row, i);
        const struct counter *counter = &counters->all[sample.metric];
        sample.weight = weight_of(counter, tally_of(counters, &sample), sample.weight);
        sample.metric = counter->metric;
        builder_add_sample(counters->context->builder, &sample);
    }
}

const struct source source_counters = {
    .name = "counters",
    .description = "The CPU's cycles, instructions, cache misses and branch misses",
    .is_always_open = true,
    .needs_cpu = true,
    .events = "cycles,instructions,cache-misses,branch-misses",
    .open = counters_open,
    .close = counters_close,
    .take_event = take_event,
    .take_record = take_record,
    .take_sample = take_sample,
    .finish = finish,
};
