// heap MODE: known allocations.
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN __attribute__((noinline))
#define MIB (1 << 20)

static void *volatile seen;
static long rounds = 200000;

static void *use(void *block, size_t size)
{
    if (!block)
        abort();
    memset(block, 1, size);
    return seen = block;
}

// Called 3,072 times among the churn: 3 MiB.
OWN static void leak(void)
{
    use(malloc(1024), 1024);
}

// 200 bytes on average.
OWN static void churn(long round)
{
    free(use(malloc(100 + round % 201), 1));
}

// 16 MB.
OWN static void peak(void)
{
    static void *blocks[4000];
    for (size_t i = 0; i < 4000; i++)
        blocks[i] = use(malloc(4000), 4000);
    usleep(100000);
    for (size_t i = 0; i < 4000; i++)
        free(blocks[i]);
}

static void *churn_and_leak(void *unused)
{
    for (long round = 0; round < rounds; round++) {
        churn(round);
        if (round % (rounds / 3072) == 0 && round / (rounds / 3072) < 3072)
            leak();
    }
    return unused;
}

// 8 calls for 36,000 bytes, all freed.
OWN static void each_form(void)
{
    void *block = NULL;
    free(use(calloc(10, 100), 1));
    free(use(realloc(use(malloc(2000), 1), 3000), 1));
    free(use(memalign(256, 4000), 1));
    free(use(aligned_alloc(8, 5000), 1));
    free(use(posix_memalign(&block, 64, 6000) ? NULL : block, 1));
    free(use(valloc(7000), 1));
    block = use(malloc(8000), 1);
    volatile size_t too_much = SIZE_MAX - MIB;
    if ((seen = malloc(too_much)) || *(volatile int *)&errno != ENOMEM)
        abort();
    errno = EDOM;
    free(block);
    if (*(volatile int *)&errno != EDOM)
        abort();
}

// Maps 12 MiB in two calls, and keeps 7.
OWN static void mappings(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    seen = mmap(NULL, 64 * MIB, PROT_NONE, flags, -1, 0);
    char *first = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);
    munmap(first + 2 * MIB, MIB);
    munmap(seen = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0), 4 * MIB);
    seen = first;
}

OWN static void in_child(void *inherited)
{
    free(inherited);
    use(malloc(MIB), 1);
}

static void family(char *program)
{
    void *inherited = use(malloc(2 * MIB), 1);
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, churn_and_leak, NULL);
    pid_t child = fork();
    if (!child) {
        in_child(inherited);
        usleep(100000); // so that polling sees it before the exec
        execl(program, program, "forms", NULL);
        abort();
    }
    waitpid(child, NULL, 0);
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

// Goes on allocating, forking and running programs after a line of input.
static void outlast(char *program)
{
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 2000; i++)
        free(use(malloc(2 * MIB), 1));
    family(program);
    puts("done");
}

// 200 bytes each 2 us, for half a second.
static void allocate_steadily(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long done = 0; done < 250000;) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        if ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec > 2000 * done) {
            free(use(malloc(200), 1));
            done++;
        }
    }
}

// Holds 64 MiB, and starts helpers in turn, each of which takes 16 MiB more for a moment.
static void start_helpers(void)
{
    use(malloc(64 * MIB), 64 * MIB);
    for (int i = 0; i < 5; i++)
        if (fork() == 0) {
            use(malloc(16 * MIB), 16 * MIB);
            usleep(30000);
            execlp("true", "true", NULL);
        } else {
            wait(NULL);
        }
}

__attribute__((noinline)) static void fail_to_grow(void *large, void *small)
{
    char *pages = mmap(NULL, 3 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 100; i++)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): no machine has that much
        if (realloc(large, SIZE_MAX / 2) || realloc(small, SIZE_MAX / 2) ||
            mremap(pages + MIB, MIB, 2 * MIB, 0) != MAP_FAILED)
            abort();
}

__attribute__((noinline)) static void before_exec(void)
{
    use(malloc(5 * MIB), 1);
    execlp("true", "true", NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    rounds = argc > 2 ? strtol(argv[2], NULL, 10) : rounds;
    if (strcmp(mode, "forms") == 0) {
        each_form();
        mappings();
    } else if (strcmp(mode, "family") == 0) {
        family(argv[0]);
    } else if (strcmp(mode, "outlast") == 0) {
        outlast(argv[0]);
    } else if (strcmp(mode, "steady") == 0) {
        allocate_steadily();
    } else if (strcmp(mode, "helpers") == 0) {
        start_helpers();
    } else if (strcmp(mode, "loop") == 0) {
        churn_and_leak(NULL);
    } else if (strcmp(mode, "spike") == 0) {
        free(use(malloc(16 * MIB), 16 * MIB));
        churn_and_leak(NULL);
    } else if (strcmp(mode, "refused") == 0) {
        leak();
        fail_to_grow(use(malloc(8 * MIB), 1), use(malloc(50), 1));
        usleep(30000);
        before_exec();
    } else if (strcmp(mode, "plugin") == 0) {
        return ((int (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "run"))();
    } else {
        peak();
        churn_and_leak(NULL);
    }
    if (strcmp(mode, "killed") == 0) {
        for (int fd = 0; fd < 1024; fd++)
            close(fd);
        raise(SIGKILL);
    }
    return 0;
}
