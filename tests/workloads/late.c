// Usage: late LOOP PERIOD-MS [CAUSE...]
//
// The thread `control` runs a loop of that kind on CPU 0, at real-time priority where it may and
// $PLAIN is not set. Cycles 8, 16 and so on are each held up for some periods by one of the causes.
// At the end it prints how long each cycle took by its own clock, as "cycle NUMBER SECONDS",
// unless $QUIET is set.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum {
    SPACING = 8,
    MAX_CYCLES = 256,
    STALL_PERIODS = 4,
    WATCHED_COPIES = 500,
};

#define OWN static __attribute__((noinline))
// For long between looks at the clock, which are slow on the emulated MIPS board.
#define SPIN(time_ns)                                                                              \
    for (int64_t end_ns = now_ns() + (time_ns); now_ns() < end_ns;)                                \
        for (int i = 0; i < 400000; i++)                                                           \
    __asm__ volatile("")

static const char *loop_kind;
static char **causes;
static int64_t period_ns, stall_ns, due_ns;
static volatile int64_t *produced_ns; // 0 while the loop waits; shared with the producer
static int wait_fd, epoll_fd, hog_fd, pipe_fds[2], tcp_fd, terminal_fd, storm_fd, crowded_fd;
static sem_t keeper_turn, video_turn, tick;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER,
                       tick_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t ticked = PTHREAD_COND_INITIALIZER;
static const char *volatile keeper_job;
static int ticks;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static struct timespec as_time(int64_t time_ns)
{
    return (struct timespec){time_ns / 1000000000, time_ns % 1000000000};
}

static bool is(const char *text, const char *other)
{
    return strcmp(text, other) == 0;
}

static bool has_cause(const char *name)
{
    for (char **cause = causes; *cause; cause++)
        if (is(*cause, name))
            return true;
    return false;
}

static void check(bool worked)
{
    if (!worked) {
        perror("late");
        _exit(9);
    }
}

static void become(const char *name, int priority, bool is_on_cpu_0)
{
    cpu_set_t cpus = {0};
    CPU_SET(is_on_cpu_0 ? 0 : sysconf(_SC_NPROCESSORS_ONLN) - 1, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    prctl(PR_SET_NAME, name);
    if (!getenv("PLAIN"))
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){priority});
}

static bool fork_as(const char *name, int priority, bool is_on_cpu_0)
{
    if (fork())
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    become(name, priority, is_on_cpu_0);
    return true;
}

OWN void resize(void)
{
    SPIN(stall_ns);
}

OWN void crunch(void)
{
    SPIN(stall_ns + 1);
}

OWN void crunch_video(void)
{
    SPIN(stall_ns + 2);
}

OWN void rebuild(void)
{
    SPIN(stall_ns + 3);
}

OWN void slow_query(void)
{
    SPIN(stall_ns + 4);
}

// For so much CPU time.
OWN void compute(int64_t time_ns)
{
    struct timespec used;
    for (int64_t end_ns = 0, used_ns = -1; used_ns < end_ns;) {
        for (int i = 0; i < 20000; i++)
            __asm__ volatile("");
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        used_ns = used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
        end_ns = end_ns ?: used_ns + time_ns;
    }
}

OWN void retry(void)
{
    usleep(stall_ns / 1000);
    __asm__ volatile("");
}

OWN void poll_flag(void)
{
    for (int64_t end_ns = now_ns() + stall_ns; now_ns() < end_ns;)
        usleep(200);
}

static void *help(void *hangs)
{
    usleep(hangs ? 100000000 : 500);
    return NULL;
}

OWN void delegate(bool hangs)
{
    pthread_t helper;
    pthread_create(&helper, NULL, help, hangs ? &helper : NULL);
    pthread_join(helper, NULL);
}

static void ignore(int signal)
{
    (void)signal;
}

OWN void touch_pages(void)
{
    size_t size = 1 << 20;
    for (int64_t end_ns = now_ns() + stall_ns; now_ns() < end_ns;) {
        volatile char *pages =
            mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < size; i += 4096)
            pages[i] = 1;
    }
}

OWN void save(void)
{
    static char block[4096] __attribute__((aligned(4096)));
    int fd = open(getenv("DISK_FILE") ?: "", O_WRONLY | O_CREAT | O_DIRECT | O_SYNC, 0600);
    for (int64_t end_ns = now_ns() + stall_ns; now_ns() < end_ns;)
        check(pwrite(fd, block, sizeof block, 0) > 0);
    close(fd);
}

OWN void read_sensor(void)
{
    char line[8];
    check(write(hog_fd, "t", 1) > 0 && read(terminal_fd, line, sizeof line) > 0);
}

OWN void ask(int to_fd, int from_fd, bool is_hard)
{
    char byte = (char)is_hard;
    check(write(to_fd, &byte, 1) > 0 && read(from_fd, &byte, 1) > 0);
}

static void serve(int from_fd, int to_fd, void (*hard_job)(void))
{
    for (char byte; read(from_fd, &byte, 1) > 0; check(write(to_fd, &byte, 1) > 0))
        if (byte)
            hard_job();
    _exit(0);
}

static void *keep(void *unused)
{
    become("keeper", 10, true);
    while (sem_wait(&keeper_turn) == 0) {
        bool is_index = is(keeper_job, "rwlock");
        is_index ? pthread_rwlock_wrlock(&index_lock) : pthread_mutex_lock(&table_lock);
        if (is(keeper_job, "inversion"))
            sem_post(&video_turn);
        else if (is(keeper_job, "deadlock"))
            pause();
        else if (is_index)
            retry();
        else
            rebuild();
        is_index ? pthread_rwlock_unlock(&index_lock) : pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

static void *play(void *unused)
{
    become("video", 20, true);
    while (sem_wait(&video_turn) == 0)
        crunch_video();
    return unused;
}

// The kernel tells each of a descriptor's watchers with interrupts off. Adds watchers until that
// takes three periods.
static void crowd(int fd, void (*signal_it)(int fd))
{
    int copies[WATCHED_COPIES];
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){16384, 16384});
    for (int i = 0; i < WATCHED_COPIES; i++)
        copies[i] = dup(fd);
    for (int64_t taken_ns = 0, watchers = 4; taken_ns < 3 * period_ns; watchers += watchers / 3) {
        for (int i = 0; i < watchers / 3; i++)
            for (int j = 0, watcher = epoll_create1(0); j < WATCHED_COPIES; j++)
                check(epoll_ctl(watcher, EPOLL_CTL_ADD, copies[j],
                                &(struct epoll_event){EPOLLIN}) == 0);
        taken_ns = INT64_MAX;
        for (int i = 0; i < 4; i++) {
            int64_t begin_ns = now_ns();
            signal_it(fd);
            taken_ns = now_ns() - begin_ns < taken_ns ? now_ns() - begin_ns : taken_ns;
        }
    }
}

OWN void notify(int fd)
{
    check(write(fd, &(uint64_t){1}, sizeof(uint64_t)) > 0);
}

OWN void expire(int fd)
{
    timerfd_settime(fd, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL);
    for (uint64_t count; read(fd, &count, sizeof count) < 0;)
        continue;
}

// A process with a higher priority, which acts soon after it is told to.
static void start_hog(void)
{
    int fds[2], master_fd = posix_openpt(O_RDWR);
    check(pipe(fds) == 0 && (master_fd < 0 || unlockpt(master_fd) == 0));
    terminal_fd = master_fd < 0 ? -1 : open(ptsname(master_fd), O_RDWR | O_NOCTTY);
    hog_fd = fds[1];
    if (!fork_as("hog", 50, true))
        return;
    for (char job; read(fds[0], &job, 1) > 0;) {
        // The cycle that asked must be over, also on an emulated CPU.
        usleep((job == 't' ? stall_ns : job == 'i' ? period_ns / 8 : period_ns / 3) / 1000);
        if (job == 't')
            check(write(master_fd, "\n", 1) > 0);
        else if (job == 'i')
            notify(crowded_fd);
        else
            crunch();
    }
    _exit(0);
}

static void start_servers(void)
{
    int to[2], from[2], listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in place = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    check(pipe(to) == 0 && pipe(from) == 0);
    if (has_cause("pipe") && fork_as("server", 40, false))
        serve(to[0], from[1], retry);
    pipe_fds[0] = from[0];
    pipe_fds[1] = to[1];
    if (!has_cause("tcp"))
        return;
    tcp_fd = socket(AF_INET, SOCK_STREAM, 0);
    check(bind(listener, (void *)&place, sizeof place) == 0 && listen(listener, 1) == 0 &&
          getsockname(listener, (void *)&place, &(socklen_t){sizeof place}) == 0 &&
          connect(tcp_fd, (void *)&place, sizeof place) == 0);
    int served_fd = accept(listener, NULL, NULL);
    if (fork_as("database", 40, false))
        serve(served_fd, served_fd, slow_query);
}

// It skips the periods that the loop has missed, as a device would.
static void *produce(void *fd)
{
    become("producer", 60, false);
    for (int64_t next_ns = now_ns() + period_ns;; next_ns += period_ns) {
        struct timespec next = as_time(next_ns);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
        if (*produced_ns)
            continue;
        *produced_ns = now_ns();
        pthread_mutex_lock(&tick_lock);
        ticks++;
        pthread_mutex_unlock(&tick_lock);
        pthread_cond_signal(&ticked);
        sem_post(&tick);
        if (fd)
            check(write(*(int *)fd, "\n", 1) > 0);
    }
    return NULL;
}

static void start_loop(void)
{
    pthread_t thread;
    due_ns = now_ns();
    struct itimerspec every = {as_time(period_ns), as_time(due_ns + period_ns)};
    if (is(loop_kind, "timerfd") || is(loop_kind, "epoll")) {
        wait_fd = timerfd_create(CLOCK_MONOTONIC, 0);
        timerfd_settime(wait_fd, TFD_TIMER_ABSTIME, &every, NULL);
        epoll_ctl(epoll_fd = epoll_create1(0), EPOLL_CTL_ADD, wait_fd,
                  &(struct epoll_event){EPOLLIN});
    } else if (is(loop_kind, "signal") || is(loop_kind, "pause")) {
        timer_t timer;
        sigset_t none = {0};
        signal(SIGALRM, ignore);
        if (is(loop_kind, "pause"))
            pthread_sigmask(SIG_SETMASK, &none, NULL);
        timer_create(CLOCK_MONOTONIC, NULL, &timer);
        timer_settime(timer, TIMER_ABSTIME, &every, NULL);
    } else if (is(loop_kind, "device")) {
        int master_fd = posix_openpt(O_RDWR);
        check(unlockpt(master_fd) == 0);
        wait_fd = open(ptsname(master_fd), O_RDWR | O_NOCTTY);
        if (fork_as("producer", 60, false))
            produce(&master_fd);
    } else if (is(loop_kind, "condition") || is(loop_kind, "semaphore")) {
        pthread_create(&thread, NULL, produce, NULL);
    }
}

// Returns when the cycle was due. A timer's is the first expiry that the last wait has not seen.
OWN int64_t await_cycle(void)
{
    uint64_t count = 1;
    int64_t first_ns = due_ns + period_ns;
    *produced_ns = 0;
    if (is(loop_kind, "until") && now_ns() > first_ns) {
        // As C++'s sleep_until, it makes no call.
    } else if (is(loop_kind, "pause")) {
        pause();
        count = (now_ns() - due_ns) / period_ns;
        first_ns = due_ns + (int64_t)count * period_ns;
    } else if (is(loop_kind, "absolute") || is(loop_kind, "wall-clock") || is(loop_kind, "until")) {
        struct timespec wall, next;
        clock_gettime(CLOCK_REALTIME, &wall);
        static int64_t offset_ns;
        if (!offset_ns && is(loop_kind, "wall-clock"))
            offset_ns = wall.tv_sec * INT64_C(1000000000) + wall.tv_nsec - now_ns();
        next = as_time(first_ns + offset_ns);
        clock_nanosleep(offset_ns ? CLOCK_REALTIME : CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
    } else if (is(loop_kind, "relative") || is(loop_kind, "poll")) {
        first_ns = now_ns() + period_ns;
        is(loop_kind, "poll") ? poll(NULL, 0, (int)(period_ns / 1000000))
                              : usleep(period_ns / 1000);
    } else if (is(loop_kind, "timerfd") || is(loop_kind, "epoll")) {
        if (is(loop_kind, "epoll"))
            epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1);
        check(read(wait_fd, &count, sizeof count) > 0);
    } else if (is(loop_kind, "signal")) {
        sigset_t alarms = {0};
        siginfo_t signal;
        sigaddset(&alarms, SIGALRM);
        sigwaitinfo(&alarms, &signal);
        count += signal.si_overrun;
    } else if (is(loop_kind, "condition")) {
        pthread_mutex_lock(&tick_lock);
        for (; !ticks; pthread_cond_wait(&ticked, &tick_lock))
            continue;
        ticks--;
        pthread_mutex_unlock(&tick_lock);
    } else {
        check(is(loop_kind, "device") ? read(wait_fd, &count, sizeof count) > 0
                                      : sem_wait(&tick) == 0);
    }
    due_ns += (int64_t)count * period_ns;
    return *produced_ns ?: first_ns;
}

// What must begin before the cycle that it is to hold up.
static void prepare(const char *cause)
{
    keeper_job = cause;
    if (is(cause, "lock") || is(cause, "rwlock") || is(cause, "inversion") || is(cause, "deadlock"))
        sem_post(&keeper_turn);
    if (is(cause, "preempted") || is(cause, "interrupts-off"))
        check(write(hog_fd, cause, 1) > 0);
}

OWN void work(const char *cause)
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    pthread_rwlock_rdlock(&index_lock);
    pthread_rwlock_unlock(&index_lock);
    if (has_cause("pipe"))
        ask(pipe_fds[1], pipe_fds[0], is(cause, "pipe"));
    if (has_cause("tcp"))
        ask(tcp_fd, tcp_fd, is(cause, "tcp"));
    static const struct {
        const char *cause;
        void (*job)(void);
    } jobs[] = {{"own", resize},        {"polling", poll_flag}, {"sleep", retry},
                {"fault", touch_pages}, {"disk", save},         {"sensor", read_sensor}};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        if (is(cause, jobs[i].cause))
            jobs[i].job();
    if (has_cause("hang"))
        delegate(is(cause, "hang"));
    if (is(cause, "slower"))
        period_ns *= 5;
    if (is(cause, "interrupt"))
        expire(storm_fd);
    compute(has_cause("behind")                             ? period_ns / 4 * 5
            : is(cause, "throttled")                        ? 3 * period_ns
            : has_cause("slower") || is(loop_kind, "until") ? period_ns / 3
                                                            : period_ns / 20);
}

int main(int argc, char **argv)
{
    check(argc >= 3);
    loop_kind = argv[1];
    period_ns = (int64_t)(strtod(argv[2], NULL) * 1e6);
    const char *stall_ms = getenv("STALL_MS");
    stall_ns = stall_ms ? strtol(stall_ms, NULL, 10) * 1000000 : STALL_PERIODS * period_ns;
    causes = argv + 3;
    produced_ns =
        mmap(NULL, sizeof *produced_ns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sigset_t alarms = {0};
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarms, NULL);
    sem_init(&keeper_turn, 0, 0);
    sem_init(&video_turn, 0, 0);
    sem_init(&tick, 0, 0);
    if (has_cause("interrupts-off"))
        crowd(crowded_fd = eventfd(0, 0), notify);
    if (has_cause("interrupt"))
        crowd(storm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK), expire);
    start_hog();
    start_servers();
    pthread_t thread;
    pthread_create(&thread, NULL, keep, NULL);
    pthread_create(&thread, NULL, play, NULL);
    become("control", 30, true);
    // For an attach, and for the threads to settle.
    check(!getenv("AWAITS") || (puts("ready") > 0 && fflush(stdout) == 0 && getchar() != EOF));
    for (int i = 0; i < 5; i++)
        usleep(getenv("SLOW_START") ? 100000 : 10000);
    start_loop();
    int count = SPACING * (argc - 1);
    check(count <= MAX_CYCLES);
    int64_t lengths_ns[MAX_CYCLES], free_ns = 0;
    for (int cycle = 0; cycle < count; cycle++) {
        int64_t begin_ns = await_cycle();
        // Without root, nothing but the thread's running shows that its timer has expired.
        begin_ns = getenv("FROM_RUNNING") ? now_ns() : begin_ns;
        int turn = (cycle + 1) / SPACING;
        const char *cause = turn && turn < argc - 2 ? causes[turn - 1] : "";
        work(cycle % SPACING ? "" : cause);
        if (cycle % SPACING == SPACING - 1)
            prepare(cause);
        lengths_ns[cycle] = now_ns() - (begin_ns > free_ns ? begin_ns : free_ns);
        free_ns = now_ns();
    }
    for (int cycle = 0; cycle < count && !getenv("QUIET"); cycle++)
        printf("cycle %d %.6f\n", cycle, lengths_ns[cycle] / 1e9);
    fflush(stdout);
    // Shutting down is no cycle.
    SPIN(2 * period_ns);
    return 0;
}
