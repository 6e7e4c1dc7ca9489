// flood STEPS SECONDS: two threads pass a turn on one CPU, as fast as they can. In each round of so
// many steps, one of them waits first on `quick` and then as often on `slow`. It also sleeps once.
// Prints how often it has blocked on each, and the switches of both threads.
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define OWN __attribute__((noinline))

sem_t quick, slow, asked;
static volatile int is_slow;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static long blocks(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_nvcsw;
}

static void *answer(void *unused)
{
    while (sem_wait(&asked) == 0) {
        for (double until_s = now_s() + 30e-6; is_slow && now_s() < until_s;)
            continue;
        sem_post(is_slow ? &slow : &quick);
    }
    return unused;
}

OWN static long ask(sem_t *answered)
{
    long before = blocks(RUSAGE_THREAD);
    is_slow = answered == &slow;
    sem_post(&asked);
    sem_wait(answered);
    return blocks(RUSAGE_THREAD) - before;
}

OWN static long rest(void)
{
    return usleep(100000) + 1L;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long steps = strtol(argv[1], NULL, 10), counts[2] = {0}, rests = 0;
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    // So that a wake-up preempts nobody, and each wait blocks.
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    sem_init(&quick, 0, 0);
    sem_init(&slow, 0, 0);
    sem_init(&asked, 0, 0);
    pthread_create(&(pthread_t){0}, NULL, answer, NULL);
    double seconds = strtod(argv[2], NULL), start_s = now_s();
    while (now_s() < start_s + seconds + 0.1) {
        for (long step = 0; step < steps; step++)
            counts[step >= steps / 2] += ask(step >= steps / 2 ? &slow : &quick);
        if (!rests && now_s() > start_s + seconds * 0.8)
            rests = rest();
    }
    printf("quick %ld\nslow %ld\nswitches %ld\n", counts[0], counts[1], blocks(RUSAGE_SELF));
    return 0;
}
