#include "agent/sources/perf/copy_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "proto/clock.h"

// Other processes' descriptors are not searched, so while a device stays open, whole CPUs' events
// wait until it will have been mapped.
#define SETUP_NS (2 * NS_PER_S)
// The news of an opening comes before its descriptor is there to see.
#define OPENING_NS (100 * NS_PER_MS)

enum {
    MAX_PROMPT_FDS = 1024, // later ones wait for the main loop
};

static volatile bool is_copying[MAX_PROMPT_FDS];
static volatile sig_atomic_t was_stopped; // the signal can come after its news has been read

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
    was_stopped = true;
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
    if ((sampler->devices.fd = inotify_init1(IN_CLOEXEC)) >= 0) {
        device_memory_watch(&sampler->devices);
        signal(SIGIO, stop_copying);
        fcntl(sampler->devices.fd, F_SETOWN, getpid());
        fcntl(sampler->devices.fd, F_SETFL, O_ASYNC | O_NONBLOCK);
    }
    context->device_use = worst_use(pids, true);
}

// Returns whether a device was opened or closed. A new one may have been opened before it was
// watched.
static bool take_news(struct perf_sampler *sampler, uint32_t mask)
{
    if (mask & IN_IGNORED || (mask & DEVICE_APPEARS && !device_memory_watch(&sampler->devices)))
        return false;
    if (!(mask & IN_CLOSE))
        sampler->open_devices++;
    else if (sampler->open_devices)
        sampler->open_devices--;
    return true;
}

void copy_guard_listen(struct perf_sampler *sampler)
{
    bool has_news = was_stopped;
    was_stopped = false;
    union {
        struct inotify_event first;
        char bytes[sizeof(struct inotify_event) + NAME_MAX + 1];
    } all;
    for (ssize_t size;
         sampler->devices.fd >= 0 && (size = read(sampler->devices.fd, &all, sizeof all)) > 0;
         has_news = true)
        for (const struct inotify_event *news = &all.first; (const char *)news < all.bytes + size;
             news = (const void *)(news->name + news->len))
            sampler->has_opened_device |= take_news(sampler, news->mask);
    if (has_news && !sampler->is_halted)
        perf_switch_sources(sampler, false, true);
    sampler->is_halted |= has_news;
}

static void add_process(void *pids, struct thread *thread)
{
    if (thread->role <= ROLE_CHOSEN)
        buffer_append(pids, &thread->id.pid, sizeof thread->id.pid);
}

static enum device_use use_by_subjects(struct perf_sampler *sampler)
{
    struct buffer pids = {0};
    perf_recall_tasks(sampler);
    tasks_each_process(sampler->context.tasks, add_process, &pids);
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
        (perf_spares_bystanders(&sampler->context) && thread->role == ROLE_CHOSEN))
        perf_open_sources(sampler, thread->id.tid, true);
}

// The other sources stay on, so nothing that a thread does meanwhile goes unseen.
static void reopen(struct perf_sampler *sampler, enum device_use use, bool renews_totals)
{
    renews_totals |= use != sampler->context.device_use;
    sampler->context.device_use = use;
    EACH_SOURCE (source, sampler) {
        if (!(source->is_reopening =
                  source->stack_bytes && (renews_totals || !source->kind->has_totals)))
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
    perf_recall_tasks(sampler);
    tasks_each(sampler->context.tasks, reopen_thread, sampler);
    sampler->reopened_ns = system_now_ns();
}

void copy_guard_admit(struct perf_sampler *sampler, const struct buffer *pids)
{
    enum device_use use = worst_use(pids, true);
    if (use > sampler->context.device_use)
        reopen(sampler, use, true);
}

// Returns whether whole CPUs' events must be opened anew.
static bool review_strangers(struct perf_sampler *sampler, uint64_t now_ns)
{
    struct perf_context *context = &sampler->context;
    bool spared = context->spares_strangers;
    context->spares_strangers |= sampler->has_opened_device;
    if (context->subject != PERF_ALL_TASKS && !source_is_on(context->start, AGENT_CRASHES))
        return false;
    if (sampler->has_opened_device)
        sampler->strangers_due_ns = now_ns + (sampler->open_devices ? SETUP_NS : 0);
    if (sampler->strangers_due_ns && now_ns >= sampler->strangers_due_ns) {
        sampler->strangers_due_ns = sampler->open_devices = 0;
        context->spares_strangers = use_by_anyone() != DEVICES_UNUSED;
    }
    return context->spares_strangers != spared;
}

static enum device_use review_subjects(struct perf_sampler *sampler, uint64_t now_ns,
                                       bool has_uncovered)
{
    if (sampler->has_opened_device)
        sampler->subjects_due_ns = now_ns + OPENING_NS;
    bool is_due = sampler->subjects_due_ns && now_ns >= sampler->subjects_due_ns;
    if (is_due)
        sampler->subjects_due_ns = 0;
    if (!sampler->has_opened_device && !is_due && !has_uncovered)
        return sampler->context.device_use;
    return use_by_subjects(sampler) ?: sampler->subjects_due_ns != 0;
}

void copy_guard_review(struct perf_sampler *sampler)
{
    struct perf_context *context = &sampler->context;
    uint64_t now_ns = system_now_ns(), born_ns = context->born_ns;
    bool follows_tasks = context->subject != PERF_ALL_TASKS || perf_spares_bystanders(context);
    // A task has no events if it inherits none, or began while they were being opened anew.
    bool has_slipped = follows_tasks && born_ns && born_ns < sampler->reopened_ns;
    bool has_uncovered =
        has_slipped || (follows_tasks && born_ns && context->device_use == DEVICES_USED);
    bool has_changed = review_strangers(sampler, now_ns);
    enum device_use use = follows_tasks ? review_subjects(sampler, now_ns, has_uncovered)
                          : sampler->has_opened_device ? DEVICES_UNUSED
                                                       : context->device_use;
    bool reopens = has_uncovered || has_changed || use != context->device_use;
    bool switches = reopens || sampler->is_halted;
    sampler->has_opened_device = sampler->is_halted = false;
    context->born_ns = 0;
    if (reopens)
        reopen(sampler, use, has_changed || has_slipped);
    if (switches)
        perf_switch_sources(sampler, true, true);
    if (switches && was_stopped)
        stop_copying(SIGIO);
}
