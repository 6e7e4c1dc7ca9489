// OpenMP under GCC's libgomp, which has no interface for tools: the calls that the compiler makes.
#include "agent/probe/link.h"
#include "agent/probe/next.h"
#include "agent/probe/region.h"

typedef void outlined(void *data);

struct team {
    void *reductions; // libgomp reads the first word of the data that a region with them has
    outlined *body;
    void *data;
};

enum {
    MEMBER_SLOTS = 4096,
    MEMBER_PROBES = 16,
};

// The thread pointers of the timed region's team.
static volatile uintptr_t members[MEMBER_SLOTS];

// Replaces one value in the calling thread's slots. Returns whether it was there.
static bool swap_member(uintptr_t old, uintptr_t new)
{
    size_t slot = (uint32_t)(machine_thread() >> 6) * 0x9e3779b1u >> 16;
    for (size_t i = 0; i < MEMBER_PROBES; i++)
        if (members[(slot + i) % MEMBER_SLOTS] == old &&
            (old == new || MACHINE_SWAP(&members[(slot + i) % MEMBER_SLOTS], old, new)))
            return true;
    return false;
}

// A nested team's barriers are work of the outer one.
static bool is_in_timed_team(void)
{
    int (*get_level)(void) = NEXT_OPTIONAL(omp_get_level);
    return swap_member(machine_thread(), machine_thread()) && get_level && get_level() == 1;
}

static long do_nothing(void)
{
    return 0;
}

static long run_alone(outlined *body, void *data)
{
    body(data);
    return 1;
}

static void run(void *context)
{
    const struct team *team = context;
    uint64_t begin_ns = system_now_ns();
    region_add_thread(begin_ns);
    swap_member(0, machine_thread());
    team->body(team->data);
    swap_member(machine_thread(), 0);
    uint64_t end_ns = system_now_ns();
    region_add_work(end_ns - begin_ns, end_ns);
}

typedef long opening(outlined *, void *, long, long, long, long, long, long);

static long open_region(opening *open, bool reduces, outlined *body, void *data, const long *rest)
{
    struct team team = {reduces ? *(void **)data : NULL, body, data};
    // Thumb's mode bit is no part of the address.
    bool is_ours = region_begin((uintptr_t)body & ~(uintptr_t)arch.mode_bit, &team);
    long result = open(is_ours ? run : body, is_ours ? &team : data, rest[0], rest[1], rest[2],
                       rest[3], rest[4], rest[5]);
    if (is_ours)
        region_end();
    return result;
}

// None has more arguments than these, and each is a word at most.
#define WRAP_OPENER(name, reduces)                                                                 \
    WRAPPER(long, name, #name, outlined *body, void *data, long a, long b, long c, long d, long e, \
            long f)                                                                                \
    {                                                                                              \
        return open_region(NEXT(name, run_alone), reduces, body, data,                             \
                           (long[]){a, b, c, d, e, f});                                            \
    }

WRAP_OPENER(GOMP_parallel, false)
WRAP_OPENER(GOMP_parallel_reductions, true)
WRAP_OPENER(GOMP_parallel_sections, false)
WRAP_OPENER(GOMP_parallel_loop_static, false)
WRAP_OPENER(GOMP_parallel_loop_dynamic, false)
WRAP_OPENER(GOMP_parallel_loop_guided, false)
WRAP_OPENER(GOMP_parallel_loop_runtime, false)
WRAP_OPENER(GOMP_parallel_loop_nonmonotonic_dynamic, false)
WRAP_OPENER(GOMP_parallel_loop_nonmonotonic_guided, false)
WRAP_OPENER(GOMP_parallel_loop_nonmonotonic_runtime, false)
WRAP_OPENER(GOMP_parallel_loop_maybe_nonmonotonic_runtime, false)

static long wait_at(long (*barrier)(void *), void *argument)
{
    if (!is_in_timed_team())
        return barrier(argument);
    uint64_t begin_ns = system_now_ns();
    long result = barrier(argument);
    region_add_work(begin_ns - system_now_ns(), begin_ns);
    return result;
}

#define WRAP_BARRIER(name)                                                                         \
    WRAPPER(long, name, #name, void *argument)                                                     \
    {                                                                                              \
        return wait_at(NEXT(name, do_nothing), argument);                                          \
    }

WRAP_BARRIER(GOMP_barrier)
WRAP_BARRIER(GOMP_barrier_cancel)
WRAP_BARRIER(GOMP_loop_end)
WRAP_BARRIER(GOMP_loop_end_cancel)
WRAP_BARRIER(GOMP_sections_end)
WRAP_BARRIER(GOMP_sections_end_cancel)
WRAP_BARRIER(GOMP_single_copy_start)
WRAP_BARRIER(GOMP_single_copy_end)

// The longest has 16 words of arguments, in 32 bits.
#define WRAP_TASK(name)                                                                            \
    WRAPPER(void, name, #name, long a, long b, long c, long d, long e, long f, long g, long h,     \
            long i, long j, long k, long l, long m, long n, long o, long p)                        \
    {                                                                                              \
        region_note_tasks();                                                                       \
        NEXT(name, do_nothing)(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);                    \
    }

WRAP_TASK(GOMP_task)
WRAP_TASK(GOMP_taskloop)
WRAP_TASK(GOMP_taskloop_ull)
