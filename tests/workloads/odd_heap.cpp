// odd_heap DEED: has an allocator of its own, named as a prefixed jemalloc is. It prints a line,
// does that deed when its input ends, and exits.
#include <new>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define OWN extern "C" APART

alignas(64) static char pool[16 << 20];
static size_t used;
static void *volatile last;

static inline __attribute__((always_inline)) void *carve(size_t size)
{
    used += (size + 63) & -64;
    return pool + sizeof pool - used;
}

OWN void *je_malloc(size_t size)
{
    return carve(size);
}
OWN void *je_mallocx(size_t size, int)
{
    return carve(size);
}
OWN void *je_rallocx(void *, size_t size, int)
{
    return carve(size);
}
OWN void je_free(void *block)
{
    last = block;
}
OWN void je_sdallocx(void *block, size_t, int)
{
    last = block;
}

OWN int je_posix_memalign(void **block, size_t, size_t size)
{
    *block = carve(size);
    return 0;
}

OWN void *slow_path(size_t size)
{
    return carve(size);
}

// It jumps to another entry of its kind, or to a helper. In a library both go through stubs.
OWN void *je_pvalloc(size_t size)
{
    return size < 1000 ? je_malloc(size) : slow_path(size);
}

APART static void *unnamed(size_t size)
{
    return carve(size);
}
static void *(*volatile hook)(size_t) = unnamed;

// It returns through a pointer, where nothing can know to put a probe.
OWN void *je_valloc(size_t size)
{
    return hook(size);
}

using std::align_val_t;
using std::nothrow_t;
APART void *operator new(size_t size)
{
    return carve(size);
}
APART void *operator new(size_t size, const nothrow_t &) noexcept
{
    return carve(size);
}
APART void *operator new(size_t size, align_val_t)
{
    return carve(size);
}
APART void *operator new[](size_t size, align_val_t, const nothrow_t &) noexcept
{
    return carve(size);
}
APART void operator delete(void *block) noexcept
{
    last = block;
}
APART void operator delete(void *block, size_t) noexcept
{
    last = block;
}
APART void operator delete(void *block, const nothrow_t &) noexcept
{
    last = block;
}
APART void operator delete(void *block, size_t, align_val_t) noexcept
{
    last = block;
}
APART void operator delete[](void *block, align_val_t) noexcept
{
    last = block;
}

OWN void take_many(size_t size)
{
    for (int i = 0; i < 100; i++)
        last = memset(je_malloc(size), 1, size);
}

static void use_extended(void)
{
    void *block;
    je_sdallocx(je_mallocx(1000, 0), 1000, 0);
    last = je_rallocx(je_mallocx(2000, 0), 3000, 0);
    je_posix_memalign(&block, 64, 4000);
    je_free(je_pvalloc(500));
    je_free(je_pvalloc(5000));
}

static void fail_realloc(void)
{
    volatile size_t too_many = SIZE_MAX / 4;
    void *kept = last = malloc(5000), *freed = last = malloc(600), *emptied = last = malloc(70);
    if (realloc(kept, too_many) || realloc(freed, too_many))
        abort();
    free(freed);
    last = realloc(emptied, 0);
}

static void use_operators(void)
{
    const align_val_t wide{64};
    for (int frees = 0; frees < 2; frees++) {
        void *plain = last = operator new(1000), *quiet = last = operator new(2000, std::nothrow);
        void *aligned = last = operator new(4000, wide);
        void *both = last = operator new[](8000, wide, std::nothrow);
        if (!frees)
            continue;
        operator delete(plain);
        operator delete(quiet, std::nothrow);
        operator delete(aligned, 4000, wide);
        operator delete[](both, wide);
    }
}

static void start_children(void)
{
    for (int i = 0; i < 5; i++) {
        if (!fork()) {
            last = malloc(10000000);
            usleep(30000);
            execlp("sleep", "sleep", "0.4", NULL);
        }
        usleep(80000);
    }
    while (wait(NULL) > 0) {
    }
}

int main(int argc, char **argv)
{
    const char *deed = argv[argc - 1];
    free(last = malloc(1));
    if (write(1, "\n", 1) != 1 || read(0, pool, 1) != 0)
        throw 1;   // which also links the C++ library
    usleep(60000); // for a reading of the resident size, before and after
    if (!strcmp(deed, "prefixed"))
        take_many(100000);
    else if (!strcmp(deed, "extended"))
        use_extended();
    else if (!strcmp(deed, "failed-realloc"))
        fail_realloc();
    else if (!strcmp(deed, "operators"))
        use_operators();
    else if (!strcmp(deed, "exec"))
        start_children();
    else if ((last = je_valloc(1)))
        take_many(10);
    usleep(60000);
    _exit(0);
}
