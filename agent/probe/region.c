#include "agent/probe/region.h"

#include "agent/probe/callers.h"
#include "agent/probe/link.h"

enum {
    MAX_CPUS = 1024,
    ASKED_SLOTS = 1024,
    WORD_BITS = 8 * sizeof(long),
};

static struct {
    volatile uint32_t is_open, is_locked;
    struct link *link; // a child of fork has another
    bool has_tasks;
    uint32_t threads;
    uint64_t begin_ns, last_start_ns, last_arrival_ns;
    int64_t late_ns, work_ns; // summed over the threads
} region;

// The CPUs on which any thread of a team may run.
static struct {
    unsigned long mask[MAX_CPUS / WORD_BITS];
    uint32_t count;
    bool is_unknown;
    long asked_tids[ASKED_SLOTS];
} cpus;

bool region_begin(uintptr_t code_addr, const void *local)
{
    // Also in a pause, which it may outlast.
    struct link *link = link_get();
    link = link && link->shared->mode & PROBE_OPENMP ? link : NULL;
    if (link && region.link && region.link != link) {
        region.is_open = region.is_locked = false;
        __builtin_memset(&cpus, 0, sizeof cpus);
        callers_forget();
    }
    if (!link || !MACHINE_SWAP(&region.is_open, false, true))
        return false;
    struct callers callers = callers_identify(link, code_addr, (uintptr_t)local);
    link_send(link, &(struct message){TRACE_REGION_BEGIN,
                                      2,
                                      {code_addr, callers.key},
                                      .with_stack = callers.needs_stack});
    region.link = link;
    region.threads = region.late_ns = region.work_ns = region.has_tasks = 0;
    region.begin_ns = region.last_start_ns = region.last_arrival_ns = system_now_ns();
    return true;
}

static void lock(void)
{
    while (!MACHINE_SWAP(&region.is_locked, false, true))
        SYSTEM_CALL(sched_yield, 0);
}

static void unlock(void)
{
    machine_fence();
    region.is_locked = false;
}

// Once for each thread, which the runtime has bound by the time that it works.
static void add_own_cpus(void)
{
    long tid = system_thread_id(), *asked = &cpus.asked_tids[tid & (ASKED_SLOTS - 1)];
    if (tid && *asked == tid)
        return;
    unsigned long own[MAX_CPUS / WORD_BITS] = {0};
    bool is_known = SYSTEM_CALL(sched_getaffinity, 0, sizeof own, own) > 0;
    lock();
    *asked = tid;
    cpus.is_unknown |= !is_known;
    for (size_t i = 0; i < MAX_CPUS / WORD_BITS; i++) {
        for (unsigned long added = own[i] & ~cpus.mask[i]; added; added &= added - 1)
            cpus.count++;
        cpus.mask[i] |= own[i];
    }
    unlock();
}

void region_add_thread(uint64_t begin_ns)
{
    add_own_cpus();
    lock();
    region.threads++;
    region.late_ns += begin_ns - region.begin_ns;
    region.last_start_ns = begin_ns > region.last_start_ns ? begin_ns : region.last_start_ns;
    unlock();
}

void region_add_work(int64_t work_ns, uint64_t arrival_ns)
{
    lock();
    region.work_ns += work_ns;
    region.last_arrival_ns =
        arrival_ns > region.last_arrival_ns ? arrival_ns : region.last_arrival_ns;
    unlock();
}

void region_note_tasks(void)
{
    if (!region.has_tasks)
        region.has_tasks = true;
}

// Imbalance is the time from each thread's start to the last one's arrival in which it did not
// work.
void region_end(void)
{
    lock();
    int64_t idle_ns = region.threads * (region.last_arrival_ns - region.begin_ns) - region.late_ns -
                      region.work_ns;
    uint64_t length_ns = system_now_ns() - region.begin_ns;
    bool started_late = region_is_held_up(region.last_start_ns - region.begin_ns, length_ns, 0);
    unsigned flaws = (started_late ? REGION_HELD_UP : 0) |
                     (region.has_tasks ? REGION_HAS_TASKS : 0) |
                     (!cpus.is_unknown && region.threads > cpus.count ? REGION_LACKS_CPUS : 0);
    struct message message = {
        TRACE_REGION_END, 5,
        .values = {region.threads, region.work_ns, idle_ns > 0 ? idle_ns : 0, flaws, length_ns}};
    unlock();
    if (region.link == link_get())
        link_send(region.link, &message);
    machine_fence();
    region.is_open = false;
}
