#include "agent/sources/perf/copy_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "proto/clock.h"

// Other processes' descriptors are not searched, so whole CPUs' events wait until one that has
// opened a device will have mapped it.
#define SETUP_NS (2 * NS_PER_S)
// The news of an opening comes before its descriptor is there to see.
#define OPENING_NS (100 * NS_PER_MS)

enum {
    MAX_PROMPT_FDS = 1024, // later ones wait for the main loop
};

static volatile bool is_copying[MAX_PROMPT_FDS];

void perf_note_event(int fd, bool copies_stacks)
{
    if (fd < MAX_PROMPT_FDS)
        is_copying[fd] = copies_stacks;
}

// The driver's next thread can be sampled within a millisecond, and the main loop may be busy.
// NOLINTBEGIN(bugprone-signal-handler): on Linux, ioctl is a plain system call
static void stop_copying(int signal)
{
    (void)signal;
    int cause = errno;
    for (int fd = 0; fd < MAX_PROMPT_FDS; fd++)
        if (is_copying[fd])
            ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
    errno = cause;
}
// NOLINTEND(bugprone-signal-handler)

static enum device_use worst_use(const struct buffer *pids, bool counts_open)
{
    enum device_use worst = DEVICES_UNUSED;
    for (size_t i = 0; i < BUFFER_COUNT(pids, uint32_t); i++) {
        enum device_use use = device_memory_use(BUFFER_ITEMS(pids, uint32_t)[i], counts_open);
        worst = MAX(worst, use);
    }
    return worst;
}

static enum device_use use_by_anyone(void)
{
    struct buffer pids = procfs_list(0);
    enum device_use use = worst_use(&pids, false);
    buffer_release(&pids);
    return use;
}

bool perf_may_meet_strangers(struct perf_context *context)
{
    if (!context->knows_strangers)
        context->spares_strangers |= use_by_anyone() != DEVICES_UNUSED;
    context->knows_strangers = true;
    return !context->spares_strangers && context->device_use == DEVICES_UNUSED;
}

void copy_guard_begin(struct perf_sampler *sampler, const struct buffer *pids)
{
    struct perf_context *context = &sampler->context;
    const Pb__Start *start = context->start;
    if (!start->stacks)
        return;
    if ((sampler->devices_fd = device_memory_watch()) >= 0) {
        signal(SIGIO, stop_copying);
        fcntl(sampler->devices_fd, F_SETOWN, getpid());
        fcntl(sampler->devices_fd, F_SETFL, O_ASYNC | O_NONBLOCK);
    }
    context->device_use = worst_use(pids, true);
}

void copy_guard_listen(struct perf_sampler *sampler)
{
    char news[256];
    while (sampler->devices_fd >= 0 && read(sampler->devices_fd, news, sizeof news) > 0) {
        if (!sampler->has_opened_device)
            perf_switch_sources(sampler, false, true);
        sampler->has_opened_device = true;
    }
}

static void add_process(void *pids, struct thread *thread)
{
    if (thread->role <= ROLE_CHOSEN)
        buffer_append(pids, &thread->id.pid, sizeof thread->id.pid);
}

static enum device_use use_by_subjects(struct perf_context *context)
{
    struct buffer pids = {0};
    tasks_each_process(context->tasks, add_process, &pids);
    enum device_use use = worst_use(&pids, true);
    buffer_release(&pids);
    return use;
}

static void reopen_thread(void *context, struct thread *thread)
{
    struct perf_sampler *sampler = context;
    memset(thread->clock.claims, 0, sizeof thread->clock.claims);
    thread->has_switch_stacks = false;
    if (sampler->context.subject != PERF_ALL_TASKS ||
        (sampler->context.spares_bystanders && thread->role == ROLE_CHOSEN))
        perf_open_sources(sampler, thread->id.tid, true);
}

// The other sources stay on, so nothing that a thread does meanwhile goes unseen.
static void reopen(struct perf_sampler *sampler, enum device_use use)
{
    sampler->is_use_new |= use != sampler->context.device_use;
    sampler->context.device_use = use;
    EACH_SOURCE (source, sampler) {
        if (!(source->is_reopening =
                  source->stack_bytes && (sampler->is_use_new || !source->kind->has_totals)))
            continue;
        // A child of the agent may hold them open.
        for (size_t i = 0; i < perf_source_count(source); i++)
            perf_event_switch(perf_source_event(source, i), false);
        if (source->kind->before_reopening)
            source->kind->before_reopening(source);
        perf_source_close_events(source);
        if (!source->kind->has_totals)
            source->events.size = 0;
        source->attr.enable_on_exec = 0;
        perf_source_limit_copies(source);
    }
    if (sampler->context.subject == PERF_ALL_TASKS)
        perf_open_sources(sampler, -1, true);
    tasks_each(sampler->context.tasks, reopen_thread, sampler);
}

void copy_guard_admit(struct perf_sampler *sampler, const struct buffer *pids)
{
    enum device_use use = worst_use(pids, true);
    if (use > sampler->context.device_use)
        reopen(sampler, use);
}

// Returns whether whole CPUs' events must be opened anew.
static bool review_strangers(struct perf_context *context, bool was_opened, bool has_settled)
{
    bool spared = context->spares_strangers, sees_all = context->subject == PERF_ALL_TASKS;
    if (was_opened || (sees_all && has_settled))
        context->spares_strangers = was_opened || use_by_anyone() != DEVICES_UNUSED;
    return sees_all && context->spares_strangers != spared;
}

void copy_guard_review(struct perf_sampler *sampler)
{
    struct perf_context *context = &sampler->context;
    enum device_use use = context->device_use;
    bool was_opened = sampler->has_opened_device, sees_all = context->subject == PERF_ALL_TASKS;
    bool follows_tasks = !sees_all || context->spares_bystanders;
    // A task has no events if it inherits none, or began while they were being opened anew.
    bool has_uncovered =
        follows_tasks && context->has_new_tasks && (use == DEVICES_USED || sampler->is_use_new);
    sampler->has_opened_device = context->has_new_tasks = false;
    uint64_t now_ns = system_now_ns();
    if (was_opened)
        sampler->settled_ns = now_ns + (sees_all ? SETUP_NS : OPENING_NS);
    bool has_settled = sampler->settled_ns && now_ns > sampler->settled_ns;
    if (has_settled)
        sampler->settled_ns = 0;
    sampler->is_use_new = review_strangers(context, was_opened, has_settled);
    if (was_opened || has_settled || has_uncovered)
        use = follows_tasks ? use_by_subjects(context) ?: sampler->settled_ns != 0 : DEVICES_UNUSED;
    bool reopens = has_uncovered || sampler->is_use_new || use != context->device_use;
    if (reopens)
        reopen(sampler, use);
    if (reopens || was_opened)
        perf_switch_sources(sampler, true, true);
}
