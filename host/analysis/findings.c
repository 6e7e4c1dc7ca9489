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

char *findings_report_command(const struct profile *profile, const char *name)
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
