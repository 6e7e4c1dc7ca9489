#include "host/report/summary/platform.h"

#include <string.h>

#include "host/base/text.h"
#include "host/profile/target_clocks.h"
#include "proto/secrets.h"

enum {
    TITLE_WIDTH = 100
};

// As it could be typed again. A result of format 1 may hold secrets.
static char *command_line(const Pb__Target *target)
{
    GString *line = g_string_new("");
    g_autofree char **words = secrets_mask(target->argv, target->n_argv);
    for (size_t i = 0; words[i]; i++) {
        g_autofree char *quoted = text_quote(words[i]);
        g_string_append_printf(line, "%s%s", i ? " " : "", quoted);
    }
    return g_string_free(line, false);
}

static void add_text(struct outline *outline, const char *label, const char *key, const char *text)
{
    outline_fact(outline, 2, *text ? label : NULL, key, value_text(g_strdup(text)));
}

static void add_number(struct outline *outline, const char *label, const char *key,
                       enum value_kind kind, double number)
{
    outline_fact(outline, 2, isnan(number) ? NULL : label, key, value_number(kind, number));
}

static void describe_machine(struct outline *outline, const Pb__Target *target)
{
    add_text(outline, NULL, "name", target->name);
    if (*target->rank)
        add_number(outline, NULL, "rank", VALUE_COUNT, g_ascii_strtod(target->rank, NULL));
    add_text(outline, "Computer Name", "hostname", target->hostname);
    add_text(outline, "Operating System", "os", target->os);
    add_text(outline, "Kernel", "kernel", target->kernel);
    add_text(outline, "Architecture", "arch", target->arch);
    add_text(outline, "CPU", "cpu_model", target->cpu_model);
    add_number(outline, "Logical CPU Count", "cpu_count", VALUE_COUNT,
               target->cpu_count ?: VALUE_UNKNOWN);
    add_number(outline, "Memory", "memory_bytes", VALUE_BYTES,
               target->memory_bytes ?: VALUE_UNKNOWN);
    g_autofree char *start = target_clocks_spell(target, target->start_ns);
    add_text(outline, "Its Clock at the Start", "start_wall_time", start ?: "");
    add_number(outline, NULL, "start_log_time_s", VALUE_SECONDS,
               target_clocks_log_s(target, target->start_ns));
}

static void describe_sampling(struct outline *outline, const Pb__Target *target)
{
    bool had_agent = !profile_is_imported(target);
    add_text(outline, "Sampler", "sampler", target->sampler);
    static const char *const sources[] = {"context switches",
                                          "context switches, with polled stacks", "polling"};
    if (target->threading && target->threading->source < G_N_ELEMENTS(sources)) {
        add_text(outline, "Waits From", "wait_source", sources[target->threading->source]);
        add_number(outline, "Wakers Seen", "sees_wakers", VALUE_BOOL,
                   target->threading->sees_wakers);
    }
    add_number(outline, "Sampling Interval", "interval_s", VALUE_SECONDS,
               target->interval_ns && profile_samples_cpu(target) ? target->interval_ns / 1e9
                                                                  : VALUE_UNKNOWN);
    add_number(outline, NULL, "kernel_sampled", VALUE_BOOL, target->kernel_sampled);
    add_number(outline, NULL, "complete", VALUE_BOOL, !*target->fault);
    add_number(outline, NULL, "exit_code", VALUE_COUNT,
               target->exited ? target->exit_code : VALUE_UNKNOWN);
    add_number(outline, NULL, "samples", VALUE_COUNT, target->samples);
    add_number(outline, NULL, "lost_samples", VALUE_COUNT,
               target->lost_in_ring + target->lost_on_link);
    add_number(outline, NULL, "taken_samples", VALUE_COUNT, target->taken ?: VALUE_UNKNOWN);
    add_number(outline, NULL, "thinned_samples", VALUE_COUNT, target->thinned);
    add_number(outline, "Data Sent", "stream_bytes", VALUE_BYTES,
               had_agent ? target->stream_bytes : VALUE_UNKNOWN);
    add_number(outline, "Agent CPU", "agent_cpu_s", VALUE_SECONDS,
               target->ended && had_agent ? target->agent_cpu_ns / 1e9 : VALUE_UNKNOWN);
    add_number(outline, "Agent Memory", "agent_peak_rss_bytes", VALUE_BYTES,
               target->ended && had_agent ? target->agent_peak_rss_bytes : VALUE_UNKNOWN);
    add_number(outline, NULL, "clock_offset_s", VALUE_SECONDS,
               target->n_clock_offset_ns ? target->clock_offset_ns[0] / -1e9 : VALUE_UNKNOWN);
    add_number(outline, target->offload ? "Clock Error" : NULL, "clock_error_s", VALUE_SECONDS,
               target->n_clock_offset_ns ? target->clock_error_ns / 1e9 : VALUE_UNKNOWN);
}

void platform_describe(struct outline *outline, const struct query *query)
{
    const struct profile *profile = query->profile;
    const Pb__Target *first = profile_target(profile, 0)->facts;
    g_autoptr(GDateTime) start =
        g_date_time_new_from_unix_local(profile->start_wall_ns / 1000000000);
    outline_heading(outline, 0, "Collection and Platform Info", NULL);
    outline_note(outline, query_explain_scope(query, SCOPE_RUN));
    outline_fact(outline, 1, first->n_argv ? "Application Command Line" : NULL, "command",
                 value_text(command_line(first)));
    outline_fact(outline, 1, "Collection Start Time", "start_time",
                 value_text(g_date_time_format_iso8601(start)));
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *target = profile_target(profile, i)->facts;
        g_autofree char *heading = g_strdup_printf("Target %s", target->name);
        // Text describes a machine once, however many ranks ran on it.
        outline_set_brief(outline, profile_target(profile, i)->machine != i);
        outline_heading(outline, 1, heading, "targets");
        describe_machine(outline, target);
        describe_sampling(outline, target);
    }
    outline_set_brief(outline, false);
}

// For a run that launched nothing.
static char *name_processes(const struct profile *profile)
{
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    const char *first = NULL;
    for (size_t i = 0; i < profile->processes->len; i++) {
        const char *name = profile_process(profile, i)->name;
        if (*name && *name != '[' && !profile_process(profile, i)->is_bystander &&
            g_hash_table_add(names, (char *)name))
            first = first ?: name;
    }
    unsigned count = g_hash_table_size(names);
    return count == 1 ? g_strdup(first) : g_strdup_printf("%u programs", count);
}

char *platform_title(const struct profile *profile)
{
    const Pb__Target *first = profile_target(profile, 0)->facts;
    g_autofree char *line = first->n_argv ? command_line(first) : name_processes(profile);
    g_autofree char *printable = text_printable(line),
                    *shown = text_shorten(printable, TITLE_WIDTH);
    unsigned others = 0;
    for (size_t i = 1; i < profile->targets->len; i++)
        others += profile_target(profile, i)->machine == i;
    g_autofree char *more = others ? g_strdup_printf(" and %u more", others) : g_strdup("");
    return g_strdup_printf("%s on %s%s: %s", shown,
                           *first->hostname ? first->hostname : first->name, more, first->analysis);
}
