// split MODE SECONDS [ARGUMENT]: spends 60, 30 and 10 percent of its CPU time in three functions.
//
//   plain    one after the other       fork    each in a child
//   threads  each on a thread          exec    each in a new program, which follows the last
//   dlopen   `thirty` in the library ARGUMENT, which is this file built with -shared
//   fifo     plain, under SCHED_FIFO
//   kernel   plain, after as long in the kernel
//   wait     prints a line, and at the end of its input goes on in the mode ARGUMENT
//   brief    instead, ARGUMENT threads that each live for SECONDS
//
// Prints the CPU time that getrusage reports for all of it, and what brief threads took.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static double total_s, brief_s;

__attribute__((noinline)) void sixty(double seconds)
{
    BURN(0.6 * seconds, 400060);
}

__attribute__((noinline)) void thirty(double seconds)
{
    BURN(0.3 * seconds, 400030);
}

__attribute__((noinline)) void ten(double seconds)
{
    BURN(0.1 * seconds, 400010);
}

static void (*parts[])(double) = {sixty, thirty, ten};

static void *run_part(void *part)
{
    (*(void (**)(double))part)(total_s);
    return NULL;
}

static void *live_briefly(void *unused)
{
    double start_s = thread_time_s();
    BURN(total_s, 2000);
    brief_s += thread_time_s() - start_s;
    return unused;
}

static void run_threads(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, run_part, &parts[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void run_children(void)
{
    for (int i = 0; i < 3; i++)
        if (fork() == 0) {
            run_part(&parts[i]);
            _exit(0);
        }
    while (wait(NULL) > 0)
        continue;
}

static void run_and_exec(char **argv)
{
    char next[] = {argv[3] ? argv[3][0] + 1 : '1', '\0'};
    run_part(&parts[next[0] - '1']);
    if (next[0] != '3')
        execl(argv[0], argv[0], argv[1], argv[2], next, NULL);
}

static void run_brief_threads(long count)
{
    for (pthread_t thread; count-- > 0; pthread_join(thread, NULL))
        pthread_create(&thread, NULL, live_briefly, NULL);
}

static void use_the_kernel(void)
{
    static char bytes[64 << 10];
    for (double end_s = thread_time_s() + total_s; thread_time_s() < end_s;)
        (void)!getrandom(bytes, sizeof bytes, GRND_NONBLOCK);
}

static double used_s(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    total_s = strtod(argv[2], NULL);
    if (strcmp(argv[1], "wait") == 0 && argv[3]) {
        puts("waiting");
        fflush(stdout);
        getchar();
        argv[1] = argv[3];
        argv[3] = NULL;
    }
    if (strcmp(argv[1], "fifo") == 0 &&
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){50}) != 0)
        return 1;
    if (strcmp(argv[1], "kernel") == 0)
        use_the_kernel();
#ifndef STATIC
    if (strcmp(argv[1], "dlopen") == 0)
        parts[1] = (void (*)(double))dlsym(dlopen(argv[3], RTLD_NOW), "thirty");
#endif
    if (strcmp(argv[1], "threads") == 0)
        run_threads();
    else if (strcmp(argv[1], "fork") == 0)
        run_children();
    else if (strcmp(argv[1], "exec") == 0)
        run_and_exec(argv);
    else if (strcmp(argv[1], "brief") == 0 && argv[3])
        run_brief_threads(strtol(argv[3], NULL, 10));
    else
        for (int i = 0; i < 3; i++)
            run_part(&parts[i]);
    printf("rusage %f\n", used_s(RUSAGE_SELF) + used_s(RUSAGE_CHILDREN));
    if (brief_s)
        printf("brief %f\n", brief_s);
    return 0;
}
