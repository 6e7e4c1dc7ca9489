#include "host/query/select/triggers.h"

#include "host/profile/target_clocks.h"
#include "host/profile/time_axis.h"
#include "proto/flight.h"

static int compare_triggers(const void *a, const void *b)
{
    const struct trigger *first = a, *second = b;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

GArray *triggers_list(const struct profile *profile)
{
    GArray *all = g_array_new(false, false, sizeof(struct trigger));
    for (size_t i = 0; i < profile->targets->len; i++) {
        const struct profile_target *window = profile_target(profile, i);
        const Pb__Recorder *recorder = window->facts->recorder;
        for (size_t j = 0; recorder && j < recorder->n_triggers; j++) {
            int64_t time_ns =
                time_axis_ns(profile, window->facts, recorder->triggers[j]->time_ns, &(size_t){0});
            struct trigger trigger = {0, MAX(time_ns, window->start_ns), window,
                                      recorder->triggers[j]};
            g_array_append_val(all, trigger);
        }
    }
    g_array_sort(all, compare_triggers);
    for (size_t i = 0; i < all->len; i++)
        g_array_index(all, struct trigger, i).number = i + 1;
    return all;
}

GArray *triggers_select(const struct query *query)
{
    GArray *all = triggers_list(query->profile);
    size_t kept = 0;
    for (size_t i = 0; i < all->len; i++) {
        const struct trigger *trigger = &g_array_index(all, struct trigger, i);
        // A window that is cut short can end before its trigger.
        int64_t time_ns = MIN(trigger->time_ns, trigger->window->end_ns);
        if (time_ns >= query->begin_ns && time_ns <= (query->end_ns ?: INT64_MAX))
            g_array_index(all, struct trigger, kept++) = *trigger;
    }
    return g_array_set_size(all, kept);
}

const char *trigger_kind(const struct trigger *trigger)
{
    return trigger_kind_name(trigger->facts->kind);
}

char *trigger_wall_time(const struct trigger *trigger)
{
    g_autoptr(GDateTime) time =
        target_clocks_of_reading(trigger->window->facts, trigger->facts->wall_ns);
    return time ? g_date_time_format_iso8601(time) : g_strdup("");
}

char *trigger_describe(const struct trigger *trigger)
{
    return g_strconcat(trigger_kind(trigger), ": ", trigger->facts->detail, NULL);
}

uint32_t triggers_first_of(const struct profile *profile, const struct profile_target *window)
{
    g_autoptr(GArray) all = triggers_list(profile);
    for (size_t i = 0; i < all->len; i++)
        if (g_array_index(all, struct trigger, i).window == window)
            return i + 1;
    return 0;
}

char *triggers_name_window(const struct profile *profile, const struct profile_target *window)
{
    uint32_t number = profile->targets->len > 1 && profile_has_window(window)
                          ? triggers_first_of(profile, window)
                          : 0;
    return number ? g_strdup_printf("In the window of trigger %u: ", number) : g_strdup("");
}

Pb__Target triggers_sum_windows(const struct query *query, uint32_t machine)
{
    static const size_t counts[] = {
        offsetof(Pb__Target, samples),          offsetof(Pb__Target, whole_stacks),
        offsetof(Pb__Target, guessed_stacks),   offsetof(Pb__Target, lost_in_ring),
        offsetof(Pb__Target, lost_on_link),     offsetof(Pb__Target, lost_metadata),
        offsetof(Pb__Target, lost_tracepoints), offsetof(Pb__Target, throttled),
        offsetof(Pb__Target, thinned),          offsetof(Pb__Target, backup_samples),
        offsetof(Pb__Target, stolen_ns),        offsetof(Pb__Target, stream_bytes),
        offsetof(Pb__Target, agent_cpu_ns),     offsetof(Pb__Target, uncopied_samples)};
    Pb__Target sum = *profile_target(query->profile, machine)->facts;
    for (size_t j = 0; j < G_N_ELEMENTS(counts); j++)
        G_STRUCT_MEMBER(uint64_t, &sum, counts[j]) = 0;
    sum.end_ns = sum.start_ns;
    for (size_t i = machine; i < query->profile->targets->len; i++) {
        const struct profile_target *window = profile_target(query->profile, i);
        if (window->machine != machine || !profile_has_window(window) ||
            !query_overlaps(query, window))
            continue;
        for (size_t j = 0; j < G_N_ELEMENTS(counts); j++)
            G_STRUCT_MEMBER(uint64_t, &sum, counts[j]) +=
                G_STRUCT_MEMBER(uint64_t, window->facts, counts[j]);
        sum.end_ns += window->end_ns - window->start_ns;
        sum.agent_peak_rss_bytes =
            MAX(sum.agent_peak_rss_bytes, window->facts->agent_peak_rss_bytes);
    }
    return sum;
}
