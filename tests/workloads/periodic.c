// periodic MODE SECONDS MICROSECONDS [OPTION...]: work that repeats with that period or length.
//
//   grid     always busy: 60, 30 and 10 percent of each period in sixty, thirty and ten
//   loop     sleeps to each period, then spends a tenth of it in sense and a tenth in steer
//   forks    one process after another, each 60/30/10
//   threads  the same with threads
//   turns    two threads take turns, each 60/30/10. With `fifo`, the second half is real-time.
//
//   thread   does it in a second thread       wait  first prints a line and reads one
//   fifo     under SCHED_FIFO                 private  not dumpable
//   timed    prints each function's CPU time, for grid and loop. They go by the wall clock, so what
//            a hypervisor's tick takes at one place in every period changes their shares.
//            For forks, prints what the children used after they had called _exit.
//
// Prints the CPU time that the kernel has counted for all of it, by the program's own clocks.
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    STEPS = 300, // between looks at the clock
    TRIAL_STEPS = 5000000,
};

static int64_t period_ns, period_steps, count;
static int is_timed, is_fifo;
static int64_t counted_ns, spent_ns[7]; // by each function's number
static int64_t *before_exits_ns;        // shared with the children

static inline __attribute__((always_inline)) int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline __attribute__((always_inline)) void count_time(int number)
{
    int64_t now_ns = is_timed ? read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    spent_ns[number] += now_ns - counted_ns;
    counted_ns = now_ns;
}

// Each works for some steps, and then until a time. The number keeps a linker from folding them.
#define SPIN(name, number)                                                                         \
    __attribute__((noinline, aligned(64))) void name(int64_t steps, int64_t until_ns)              \
    {                                                                                              \
        do                                                                                         \
            for (int64_t step = steps + (number); step > 0; step--)                                \
                __asm__ volatile("");                                                              \
        while (until_ns && read_ns(CLOCK_MONOTONIC) < until_ns);                                   \
        if (until_ns)                                                                              \
            count_time(number);                                                                    \
    }

SPIN(sixty, 1)
SPIN(thirty, 2)
SPIN(ten, 3)
SPIN(sense, 4)
SPIN(steer, 5)
SPIN(calibrate, 6)

static void split_from(int64_t start_ns)
{
    sixty(STEPS, start_ns + period_ns * 6 / 10);
    thirty(STEPS, start_ns + period_ns * 9 / 10);
    ten(STEPS, start_ns + period_ns);
}

// By steps, since a task that is preempted would otherwise skip its last functions.
static void *split_once(void *unused)
{
    sixty(period_steps * 6 / 10, 0);
    thirty(period_steps * 3 / 10, 0);
    ten(period_steps / 10, 0);
    return unused;
}

static bool become_real_time(void)
{
    return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){50}) == 0;
}

static void count_steps(void)
{
    int64_t start_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);
    calibrate(TRIAL_STEPS, 0);
    period_steps = TRIAL_STEPS * period_ns / (read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

static void *take_turns(void *pipes)
{
    const int *fds = pipes;
    int64_t start_ns = read_ns(CLOCK_MONOTONIC), run_ns = count * period_ns, taken_ns;
    bool may_rise = is_fifo;
    for (char token; read(fds[0], &token, 1) > 0 &&
                     (taken_ns = read_ns(CLOCK_MONOTONIC) - start_ns) < run_ns;) {
        if (may_rise && taken_ns > run_ns / 2)
            may_rise = !become_real_time();
        split_once(NULL);
        if (write(fds[1], &token, 1) < 0)
            break;
    }
    close(fds[1]);
    return NULL;
}

static bool run_turns(void)
{
    int there[2], back[2];
    pthread_t thread;
    if (pipe(there) != 0 || pipe(back) != 0 || write(there[1], "", 1) < 0)
        return false;
    int others[] = {there[0], back[1]};
    pthread_create(&thread, NULL, take_turns, others);
    take_turns((int[]){back[0], there[1]});
    return pthread_join(thread, NULL) == 0;
}

static void *work(void *mode)
{
    int64_t next_ns = (read_ns(CLOCK_MONOTONIC) / period_ns + 1) * period_ns;
    // Or `sixty` would gain the time up to the first period.
    if (strcmp(mode, "grid") == 0)
        calibrate(STEPS, next_ns);
    for (pthread_t thread; count-- > 0; next_ns += period_ns) {
        if (strcmp(mode, "grid") == 0) {
            split_from(next_ns);
        } else if (strcmp(mode, "loop") == 0) {
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){next_ns / 1000000000, next_ns % 1000000000}, NULL);
            count_time(0);
            sense(STEPS, read_ns(CLOCK_MONOTONIC) + period_ns / 10);
            steer(STEPS, read_ns(CLOCK_MONOTONIC) + period_ns / 10);
        } else if (strcmp(mode, "threads") == 0) {
            pthread_create(&thread, NULL, split_once, NULL);
            pthread_join(thread, NULL);
        } else if (fork() == 0) {
            split_once(NULL);
            if (is_timed)
                *before_exits_ns += read_ns(CLOCK_THREAD_CPUTIME_ID);
            _exit(0);
        } else {
            wait(NULL);
        }
    }
    return NULL;
}

static int has_option(char **words, const char *option)
{
    while (*words && strcmp(*words, option) != 0)
        words++;
    return *words != NULL;
}

static double children_s(void)
{
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    return children.ru_utime.tv_sec + children.ru_stime.tv_sec +
           (children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

static double used_s(void)
{
    return read_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9 + children_s();
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    period_ns = strtod(argv[3], NULL) * 1000;
    count = strtod(argv[2], NULL) * 1e9 / period_ns;
    is_timed = has_option(argv, "timed");
    before_exits_ns = mmap(NULL, sizeof *before_exits_ns, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    count_steps();
    double before_s = 0;
    if (has_option(argv, "wait")) {
        puts("waiting");
        fflush(stdout);
        getchar();
        before_s = used_s();
    }
    is_fifo = has_option(argv, "fifo");
    bool takes_turns = strcmp(argv[1], "turns") == 0;
    if (takes_turns ? !run_turns() : is_fifo && !become_real_time())
        return 1;
    count = takes_turns ? 0 : count;
    if (has_option(argv, "private"))
        prctl(PR_SET_DUMPABLE, 0);
    pthread_t thread;
    if (!has_option(argv, "thread"))
        work(argv[1]);
    else if (pthread_create(&thread, NULL, work, argv[1]) == 0)
        pthread_join(thread, NULL);
    printf("used %f\n", used_s() - before_s);
    if (is_timed)
        printf("exits %f\n", children_s() - *before_exits_ns / 1e9);
    const char *names[] = {"sixty", "thirty", "ten", "sense", "steer"};
    for (int i = 0; i < 5; i++)
        if (spent_ns[i + 1])
            printf("%s %f\n", names[i], spent_ns[i + 1] / 1e9);
    return 0;
}
