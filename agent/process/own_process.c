#include "agent/process/own_process.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/os/system.h"
#include "proto/format.h"

enum {
    SHORTEST_SLICE_NS = 100000
};

// Signals are blocked, never ignored or caught, so the application gets the dispositions that it
// would have had without us.
int own_process_begin(struct inheritance *inheritance)
{
    static const int signals[] = {SIGCHLD, SIGTERM, SIGHUP,  SIGINT,
                                  SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2};
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaddset(&mask, signals[i]);
    sigprocmask(SIG_BLOCK, &mask, &inheritance->signal_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->child_action);

    getrlimit(RLIMIT_NOFILE, &inheritance->open_files);
    rlim_t most = inheritance->open_files.rlim_max;
    rlim_t allowed = system_read_number("/proc/sys/fs/nr_open", "", 0);
    // Only root may go past the hard limit.
    if (allowed <= most || setrlimit(RLIMIT_NOFILE, &(struct rlimit){allowed, allowed}) != 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    return signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
}

void own_process_undo(const struct inheritance *inheritance)
{
    setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
}

// musl's sched_setscheduler always fails.
static bool run_in_real_time(int priority)
{
    return syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &priority) == 0;
}

void own_process_hurry(const Pb__Start *start)
{
    if (!start->agent_priority)
        run_in_real_time(1);
}

// Since Linux 6.6 a thread that wakes may have to wait until another one blocks. From 6.12 on, a
// short time slice lets it run at once.
void own_process_wake_promptly(const Pb__Start *start)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attr;
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) != 0 || attr.policy != SCHED_OTHER)
        return;
    if (!attr.slice_ns) {
        // At real-time priority it would cause the waits that it records.
        if (!(start->sources & AGENT_WAITS))
            own_process_hurry(start);
        return;
    }
    attr.slice_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attr, 0);
}

bool own_process_schedule(const Pb__Start *start, struct problem *problem)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (size_t i = 0; i < start->n_agent_cpus; i++)
        CPU_SET(start->agent_cpus[i], &cpus);
    if (start->n_agent_cpus && sched_setaffinity(0, sizeof cpus, &cpus) != 0)
        return problem_set(problem,
                           "the agent cannot run on CPU %u. Give -agent-cpu one that is "
                           "online there.",
                           start->agent_cpus[0]);
    // A late agent loses samples, so by default it takes the best nice value if it may.
    int priority = start->agent_priority;
    int failed =
        priority > 0 ? !run_in_real_time(priority) : setpriority(PRIO_PROCESS, 0, priority ?: -20);
    return !failed || !priority ||
           problem_set(problem, "cannot set -agent-priority: %s. Log in as root, or leave it out.",
                       strerror(errno));
}
