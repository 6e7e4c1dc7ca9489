#include "host/analysis/findings.h"

#include "proto/format.h"

static void finding_free(void *data)
{
    struct finding *finding = data;
    g_free(finding->text);
    g_free(finding);
}

GPtrArray *findings_new(void)
{
    return g_ptr_array_new_with_free_func(finding_free);
}

void findings_add(GPtrArray *findings, const char *id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct finding finding = {id, g_strdup_vprintf(format, arguments), false};
    va_end(arguments);
    // Many targets may have the same thing to say.
    for (size_t i = 0; i < findings->len; i++)
        if (g_str_equal(((struct finding *)findings->pdata[i])->text, finding.text)) {
            g_free(finding.text);
            return;
        }
    g_ptr_array_add(findings, g_memdup2(&finding, sizeof finding));
}

void findings_mark_whole_run(GPtrArray *findings, size_t first)
{
    for (size_t i = first; i < findings->len; i++)
        ((struct finding *)findings->pdata[i])->is_of_run = true;
}

struct own_code *findings_own_code(const struct profile *profile)
{
    size_t modules = profile->modules->len, size = modules + profile->functions->len;
    struct own_code *code = g_malloc0(sizeof *code + size);
    code->has_function = code->has_module + modules;
    if (!profile->bystander_samples->len) {
        memset(code->has_module, true, size);
        return code;
    }
    g_autofree bool *is_reached = g_new0(bool, profile->stacks->len);
    for (size_t i = 0; i < profile->samples->len; i++)
        is_reached[profile_sample(profile, i)->stack] = true;
    for (uint32_t stack = profile->stacks->len; stack-- > 1;) {
        const struct profile_location *location =
            profile_location(profile, profile_stack(profile, stack)->location);
        is_reached[profile_stack(profile, stack)->caller] |= is_reached[stack];
        for (uint32_t i = 0; i < location->frame_count && is_reached[stack]; i++) {
            const struct profile_frame *frame = profile_frame(profile, location->first_frame + i);
            code->has_module[frame->module] = code->has_function[frame->function] = true;
        }
    }
    return code;
}

uint64_t findings_cpu_ns_where(const struct query *query, const char *dimension, const char *value)
{
    const struct dimension *by = dimension_find(dimension, NULL);
    g_autoptr(GPtrArray) groups = query_groups(query, &by, 1);
    int metric = profile_find_metric(query->profile, METRIC_CPU_TIME);
    uint64_t sum_ns = 0;
    for (size_t i = 0; i < groups->len && metric >= 0; i++) {
        const struct group *group = groups->pdata[i];
        g_autofree char *label = by->attributes[0].text(query->profile, &group->point);
        sum_ns += g_str_equal(label, value) ? group->weights[metric] : 0;
    }
    return sum_ns;
}
