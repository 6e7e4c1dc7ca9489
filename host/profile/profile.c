#include "host/profile/profile.h"

#include "host/profile/spans.h"

int profile_find_metric(const struct profile *profile, const char *name)
{
    for (size_t i = 0; i < profile->metrics->len; i++)
        if (g_str_equal(profile_metric(profile, i)->name, name))
            return i;
    return -1;
}

int profile_compare_entries(const void *a, const void *b)
{
    const struct profile_entry *first = a, *second = b;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

int64_t profile_end_ns(const struct profile *profile)
{
    int64_t end_ns = 0;
    for (size_t i = 0; i < profile->targets->len; i++)
        end_ns = MAX(end_ns, profile_target(profile, i)->end_ns);
    return end_ns;
}

bool profile_is_complete(const struct profile *profile)
{
    for (size_t i = 0; i < profile->targets->len; i++)
        if (*profile_target(profile, i)->facts->fault)
            return false;
    return !profile->lacks_recordings;
}

int profile_exit_code(const struct profile *profile)
{
    const struct profile_target *first = NULL;
    for (size_t i = 0; i < profile->targets->len; i++) {
        const struct profile_target *target = profile_target(profile, i);
        if (target->facts->exited && (!first || !first->facts->exit_code ||
                                      (target->facts->exit_code && target->end_ns < first->end_ns)))
            first = target;
    }
    return first ? (int)(first->facts->exit_code & 0xff) : -1;
}

uint64_t profile_cpu_count(const struct profile *profile)
{
    uint64_t count = 0;
    for (size_t i = 0; i < profile->targets->len; i++)
        count += profile_target(profile, i)->machine == i
                     ? profile_target(profile, i)->facts->cpu_count
                     : 0;
    return count;
}

void profile_add_run(GArray *spans, const struct profile_target *target, bool without_pauses)
{
    int64_t begin_ns = target->start_ns;
    for (size_t i = 0; without_pauses && i < target->pauses->len; i++) {
        const struct span *pause = &g_array_index(target->pauses, struct span, i);
        spans_add(spans, begin_ns, MIN(target->start_ns + pause->begin_ns, target->end_ns));
        begin_ns = MAX(begin_ns, target->start_ns + pause->end_ns);
    }
    spans_add(spans, begin_ns, target->end_ns);
}

GArray *profile_sampled_spans(const struct profile *profile, uint32_t machine)
{
    GArray *spans = spans_new();
    for (size_t i = machine; i < profile->targets->len; i++)
        if (profile_target(profile, i)->machine == machine)
            profile_add_run(spans, profile_target(profile, i), true);
    spans_merge(spans);
    return spans;
}

const struct profile_function *profile_function_at(const struct profile *profile, uint32_t stack)
{
    const struct profile_location *location =
        profile_location(profile, profile_stack(profile, stack)->location);
    uint32_t frame = location->first_frame + location->frame_count - 1;
    return profile_function(profile, profile_frame(profile, frame)->function);
}

bool profile_is_unsampled(const struct profile *profile, uint32_t stack)
{
    return !profile_stack(profile, stack)->caller &&
           g_str_equal(profile_function_at(profile, stack)->name, FUNCTION_UNSAMPLED);
}

char *profile_report_command(const struct profile *profile, const char *name)
{
    GString *command = g_string_new("sonde report ");
    g_string_append(command, name);
    for (size_t i = 0; i < profile->result_paths->len; i++) {
        g_autofree char *quoted = g_shell_quote(profile->result_paths->pdata[i]);
        if (!i ||
            !g_str_equal(profile->result_paths->pdata[i], profile->result_paths->pdata[i - 1]))
            g_string_append_printf(command, " -r %s", quoted);
    }
    return g_string_free(command, false);
}

size_t profile_count_threads(const struct profile *profile)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->threads->len; i++)
        count += !profile_thread(profile, i)->continues &&
                 profile_thread(profile, i)->first_row == i &&
                 !profile_process_of(profile, i)->is_bystander;
    return count;
}
