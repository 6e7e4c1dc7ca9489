#include "agent/sources/sampler.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/sources/source.h"

void sampler_init(struct sampler *sampler, const struct sampler_kind *kind, char *name)
{
    *sampler = (struct sampler){.kind = kind, .started = PB__STARTED__INIT};
    sampler->started.sampler = name;
    sampler->started.notes = sampler->notes;
}

void sampler_note(struct sampler *sampler, const char *format, ...)
{
    char text[sizeof(struct problem)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (sampler->started.n_notes < SAMPLER_MAX_NOTES)
        sampler->notes[sampler->started.n_notes++] = must_strdup(text);
}

bool sampler_wants_cpu(const Pb__Start *start, uint32_t cpu)
{
    for (size_t i = 0; i < start->n_cpus; i++)
        if (start->cpus[i] == cpu)
            return true;
    return !start->n_cpus;
}

static bool check_cpus(const Pb__Start *start, struct problem *problem)
{
    struct buffer cpus = system_list_cpus(SYSTEM_PRESENT_CPUS);
    uint32_t last = BUFFER_ITEMS(&cpus, int)[BUFFER_COUNT(&cpus, int) - 1];
    buffer_release(&cpus);
    for (size_t i = 0; i < start->n_cpus; i++)
        if (start->cpus[i] > last)
            return problem_set(problem, "it has no CPU %u. Give -cpu-mask numbers from 0 to %u.",
                               start->cpus[i], last);
    return true;
}

static void do_nothing(struct sampler *sampler)
{
    (void)sampler;
}

static void watch_nothing(const struct sampler *sampler, struct poll_set *set)
{
    (void)sampler, (void)set;
}

static int drain_nothing(struct sampler *sampler)
{
    (void)sampler;
    return OVERVIEW_MS;
}

static void switch_nothing(struct sampler *sampler, bool on)
{
    (void)sampler, (void)on;
}

// The polled sources then run alone.
static struct sampler *do_without(const struct sampler_setup *setup, const struct problem *problem)
{
    static const struct sampler_kind kind = {do_nothing, watch_nothing, drain_nothing,
                                             switch_nothing, do_nothing};
    struct sampler *sampler = must_alloc(sizeof *sampler);
    sampler_init(sampler, &kind, SAMPLER_NONE);
    sampler_note(sampler, "Only /proc and /sys were read, because %s", problem->text);
    scope_see_everything(setup->scope);
    return sampler;
}

struct sampler *sampler_new(const struct sampler_setup *setup, struct problem *problem)
{
    const Pb__Start *start = setup->start;
    if (!check_cpus(start, problem))
        return NULL;
    if (start->sampler == PB__START__SAMPLER__PTRACE && !start->n_tracepoints)
        return ptrace_sampler_new(setup, problem);
    struct sampler *sampler = perf_sampler_new(setup, problem);
    if (!sampler && source_is_on(start, AGENT_OVERVIEW) && !start->n_tracepoints &&
        !(start->sources & (AGENT_IO | AGENT_WAITS | AGENT_PRELOADS)))
        return do_without(setup, problem);
    if (sampler || start->sampler == PB__START__SAMPLER__PERF || start->n_tracepoints)
        return sampler;
    // Perf's remedy is the better one, so it stays the problem if this fails too.
    if ((sampler = ptrace_sampler_new(setup, &(struct problem){""})))
        sampler_note(sampler, "ptrace stood in for perf events, because %s", problem->text);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    sampler->kind->release(sampler);
    while (sampler->started.n_notes)
        free(sampler->notes[--sampler->started.n_notes]);
    free(sampler);
}
