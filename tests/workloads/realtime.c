// realtime MODE SECONDS: SCHED_FIFO threads on the CPU that it was started on. Prints what it
// measured as "NAME NUMBER".
//
//   burst    computes 60/30/10 without a break, in a thread that has just been started
//   hog      computes for 200 ms in every 300
//   starved  sleeps for 5 ms at a time, at a priority below the hog's
//   relay    two threads pass a turn to and fro, each computing for 0.2 ms
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "burn.h"

#define OWN __attribute__((noinline))

static double seconds;
static sem_t turns[2];

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

OWN void sixty(void)
{
    BURN(0.6 * seconds, 40060);
}

OWN void thirty(void)
{
    BURN(0.3 * seconds, 40030);
}

OWN void ten(void)
{
    BURN(0.1 * seconds, 40010);
}

OWN void crunch(double length_s)
{
    BURN(length_s, 4000);
}

static struct rusage own_usage(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage;
}

static void *burst(void *unused)
{
    sixty();
    thirty();
    ten();
    printf("preemptions %ld\n", own_usage().ru_nivcsw);
    return unused;
}

static void *relay(void *side)
{
    for (int i = 0; i < seconds / 0.0004; i++) {
        sem_wait(&turns[!!side]);
        crunch(0.0002);
        sem_post(&turns[!side]);
    }
    printf("blocks %ld\n", own_usage().ru_nvcsw);
    return NULL;
}

// What the kernel has counted as waiting for a CPU.
static double ready_s(void)
{
    char text[96] = "0 0";
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (file && fgets(text, sizeof text, file))
        fclose(file);
    return strtod(strchr(text, ' '), NULL) / 1e9;
}

OWN static void doze(double end_s)
{
    while (now_s() < end_s)
        usleep(5000);
}

int main(int argc, char **argv)
{
    int is_hog = argc == 3 && strcmp(argv[1], "hog") == 0;
    if (argc != 3 ||
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){is_hog ? 20 : 10}) != 0)
        return 2;
    seconds = strtod(argv[2], NULL);
    double end_s = now_s() + seconds;
    clock_t start = clock();
    pthread_t threads[2];
    if (is_hog) {
        dprintf(1, "started %d\n", getpid());
        for (; now_s() < end_s; crunch(0.2))
            usleep(100000);
    } else if (strcmp(argv[1], "starved") == 0) {
        double before_s = ready_s();
        doze(end_s);
        printf("ready %f\n", ready_s() - before_s);
    } else {
        int count = strcmp(argv[1], "relay") == 0 ? 2 : 1;
        sem_init(&turns[0], 0, 1);
        sem_init(&turns[1], 0, 0);
        for (int i = 0; i < count; i++)
            pthread_create(&threads[i], NULL, count == 2 ? relay : burst, i ? threads : NULL);
        for (int i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    printf("used %f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
    return 0;
}
