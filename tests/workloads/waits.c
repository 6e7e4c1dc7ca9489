// waits MODE: threads that wait for known times. Each prints "NAME SECONDS" as it measured them.
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

#define OWN __attribute__((noinline))

pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER, *heap_lock;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin_lock;
static pthread_barrier_t meeting;
static sem_t tickets, turns[2];
static int pipe_fds[2], has_work;
static int tenth_ms = 100; // `waits slowly` makes it longer

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// This clock stands while the thread runs.
static double off_cpu_s(void)
{
    return now_s() - thread_time_s();
}

#define WAITER(name, action)                                                                       \
    OWN static void *name(void *unused)                                                            \
    {                                                                                              \
        double start_s = off_cpu_s();                                                              \
        action;                                                                                    \
        printf(#name " %f\n", off_cpu_s() - start_s);                                              \
        return unused;                                                                             \
    }

static inline __attribute__((always_inline)) void await_work(void)
{
    pthread_mutex_lock(&work_lock);
    while (!has_work)
        pthread_cond_wait(&work_ready, &work_lock);
    pthread_mutex_unlock(&work_lock);
}

WAITER(take_global, pthread_mutex_lock(&ledger_lock))
WAITER(take_heap, pthread_mutex_lock(heap_lock))
WAITER(take_work, await_work())
WAITER(take_table, pthread_rwlock_rdlock(&table_lock))
WAITER(take_ticket, sem_wait(&tickets))
WAITER(meet, pthread_barrier_wait(&meeting))
WAITER(doze, usleep(3000 * tenth_ms))
WAITER(read_pipe, (void)!read(pipe_fds[0], &(char){0}, 1))
WAITER(poll_nothing, poll(NULL, 0, 2 * tenth_ms))
WAITER(doze_longer, usleep(9000 * tenth_ms))
WAITER(doze_first, usleep(25000))
WAITER(doze_last, usleep(26000))

OWN static void join_all(pthread_t *threads, size_t count)
{
    double start_s = off_cpu_s();
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("join_all %f\n", off_cpu_s() - start_s);
}

static void wait_in_every_way(void)
{
    void *(*const waiters[])(void *) = {take_global,  take_heap,  take_work, take_table,
                                        take_ticket,  meet,       doze,      read_pipe,
                                        poll_nothing, doze_longer};
    pthread_t threads[sizeof waiters / sizeof *waiters];
    heap_lock = calloc(1, sizeof *heap_lock);
    pthread_mutex_lock(heap_lock);
    pthread_mutex_lock(&ledger_lock);
    pthread_rwlock_wrlock(&table_lock);
    sem_init(&tickets, 0, 0);
    pthread_barrier_init(&meeting, NULL, 2);
    (void)!pipe(pipe_fds);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_create(&threads[i], NULL, waiters[i], NULL);
    usleep(4000 * tenth_ms);
    pthread_mutex_unlock(&ledger_lock);
    pthread_rwlock_unlock(&table_lock);
    sem_post(&tickets);
    usleep(1000 * tenth_ms);
    pthread_mutex_unlock(heap_lock);
    pthread_mutex_lock(&work_lock);
    has_work = 1;
    pthread_mutex_unlock(&work_lock);
    pthread_cond_signal(&work_ready);
    pthread_barrier_wait(&meeting);
    (void)!write(pipe_fds[1], "", 1);
    join_all(threads, sizeof threads / sizeof *threads);
}

// What is not running is ready.
OWN static void *crowd(void *unused)
{
    double start_s = off_cpu_s();
    BURN(0.25, 400001);
    printf("crowd %f\n", off_cpu_s() - start_s);
    return unused;
}

OWN static void *lock_in_turn(void *is_second)
{
    pthread_mutex_lock(is_second ? &other_lock : &ledger_lock);
    pthread_barrier_wait(&meeting);
    if (!is_second)
        (void)!write(1, "stuck\n", 6);
    pthread_mutex_lock(is_second ? &ledger_lock : &other_lock);
    return NULL;
}

OWN static void *spin(void *is_holder)
{
    if (is_holder)
        pthread_spin_lock(&spin_lock);
    pthread_barrier_wait(&meeting);
    double used_s = thread_time_s();
    if (is_holder)
        usleep(400000);
    else
        pthread_spin_lock(&spin_lock);
    pthread_spin_unlock(&spin_lock);
    if (!is_holder)
        printf("spin %f\n", thread_time_s() - used_s);
    return NULL;
}

static void *doze_at_both_ends(void *unused)
{
    doze_first(NULL);
    BURN(0.02, 40003);
    return doze_last(unused);
}

struct account {
    pthread_mutex_t mutex;
    int balance;
};

OWN void account_lock(struct account *account)
{
    if (pthread_mutex_lock(&account->mutex) != 0)
        abort();
}

static inline void takeGuard(struct account *account)
{
    account_lock(account);
}

#define USER(name, amount)                                                                         \
    OWN static void *name(void *account)                                                           \
    {                                                                                              \
        takeGuard(account);                                                                        \
        ((struct account *)account)->balance += (amount);                                          \
        pthread_mutex_unlock(account);                                                             \
        return NULL;                                                                               \
    }

USER(deposit, 1)
USER(withdraw, -1)

// Two locks on the heap, which are taken through one wrapper, are held for 0.2 and 0.4 s while the
// holder computes.
static void use_accounts(void)
{
    struct account *accounts = calloc(2, sizeof *accounts);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        pthread_mutex_lock(&accounts[i].mutex);
        pthread_create(&threads[i], NULL, i ? withdraw : deposit, &accounts[i]);
    }
    usleep(5000);
    for (int i = 0; i < 2; i++) {
        BURN(0.2, 40002);
        pthread_mutex_unlock(&accounts[i].mutex);
    }
    join_all(threads, 2);
}

static double rally_s = 1, pause_s;

// Passes the turn to and fro. Prints how often.
OWN static void *rally(void *side)
{
    static volatile int is_over;
    long count = 0;
    for (double end_s = now_s() + rally_s; !is_over; count++) {
        sem_wait(&turns[!!side]);
        for (double until_s = now_s() + pause_s; now_s() < until_s;)
            continue;
        is_over |= now_s() > end_s;
        sem_post(&turns[!side]);
    }
    printf("rally %ld\n", count);
    return NULL;
}

static void run(void *(*work)(void *), size_t count)
{
    pthread_t threads[4];
    pthread_barrier_init(&meeting, NULL, count);
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, i ? &meeting : NULL);
    join_all(threads, count);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_spin_init(&spin_lock, 0);
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    rally_s = argc > 2 ? strtod(argv[2], NULL) : rally_s;
    pause_s = argc > 3 ? strtod(argv[3], NULL) : 0;
    tenth_ms *= strcmp(mode, "slowly") == 0 ? 5 : 1;
    if (strcmp(mode, "crowd") == 0)
        run(crowd, 4);
    else if (strcmp(mode, "deadlock") == 0)
        run(lock_in_turn, 2);
    else if (strcmp(mode, "spin") == 0)
        run(spin, 2);
    else if (strcmp(mode, "accounts") == 0)
        use_accounts();
    else if (strcmp(mode, "relay") == 0)
        for (int i = 0; i < 30; i++)
            run(doze_at_both_ends, 1);
    else if (strcmp(mode, "rally") == 0)
        run(rally, 2);
    else
        wait_in_every_way();
    return 0;
}
