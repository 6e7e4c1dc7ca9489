#include "agent/os/spare_time.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/os/system.h"
#include "proto/clock.h"

#define MAX_CREDIT_NS ((int64_t)(5 * NS_PER_MS))

// The fourth field counts the threads that run or are ready, the agent among them.
static bool has_cpu_to_itself(void)
{
    char load[96];
    system_read_field("/proc/loadavg", "", load, sizeof load);
    load[strcspn(load, "/")] = '\0';
    cpu_set_t allowed = {{1}};
    sched_getaffinity(0, sizeof allowed, &allowed);
    return strtol(strrchr(load, ' ') ?: "0", NULL, 10) <= CPU_COUNT(&allowed);
}

bool spare_time_begin(struct spare_time *time, unsigned shift)
{
    uint64_t now_ns = system_now_ns();
    time->credit_ns += (now_ns - time->checked_ns) >> shift;
    time->credit_ns = MIN(time->credit_ns, MAX_CREDIT_NS);
    time->checked_ns = now_ns;
    return time->credit_ns > 0 || has_cpu_to_itself();
}

void spare_time_end(struct spare_time *time)
{
    if (time->credit_ns > 0)
        time->credit_ns -= system_now_ns() - time->checked_ns;
}
