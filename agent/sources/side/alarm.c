#include "agent/sources/side/alarm.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/os/system.h"
#include "agent/sources/perf/open.h"

// To be polled, the event would need a ring of locked memory. The main loop wakes for SIGCHLD, and
// does not mind if no child has changed.
void side_alarm_set(struct side_alarm *alarm, uint32_t tid, uint32_t after_ns)
{
    if (alarm->after_ns)
        return;
    struct perf_event_attr attr = perf_software_attr(PERF_COUNT_SW_CPU_CLOCK);
    attr.exclude_kernel = 0;
    attr.sample_period = alarm->after_ns = after_ns;
    int fd = alarm->fd = perf_open(&attr, tid, -1);
    fcntl(fd, F_SETSIG, SIGCHLD);
    fcntl(fd, F_SETOWN, getpid());
    fcntl(fd, F_SETFL, O_ASYNC);
    ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
}

void side_alarm_clear(struct side_alarm *alarm)
{
    if (alarm->after_ns)
        fd_close(&alarm->fd);
    alarm->after_ns = 0;
}

// The count is kept by another clock than the timer.
bool side_alarm_has_rung(const struct side_alarm *alarm)
{
    uint64_t used_ns;
    return alarm->after_ns && read(alarm->fd, &used_ns, sizeof used_ns) > 0 &&
           used_ns >= alarm->after_ns - alarm->after_ns / 8;
}
