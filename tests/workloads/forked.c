// forked SECONDS: spends that long in `spin`, in a child that never uses its outer frames.
//
// forked SECONDS turns: the child instead calls it through `first` and `second` in turn, across an
// array that only the parent has touched. Their leaves are `under_first` and `under_second`.
//
// forked SECONDS below BYTES: like the first, with a return address about so far below a page.
//
// forked SECONDS sites: one function calls those leaves from two places, `first_site` and
// `second_site`. The return address that tells them apart lies just below a page.
#include <alloca.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"

#define FRAME __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

static double seconds;
static uintptr_t slot_addr; // of the return address to be placed; 0 until a first call has found it

FRAME void find_slot(void *return_addr)
{
    void *volatile *slot = __builtin_frame_address(0);
    while (*slot != return_addr)
        slot++;
    slot_addr = (uintptr_t)slot;
}

static FRAME void run_shifted(void (*function)(void), uintptr_t distance)
{
    USE(alloca(4096 + (slot_addr ? (slot_addr + distance) % 4096 & -16 : 0)));
    function();
    USE(0);
}

static void run_below_page(void (*function)(void), uintptr_t distance)
{
    slot_addr = 0;
    run_shifted(function, distance);
    run_shifted(function, distance);
    USE(0);
}

FRAME void spin(void)
{
    BURN(seconds, 400001);
}

FRAME void descend(int depth)
{
    char frame[1000];
    USE(frame);
    if (depth) {
        descend(depth - 1);
    } else if (!slot_addr) {
        find_slot(__builtin_return_address(0));
    } else if (fork() == 0) {
        spin();
        _exit(0);
    }
    USE(frame);
}

FRAME void under_first(void)
{
    BURN(0.02, 400002);
}

FRAME void under_second(void)
{
    BURN(0.02, 400003);
}

FRAME void holder(void (*leaf)(void))
{
    char array[20000];
    if (leaf)
        leaf();
    else
        memset(array, 1, sizeof array);
    USE(array);
}

FRAME void first(void)
{
    holder(under_first);
    USE(1);
}

FRAME void second(void)
{
    holder(under_second);
    USE(2);
}

static void descend_all(void)
{
    descend(12);
    USE(0);
}

FRAME void pass_on(void (*leaf)(void))
{
    if (slot_addr)
        leaf();
    else
        find_slot(__builtin_return_address(0));
    USE(0);
}

static inline __attribute__((always_inline)) void first_site(void)
{
    pass_on(under_first);
}

static inline __attribute__((always_inline)) void second_site(void)
{
    pass_on(under_second);
}

FRAME void alternate(void)
{
    if (!slot_addr) {
        pass_on(NULL);
    } else if (fork() == 0) {
        while (clock() < seconds * CLOCKS_PER_SEC) {
            first_site();
            second_site();
        }
        _exit(0);
    }
    USE(0);
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
    slot_addr = 1;
    if (argc < 3) {
        descend(12);
    } else if (strcmp(argv[2], "below") == 0) {
        run_below_page(descend_all, strtoul(argv[3], NULL, 10));
    } else if (strcmp(argv[2], "sites") == 0) {
        run_below_page(alternate, 8);
    } else {
        holder(NULL);
        if (fork() == 0)
            while (thread_time_s() < seconds) {
                first();
                second();
            }
    }
    wait(NULL);
    return 0;
}
