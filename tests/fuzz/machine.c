#include "tests/fuzz/machine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/clock.h"
#include "tests/fuzz/fuzz.h"

static struct {
    bool is_on;
    int first_fd, signal_fds[2];
    uint64_t now_ns;
    void (*on_wait)(struct pollfd *fds);
    bool has_child, has_exited;
} machine;

int __real_pipe2(int fds[2], int flags);
int __real_openat64(int dir_fd, const char *path, int flags, ...);
int __real_stat64(const char *path, struct stat *status);
DIR *__real_opendir(const char *path);

void machine_start(void (*on_wait)(struct pollfd *fds))
{
    signal(SIGPIPE, SIG_IGN);
    machine = (typeof(machine)){.is_on = true, .now_ns = NS_PER_S, .on_wait = on_wait};
    FUZZ_CHECK(__real_pipe2(machine.signal_fds, O_NONBLOCK) == 0);
    machine.first_fd = machine.signal_fds[0];
}

void machine_stop(void)
{
    closefrom(machine.first_fd);
    machine.is_on = false;
}

void machine_signal(int number)
{
    struct signalfd_siginfo info = {.ssi_signo = number};
    FUZZ_CHECK(write(machine.signal_fds[1], &info, sizeof info) == sizeof info);
}

static int fail(int cause)
{
    errno = cause;
    return -1;
}

// clang-format off
#define ANSWER(name, value) long __wrap_##name(void) { return (value); }
#define FORBID(name) void __wrap_##name(void) { FUZZ_CHECK(!#name); }

ANSWER(prctl, 0)
ANSWER(ioctl, 0)
ANSWER(sigprocmask, 0)
ANSWER(setrlimit64, 0)
ANSWER(setpriority, 0)
ANSWER(sched_setaffinity, 0)
ANSWER(signalfd, machine.signal_fds[0])
ANSWER(socket, eventfd(0, EFD_NONBLOCK))
ANSWER(bind, 0)
ANSWER(listen, 0)
ANSWER(setsockopt, 0)
ANSWER(accept4, fail(EAGAIN))
ANSWER(posix_openpt, fuzz_file("output", 6))
ANSWER(unlockpt, 0)
ANSWER(lchown, 0)
ANSWER(readlink, fail(ENOENT))
ANSWER(readlinkat, fail(ENOENT))
ANSWER(process_vm_readv, fail(ENOSYS))
ANSWER(inotify_init1, fail(ENOSYS))
ANSWER(waitpid, machine.has_child = false)
// What only a child calls, and other ways to the same ends.
FORBID(execv)
FORBID(execve)
FORBID(setsid)
FORBID(chdir)
FORBID(connect)
FORBID(ptrace)
FORBID(killpg)
FORBID(sched_setscheduler)
// clang-format on

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    machine.now_ns += clock == CLOCK_THREAD_CPUTIME_ID ? 10 * NS_PER_MS : 1000;
    *time = (struct timespec){machine.now_ns / NS_PER_S, machine.now_ns % NS_PER_S};
    return 0;
}

// Everything is always ready, a little later.
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    FUZZ_CHECK(timeout_ms >= 0);
    machine.now_ns += count ? 120 * NS_PER_MS : NS_PER_S;
    for (nfds_t i = 0; i < count; i++)
        fds[i].revents = fds[i].events;
    if (count && machine.on_wait)
        machine.on_wait(fds);
    return count;
}

pid_t __wrap_fork(void)
{
    machine.has_child = true;
    machine.has_exited = false;
    return MACHINE_PID;
}

int __wrap_kill(pid_t pid, int number)
{
    FUZZ_CHECK(pid == MACHINE_PID);
    if (number && !machine.has_exited)
        machine_signal(SIGCHLD);
    machine.has_exited |= number != 0;
    return 0;
}

int __wrap_waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    (void)type, (void)id, (void)options;
    *info = (siginfo_t){.si_code = CLD_KILLED};
    info->si_pid = machine.has_child && machine.has_exited ? MACHINE_PID : 0;
    return machine.has_child ? 0 : fail(ECHILD);
}

pid_t __wrap_wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    (void)options;
    *status = SIGTERM;
    if (usage)
        *usage = (struct rusage){0};
    machine.has_child = false;
    return pid;
}

// A perf event is a file of zeros: an empty ring.
long __wrap_syscall(long number, const struct perf_event_attr *attr)
{
    if (number != SYS_perf_event_open)
        return fail(number == SYS_ptrace ? ESRCH : EPERM);
    if (attr->type > PERF_TYPE_RAW || attr->sample_period >> 63)
        return fail(attr->type > PERF_TYPE_RAW ? ENOENT : EINVAL);
    int fd = fuzz_file(NULL, 0);
    return ftruncate(fd, 4096) == 0 ? fd : -1;
}

// The application holds the other end, and has written something.
int __wrap_pipe2(int fds[2], int flags)
{
    FUZZ_CHECK(__real_pipe2(fds, flags) == 0 && dup(fds[0]) >= 0);
    return write(dup(fds[1]), "output", 6) == 6 ? 0 : -1;
}

int __wrap_socketpair(int domain, int type, int protocol, int fds[2])
{
    (void)domain, (void)type, (void)protocol;
    return __real_pipe2(fds, 0);
}

const char *__wrap_ptsname(void)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/terminal", fuzz_scratch());
    close(creat(path, 0600));
    return path;
}

int __wrap_openat64(int dir_fd, const char *path, int flags)
{
    // This machine has no uprobes, and nothing else is written to in this way.
    if (strcmp(path, "../uprobe_events") == 0) {
        errno = ENOENT;
        return -1;
    }
    FUZZ_CHECK(!(flags & (O_ACCMODE | O_CREAT | O_TRUNC)));
    bool stays = *path != '/' && dir_fd != AT_FDCWD && !strstr(path, "..");
    return __real_openat64(dir_fd, stays ? path : fuzz_confine(path, false), flags);
}

int __wrap_stat64(const char *path, struct stat *status)
{
    return __real_stat64(fuzz_confine(path, false), status);
}

// libFuzzer calls it too.
DIR *__wrap_opendir(const char *path)
{
    return __real_opendir(machine.is_on ? fuzz_confine(path, false) : path);
}
