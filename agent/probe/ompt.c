// OpenMP under LLVM's and Intel's runtimes, through OMPT. The numbers are those of omp-tools.h.
#include "agent/probe/link.h"
#include "agent/probe/lookup.h"
#include "agent/probe/next.h"
#include "agent/probe/region.h"

enum {
    PARALLEL_BEGIN = 3,
    PARALLEL_END = 4,
    TASK_CREATE = 5,
    IMPLICIT_TASK = 7,
    SYNC_REGION_WAIT = 16,
    SCOPE_BEGIN = 1,
    TASKWAIT = 5,
    TASKGROUP = 6,
    REDUCTION = 7,
    EXPLICIT_TASK = 4,
    // In a region's own word, and in an implicit task's, which is otherwise when its work began.
    TIMED = 1,
    WAITING = 1,
};

static void begin(uint64_t *task, const void *frame, uint64_t *region, unsigned threads, int flags,
                  uintptr_t return_addr)
{
    (void)task, (void)frame, (void)threads, (void)flags;
    *region = region_begin(return_addr - 1, &(uintptr_t){0}) ? TIMED : 0;
}

static void end(uint64_t *region)
{
    if (*region == TIMED)
        region_end();
}

static void stop_working(uint64_t *task)
{
    if (*task <= WAITING)
        return;
    uint64_t now_ns = system_now_ns();
    region_add_work(now_ns - *task, now_ns);
    *task = WAITING;
}

// A worker learns of a region's end only when the next begins, so its work ends at the last
// barrier. A team of one has none.
static void run(int endpoint, uint64_t *region, uint64_t *task, unsigned threads, unsigned index)
{
    (void)threads;
    if (endpoint == SCOPE_BEGIN && (*task = region && *region == TIMED ? system_now_ns() : 0))
        region_add_thread(*task);
    else if (endpoint != SCOPE_BEGIN && !index)
        stop_working(task);
}

static void synchronize(int kind, int endpoint, uint64_t *region, uint64_t *task)
{
    if (!task || kind == TASKWAIT || kind == TASKGROUP || kind == REDUCTION)
        return;
    if (endpoint == SCOPE_BEGIN)
        stop_working(task);
    else if (region && *task == WAITING) // the last barrier's end has no region
        *task = system_now_ns();
}

static void create_task(uint64_t *parent, const void *frame, uint64_t *task, int flags)
{
    (void)parent, (void)frame, (void)task;
    if (flags & EXPLICIT_TASK)
        region_note_tasks();
}

static int initialize(void *(*lookup)(const char *name))
{
    int (*set)(int event, void *callback) = lookup("ompt_set_callback");
    set(PARALLEL_BEGIN, begin);
    set(PARALLEL_END, end);
    set(TASK_CREATE, create_task);
    set(IMPLICIT_TASK, run);
    set(SYNC_REGION_WAIT, synchronize);
    return true;
}

static void finalize(void)
{
}

// The runtime takes one tool, so the probe gives way to any that the application brings.
EXPORT void *ompt_start_tool(unsigned version, const char *runtime);
void *ompt_start_tool(unsigned version, const char *runtime)
{
    static struct {
        void *initialize, *finalize;
        uint64_t data;
    } tool = {initialize, finalize, 0};
    next_find();
    __typeof__(ompt_start_tool) *start_other = lookup_next("ompt_start_tool").function;
    void *other = start_other ? start_other(version, runtime) : NULL;
    if (other || *(system_variable("OMP_TOOL_LIBRARIES=") ?: ""))
        return other;
    const struct link *link = link_get();
    return link && link->shared->mode & PROBE_OPENMP ? &tool : NULL;
}
