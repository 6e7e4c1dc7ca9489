#include "agent/sources/perf/subjects.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/os/procfs.h"
#include "agent/sources/perf/pmu.h"
#include "agent/sources/source.h"

enum {
    ATTACH_ROUNDS = 4
};

void perf_close_sources(struct perf_sampler *sampler)
{
    EACH_SOURCE (source, sampler) {
        perf_source_close_events(source);
        if (source->kind->release)
            source->kind->release(source);
        buffer_release(&source->events);
        free(source);
    }
    sampler->source_count = 0;
    sampler->context.clock = sampler->context.switches = NULL;
}

void perf_prepare_sources(struct perf_sampler *sampler, enum perf_subject subject)
{
    perf_close_sources(sampler);
    sampler->context.subject = subject;
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        const struct perf_source_kind *kind = source_table[i].perf;
        if (!kind || !kind->is_wanted(&sampler->context))
            continue;
        struct perf_source *source = must_alloc(kind->size);
        *source = (struct perf_source){kind, &sampler->context, .index = sampler->source_count};
        sampler->sources[sampler->source_count++] = source;
        source->kind->prepare(source);
        if (perf_spares_bystanders(&sampler->context) && kind->spares_bystanders)
            perf_source_inherit(&sampler->context, &source->attr, true);
        source->stack_bytes = source->attr.sample_stack_user;
        perf_source_limit_copies(source);
    }
}

bool perf_open_sources(struct perf_sampler *sampler, int tid, bool only_reopening)
{
    // An isolated CPU is left alone until something profiled may run there.
    cpu_set_t allowed;
    if (tid > 0 && sched_getaffinity(tid, sizeof allowed, &allowed) == 0)
        PERF_EACH_CPU (cpu, &sampler->context)
            sampler->context.cpus[*cpu].is_spared &= !CPU_ISSET(*cpu, &allowed);
    EACH_SOURCE (source, sampler)
        if ((!only_reopening || source->is_reopening) &&
            (!perf_spares_bystanders(&sampler->context) ||
             source->kind->spares_bystanders == (tid > 0)) &&
            !(source->kind->open ? source->kind->open(source, tid)
                                 : perf_source_add_each(source, tid, false)))
            return false;
    return true;
}

void perf_switch_sources(struct perf_sampler *sampler, bool on, bool only_copying)
{
    for (unsigned i = 0; i < sampler->source_count; i++) {
        struct perf_source *source = sampler->sources[on ? sampler->source_count - 1 - i : i];
        bool ignores_pauses = source->kind->ignores_pauses;
        if (only_copying ? !source->stack_bytes || !(ignores_pauses || sampler->context.on)
                         : ignores_pauses && !source->kind->set_on)
            continue;
        if (source->kind->set_on && !(only_copying && ignores_pauses))
            source->kind->set_on(source, on);
        else
            for (size_t j = 0; j < perf_source_count(source); j++)
                perf_event_switch(perf_source_event(source, j), on);
    }
}

// Returns how many threads were new, or -1 with errno.
static int attach_new_threads(struct perf_sampler *sampler, uint32_t pid, struct buffer *attached)
{
    struct buffer tids = procfs_list(pid);
    int count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&tids, uint32_t) && count >= 0; i++) {
        uint32_t tid = BUFFER_ITEMS(&tids, uint32_t)[i];
        size_t known = 0;
        while (known < BUFFER_COUNT(attached, uint32_t) &&
               BUFFER_ITEMS(attached, uint32_t)[known] != tid)
            known++;
        if (known < BUFFER_COUNT(attached, uint32_t))
            continue;
        buffer_append(attached, &tid, sizeof tid);
        tasks_discover_new(sampler->context.tasks, (struct task_id){pid, tid});
        perf_assign_role(&sampler->context, tasks_find(sampler->context.tasks, tid),
                         system_now_ns());
        count++;
        if (perf_open_sources(sampler, tid, false))
            continue;
        count = errno == ESRCH ? count : -1;
        tasks_exit(sampler->context.tasks, system_now_ns(), (struct task_id){pid, tid});
    }
    buffer_release(&tids);
    return count;
}

// A thread that is not yet attached can start another, so the list is read until it holds no news.
bool perf_attach(struct perf_sampler *sampler, uint32_t pid, struct problem *problem)
{
    struct buffer attached = {0};
    int count = 1;
    for (int round = 0; round < ATTACH_ROUNDS && count > 0; round++)
        count = attach_new_threads(sampler, pid, &attached);
    int cause = errno;
    buffer_release(&attached);
    // For what it mapped while its threads were being attached.
    tasks_read_mappings(sampler->context.tasks, pid);
    if (count < 0 && cause == EACCES)
        return problem_set(problem,
                           "process %u is another user's, or privileged. Rerun with -sudo.", pid);
    return count >= 0 || perf_explain(cause, 2, problem);
}

static void discover_threads(struct perf_context *context, uint32_t pid)
{
    struct buffer tids = procfs_list(pid);
    for (size_t i = 0; i < BUFFER_COUNT(&tids, uint32_t); i++) {
        struct task_id id = {pid, BUFFER_ITEMS(&tids, uint32_t)[i]};
        perf_assign_role(context, tasks_discover(context->tasks, id), system_now_ns());
    }
    buffer_release(&tids);
}

void perf_recall_tasks(struct perf_sampler *sampler)
{
    struct buffer pids = sampler->context.has_lost_tasks ? procfs_list(0) : (struct buffer){0};
    for (size_t i = 0; i < BUFFER_COUNT(&pids, uint32_t); i++)
        if (scope_chose(sampler->context.scope, BUFFER_ITEMS(&pids, uint32_t)[i]))
            discover_threads(&sampler->context, BUFFER_ITEMS(&pids, uint32_t)[i]);
    buffer_release(&pids);
}

// Fails with errno.
static bool open_for_all_tasks(struct perf_sampler *sampler)
{
    system_read_field(SYSTEM_ONLINE_CPUS, "", sampler->online_cpus, sizeof sampler->online_cpus);
    perf_prepare_sources(sampler, PERF_ALL_TASKS);
    return perf_open_sources(sampler, -1, false);
}

// For more threads than there are descriptors for. The scope then picks their samples out.
static bool attach_by_cpus(struct perf_sampler *sampler, const struct buffer *pids)
{
    perf_close_sources(sampler);
    tasks_forget_all(sampler->context.tasks);
    PERF_EACH_CPU (cpu, &sampler->context)
        sampler->context.cpus[*cpu].is_spared = false;
    for (size_t i = 0; i < BUFFER_COUNT(pids, uint32_t); i++)
        discover_threads(&sampler->context, BUFFER_ITEMS(pids, uint32_t)[i]);
    return open_for_all_tasks(sampler);
}

static bool open_events(struct perf_sampler *sampler, const struct sampler_setup *setup,
                        struct problem *problem)
{
    const Pb__Start *start = setup->start;
    struct perf_context *context = &sampler->context;
    bool by_names = start->observes && start->n_process_names;
    bool needs_all = start->system_wide || by_names,
         has_all = source_is_on(start, AGENT_BYSTANDERS);
    context->spares_bystanders = has_all && !needs_all && !context->is_frugal;
    sampler->base.started.sees_bystanders = has_all;
    if ((has_all |= needs_all) && !(has_all = open_for_all_tasks(sampler))) {
        if (start->system_wide || (errno != EACCES && errno != EPERM))
            return perf_explain(errno, 0, problem);
        sampler->base.started.sees_bystanders = context->spares_bystanders = false;
        sampler->awaits_names = by_names;
    }
    if (has_all && !perf_spares_bystanders(context))
        return true;
    if (!has_all)
        perf_prepare_sources(sampler, setup->app_pid ? PERF_FROM_EXEC : PERF_RUNNING);
    if (setup->app_pid)
        return perf_open_sources(sampler, setup->app_pid, false) || perf_explain(errno, 2, problem);
    // Tried on the agent first, so that a kernel's refusal is not blamed on a process.
    if (!has_all && !perf_open_sources(sampler, 0, false))
        return perf_explain(errno, 2, problem);
    if (!has_all)
        perf_prepare_sources(sampler, PERF_RUNNING);
    for (size_t i = 0; i < BUFFER_COUNT(setup->pids, uint32_t); i++)
        if (!perf_attach(sampler, BUFFER_ITEMS(setup->pids, uint32_t)[i], problem) &&
            !sampler->awaits_names)
            return sampler->context.is_frugal && attach_by_cpus(sampler, setup->pids);
    return true;
}

// Only if that works on every CPU, whatever PMU each has, and their time can be measured.
static bool open_by_cycles(struct perf_sampler *sampler, const struct sampler_setup *setup,
                           struct problem *problem)
{
    struct perf_context *context = &sampler->context;
    if (!(context->cycles = perf_pmu_period(sampler->base.started.interval_ns, problem)))
        return false;
    if (context->sees_switches && context->sees_kernel && open_events(sampler, setup, problem)) {
        sampler->base.started.sampler = "perf-cycles";
        return true;
    }
    context->cycles = 0;
    return problem_set(problem,
                       "cycles cannot be sampled on every CPU and in the kernel too. Try -sudo.");
}

bool perf_open_best(struct perf_sampler *sampler, const struct sampler_setup *setup,
                    struct problem *problem)
{
    const Pb__Start *start = setup->start;
    uint64_t tick_ns = start->interval_ns ? sampler->context.tick_ns : 0;
    if ((start->hardware || tick_ns) && open_by_cycles(sampler, setup, problem))
        return true;
    if (start->hardware)
        sampler_note(&sampler->base, "The clock stood in for sampling-mode=hw, because %s",
                     problem->text);
    if (tick_ns) {
        sampler->base.started.tick_ns = tick_ns;
        sampler->base.started.interval_ns = MAX(sampler->base.started.interval_ns, tick_ns);
        recorder_set_interval(setup->recorder, sampler->base.started.interval_ns);
    }
    return open_events(sampler, setup, problem);
}
