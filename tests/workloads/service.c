// service RUN SAVE [daemon]: prints its process number and computes for RUN seconds, or until
// SIGTERM or SIGINT. After a signal it takes SAVE seconds more. It then writes the count of the
// signals to the file `saved`. As a daemon it forks twice first, and the launcher exits.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

static volatile sig_atomic_t signals;

static void count(int number)
{
    signals += number != 0;
}

__attribute__((noinline)) void serve(double seconds)
{
    while (!signals && thread_time_s() < seconds)
        BURN(0.005, 100001);
}

int main(int argc, char **argv)
{
    if (argc < 3 || (argc > 3 && (fork() || setsid() < 0 || fork())))
        return 0;
    signal(SIGTERM, count);
    signal(SIGINT, count);
    printf("%d\n", getpid());
    fflush(stdout);
    serve(strtod(argv[1], NULL));
    for (int i = 0; signals && i < 100 * strtod(argv[2], NULL); i++)
        usleep(10000);
    FILE *file = fopen("saved", "w");
    return !file || fprintf(file, "%d\n", signals) < 0 || fclose(file) != 0;
}
