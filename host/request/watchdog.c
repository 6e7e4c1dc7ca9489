#include "host/request/watchdog.h"

#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "host/base/memory_limit.h"

#define PERIOD_US (50 * G_TIME_SPAN_MILLISECOND)
#define SLACK_BYTES UINT64_C(500000000)

static void *watch(void *unused)
{
    uint64_t most_bytes = 2 * memory_limit_bytes() + SLACK_BYTES;
    while (memory_limit_used_bytes() <= most_bytes)
        g_usleep(PERIOD_US);
    dprintf(STDERR_FILENO,
            "sonde: stopped at %" PRIu64 " MB of memory, which a damaged binary can cause. The "
            "recording is kept. If this machine has more to spare, set " MEMORY_LIMIT_VARIABLE
            ".\n",
            most_bytes / 1000000);
    _exit(1);
    return unused;
}

// The thread must take none of the signals that a collection reads from a descriptor.
static void *start(void *unused)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    GThread *thread = g_thread_new("watchdog", watch, unused);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return thread;
}

void watchdog_start(void)
{
    static GOnce once = G_ONCE_INIT;
    g_once(&once, start, NULL);
}
