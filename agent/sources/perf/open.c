#include "agent/sources/perf/open.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/cores.h"
#include "agent/os/system.h"
#include "agent/sources/source.h"

struct perf_event_attr perf_software_attr(unsigned config)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = config,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID,
        .sample_id_all = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

// Drops the next thing that may have caused the refusal, newest kernel features first.
static bool give_up_something(struct perf_event_attr *attr, int cause)
{
    // Linux 7.3 also refuses the kernel's part of a call chain where it would be empty.
    if ((cause == EACCES || cause == EPERM) && !attr->exclude_kernel)
        return (attr->exclude_kernel = attr->exclude_callchain_kernel = 1);
    if (cause != EINVAL && cause != EOPNOTSUPP)
        return false;
    if (attr->sample_regs_user & arch.registers.optional)
        attr->sample_regs_user &= ~arch.registers.optional;
    else if (attr->read_format & PERF_FORMAT_LOST)
        attr->read_format &= ~PERF_FORMAT_LOST;
    else if (attr->inherit_thread)
        attr->inherit_thread = 0;
    else if (attr->context_switch)
        attr->context_switch = 0;
    else
        return false;
    return true;
}

static int open_event(struct perf_event_attr *attr, int pid, int cpu, int leader_fd)
{
    int fd;
    do
        fd = syscall(SYS_perf_event_open, attr, pid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
    while (fd < 0 && give_up_something(attr, errno));
    return fd;
}

// On Intel's hybrid CPUs an event goes to the big cores' PMU, unless it names another.
int perf_open_member(struct perf_event_attr *attr, int pid, int cpu, int leader_fd)
{
    int fd = open_event(attr, pid, cpu, leader_fd);
    if (fd >= 0 || errno != ENOENT || !source_table_is_whole ||
        (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE &&
         attr->type != PERF_TYPE_RAW))
        return fd;
    char path[80];
    snprintf(path, sizeof path, CORES_PMUS "/%s/type", cores_pmu(cpu));
    uint64_t type = system_read_number(path, "", 0);
    struct perf_event_attr named = *attr;
    if (attr->type == PERF_TYPE_RAW)
        named.type = type;
    else
        named.config |= type << 32;
    errno = ENOENT;
    return type ? open_event(&named, pid, cpu, leader_fd) : -1;
}

int perf_open(struct perf_event_attr *attr, int pid, int cpu)
{
    return perf_open_member(attr, pid, cpu, -1);
}

bool perf_explain(int cause, int level, struct problem *problem)
{
    long long paranoid = system_read_number("/proc/sys/kernel/perf_event_paranoid", "", LLONG_MIN);
    if ((cause == EACCES || cause == EPERM) && paranoid > level && geteuid() != 0)
        return problem_set(problem,
                           "kernel.perf_event_paranoid is %lld. Rerun with -sudo, or set it to %d.",
                           paranoid, level > 0);
    switch (cause) {
    case EACCES:
    case EPERM:
        return problem_set(problem,
                           "a security policy forbids perf_event_open. Rerun with -sudo or, in a "
                           "container, add the PERFMON capability.");
    case ENOSYS: // also from an architecture's perf events, until they could copy stacks
        if (paranoid == LLONG_MIN)
            return problem_set(problem, "its kernel has no perf events. Build it with "
                                        "CONFIG_PERF_EVENTS=y.");
        __attribute__((fallthrough));
    case EINVAL:
    case E2BIG:
    case ENOENT:
    case EOPNOTSUPP:
        return problem_set(problem,
                           "its kernel cannot sample user stacks on the monotonic clock. "
                           "That takes Linux 4.1; on s390x 4.15, RISC-V 5.4 and MIPS 5.13.");
    case EMFILE:
    case ENFILE:
        return problem_set(problem, "too many open files. Raise the limit with ulimit -n.");
    default:
        return problem_set(problem, "perf_event_open failed: %s.", strerror(cause));
    }
}
