#include "host/analysis/analysis.h"

#include <string.h>

#include "host/analysis/events.h"
#include "host/analysis/foreign.h"
#include "host/analysis/hardware.h"
#include "host/analysis/offload.h"
#include "host/analysis/quality.h"
#include "host/analysis/recorder.h"
#include "host/analysis/runtimes.h"
#include "host/base/choice.h"

enum {
    NUMBERED_FILES = 32,
    OVERVIEW_POLL_MS = 500,
};

extern const struct analysis analysis_hotspots, analysis_threading, analysis_memory, analysis_hpc,
    analysis_uarch, analysis_memory_access, analysis_gpu, analysis_latency, analysis_snapshot,
    analysis_overview, analysis_io;

const struct analysis *const analyses[] = {
    &analysis_hotspots,      &analysis_threading, &analysis_latency,
    &analysis_memory,        &analysis_hpc,       &analysis_uarch,
    &analysis_memory_access, &analysis_gpu,       &analysis_snapshot,
    &analysis_overview,      &analysis_io,        NULL};

const struct analysis *analysis_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(analyses)] = {0};
    for (size_t i = 0; analyses[i]; i++) {
        if (g_strv_contains(analyses[i]->older_names, name))
            return analyses[i];
        names[i] = analyses[i]->name;
    }
    int index = choice_find("analysis", name, names, error);
    return index < 0 ? NULL : analyses[index];
}

static bool set_knob(const struct knob *knob, const char *value, Pb__Start *start, GError **error)
{
    return knob->set(start, value) ||
           error_usage(error, "the knob %s takes %s, not '%s'.", knob->name, knob->values, value);
}

// The first that is about it, or NULL.
static const struct analysis *analysis_of(const char *source)
{
    const struct analysis *const *analysis = analyses;
    while (*analysis && !g_str_equal((*analysis)->source, source))
        analysis++;
    return *analysis;
}

// `text` is a path and its prefixes. Those are one block with the path, for g_strfreev.
static void poll_file(Pb__Start *start, const char *text, uint32_t period_ms)
{
    Pb__PolledFile file = PB__POLLED_FILE__INIT;
    char **parts = g_strsplit(text, "|", -1);
    file.path = *parts;
    file.prefixes = parts + 1;
    file.n_prefixes = g_strv_length(file.prefixes);
    // An idle machine is woken for all at once.
    file.period_ms = start->sources & AGENT_OVERVIEW ? MAX(period_ms, OVERVIEW_POLL_MS) : period_ms;
    start->polled = g_renew(Pb__PolledFile *, start->polled, start->n_polled + 1);
    start->polled[start->n_polled++] = g_memdup2(&file, sizeof file);
}

// The texts are static.
static void add_machine_event(Pb__Start *start, size_t index, const struct machine_event_row *row)
{
    Pb__Tracepoint point = PB__TRACEPOINT__INIT;
    start->machine_events = g_renew(Pb__Tracepoint *, start->machine_events, MACHINE_EVENTS);
    while (start->n_machine_events <= index)
        start->machine_events[start->n_machine_events++] = g_memdup2(&point, sizeof point);
    point.name = (char *)row->name;
    point.use = row->use;
    point.filter = (char *)row->filter;
    point.fields = (char **)row->fields;
    while (point.n_fields < G_N_ELEMENTS(row->fields) && row->fields[point.n_fields])
        point.n_fields++;
    *start->machine_events[index] = point;
}

// `events` replaces its own, unless that is NULL.
static void add_source(const struct source *source, const char *events, Pb__Start *start,
                       Pb__Header *header)
{
    for (size_t i = 0; i < header->n_sources; i++)
        if (header->sources[i] == source->name)
            return;
    header->sources = g_renew(char *, header->sources, header->n_sources + 1);
    header->sources[header->n_sources++] = (char *)source->name;
    start->sources |= source->agent_sources | (source->needs_cpu ? AGENT_CPU : 0);
    events_add(start, events ?: source->events ?: "");
    for (const char *const *path = source->files; path && *path; path++)
        for (unsigned i = 0; i < (strstr(*path, "%u") ? NUMBERED_FILES : 1); i++) {
            g_autoptr(GString) numbered = g_string_new(*path);
            g_autofree char *number = g_strdup_printf("%u", i);
            g_string_replace(numbered, "%u", number, 1);
            poll_file(start, numbered->str, source->poll_ms);
        }
    header->polled = start->polled;
    header->n_polled = start->n_polled;
    for (size_t i = 0; source->machine_events && i < MACHINE_EVENTS; i++)
        if (source->machine_events[i].name)
            add_machine_event(start, i, &source->machine_events[i]);
    for (const char *const *name = source->needs; name && *name; name++)
        add_source(source_named(*name), NULL, start, header);
}

static bool add_further_sources(char *const *lists, Pb__Start *start, Pb__Header *header,
                                GError **error)
{
    g_autofree char *list = g_strjoinv(",", (char **)lists);
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    for (char **name = names; *name; name++) {
        const struct source *source = *g_strstrip(*name) ? source_find(*name, error) : NULL;
        if (source)
            add_source(source, NULL, start, header);
        else if (**name)
            return false;
    }
    return true;
}

const char *analysis_fallback(const struct analysis *analysis, const struct knob *knob)
{
    return knob == &knob_sampling_interval && analysis->interval_ms ? analysis->interval_ms
                                                                    : knob->fallback;
}

bool analysis_takes_knob(const struct analysis *analysis, const char *name)
{
    for (const struct knob *const *knob = analysis->knobs; *knob; knob++)
        if (g_ascii_strcasecmp((*knob)->name, name) == 0)
            return true;
    return false;
}

// Sets each to its default.
static void add_knobs(const struct analysis *analysis, GPtrArray *knobs, Pb__Start *start)
{
    for (size_t i = 0; analysis && analysis->knobs[i]; i++)
        if (!g_ptr_array_find(knobs, analysis->knobs[i], NULL)) {
            g_ptr_array_add(knobs, (void *)analysis->knobs[i]);
            analysis->knobs[i]->set(start, analysis_fallback(analysis, analysis->knobs[i]));
        }
}

// Those of the analysis and of all the header's sources, at their defaults.
static GPtrArray *start_knobs(const struct analysis *analysis, Pb__Start *start,
                              const Pb__Header *header)
{
    GPtrArray *knobs = g_ptr_array_new();
    for (size_t i = 0; i < header->n_sources; i++)
        add_knobs(i ? analysis_of(header->sources[i]) : analysis, knobs, start);
    return knobs;
}

GPtrArray *analysis_knobs(const struct analysis *analysis)
{
    Pb__Start start = PB__START__INIT;
    Pb__Header header = PB__HEADER__INIT;
    add_source(source_named(analysis->source), analysis->events, &start, &header);
    GPtrArray *knobs = start_knobs(analysis, &start, &header);
    analysis_release(&start, &header);
    if (!g_ptr_array_find(knobs, &knob_analyze_openmp, NULL))
        g_ptr_array_add(knobs, (void *)&knob_analyze_openmp);
    return knobs;
}

static bool apply_setting(const struct analysis *analysis, const GPtrArray *knobs,
                          const char *setting, Pb__Start *start, Pb__Header *header,
                          const struct notifier *notifier, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(setting, "=", 2);
    if (g_strv_length(parts) < 2)
        return error_usage(error, "-knob takes NAME=VALUE, not '%s'. See: sonde help collect %s",
                           setting, analysis->name);
    g_autofree const char **names = g_new0(const char *, knobs->len + 1);
    for (size_t i = 0; i < knobs->len; i++)
        names[i] = ((const struct knob *)knobs->pdata[i])->name;
    int index = choice_find("knob", g_strstrip(parts[0]), names, NULL);
    if (index >= 0)
        return set_knob(knobs->pdata[index], g_strstrip(parts[1]), start, error);
    if (g_str_equal(parts[0], knob_analyze_openmp.name)) {
        bool is_set = set_knob(&knob_analyze_openmp, g_strstrip(parts[1]), start, error);
        if (start->sources & AGENT_OPENMP)
            add_source(source_named("parallel"), NULL, start, header);
        return is_set;
    }
    const struct foreign *foreign = foreign_knob(parts[0]);
    if (foreign && !foreign_is_harmless(foreign, g_strstrip(parts[1])))
        return error_usage(
            error, "VTune's knob %s would change the answer, and sonde does not have it. %s",
            foreign->name, foreign->remedy);
    if (foreign) {
        notifier_say(notifier, NOTICE_WARNING, "ignoring VTune's knob %s%s", foreign->name,
                     foreign_remark(foreign));
        return true;
    }
    return choice_find("knob", parts[0], names, error) >= 0;
}

bool analysis_configure(const struct analysis *analysis, struct analysis_choices choices,
                        Pb__Start *start, Pb__Header *header, const struct notifier *notifier,
                        GError **error)
{
    start->sources |= analysis->subject == OF_MACHINE ? AGENT_OVERVIEW : 0;
    add_source(source_named(analysis->source), analysis->events, start, header);
    if (!add_further_sources(choices.further_sources, start, header, error))
        return false;
    g_autoptr(GPtrArray) knobs = start_knobs(analysis, start, header);
    for (char *const *setting = choices.settings; *setting; setting++)
        if (!apply_setting(analysis, knobs, *setting, start, header, notifier, error))
            return false;
    if (start->n_counters || start->hardware || start->sources & AGENT_OPENCL)
        add_source(source_named("frequency"), NULL, start, header);
    const char *demanding = start->sources & AGENT_BYSTANDERS ? "latency"
                            : start->sources & AGENT_IO       ? "io"
                                                              : NULL;
    if (demanding && start->sampler == PB__START__SAMPLER__PTRACE)
        return error_usage(error, "%s takes perf events. Leave out -knob sampler=ptrace.",
                           demanding);
    if (demanding || start->sources & AGENT_OVERVIEW)
        start->sampler = PB__START__SAMPLER__PERF;
    return !start->n_tracepoints || start->sampler != PB__START__SAMPLER__PTRACE ||
           error_usage(error, "tracepoints take perf events. Leave out -knob sampler=ptrace.");
}

void analysis_release(Pb__Start *start, Pb__Header *header)
{
    events_release(start);
    for (size_t i = 0; i < start->n_tracepoints; i++)
        g_free(start->tracepoints[i]);
    for (size_t i = 0; i < start->n_polled; i++) {
        g_strfreev(start->polled[i]->prefixes - 1);
        g_free(start->polled[i]);
    }
    for (size_t i = 0; i < start->n_machine_events; i++)
        g_free(start->machine_events[i]);
    g_free(start->machine_events);
    g_free(start->tracepoints);
    g_free(start->polled);
    g_free(header->sources);
}

GPtrArray *analysis_findings(const struct query *query)
{
    GPtrArray *findings = findings_new();
    const Pb__Target *facts = profile_target(query->profile, 0)->facts;
    quality_find_faults(query->profile, findings);
    if (!recorder_find(query, findings))
        return findings;
    for (size_t i = 0; i < MAX(facts->n_sources, 1); i++) {
        const struct analysis *analysis =
            i ? analysis_of(facts->sources[i]) : analysis_find(facts->analysis, NULL);
        // These two say for themselves what the waits come to.
        bool is_covered = i && analysis == &analysis_threading &&
                          (facts->latency || g_str_equal(facts->analysis, analysis_snapshot.name));
        if (analysis && analysis->find && !is_covered)
            analysis->find(query, findings);
    }
    hardware_find(query, findings);
    runtimes_find(query, findings);
    offload_find(query, findings);
    quality_find(query, findings);
    return findings;
}
