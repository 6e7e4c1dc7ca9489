// Notices that the application confines itself, before that takes effect.
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "agent/probe/link.h"
#include "agent/probe/next.h"
#include "agent/probe/reserve.h"

typedef long forwarder(long, long, long, long, long, long, long, long);

// This is the last chance for system calls.
__attribute__((noinline)) static long confine(forwarder *function, long a, long b, long c, long d,
                                              long e, long f)
{
    struct link *link = link_get();
    if (link && link->heap)
        reserve_fill(RESERVE_LARGE);
    system_confine();
    long result = function(a, b, c, d, e, f, 0, 0);
    // Libraries try what the kernel knows with calls that must fail.
    if ((int)result < 0)
        system_release();
    return result;
}

WRAPPER(long, syscall, "syscall", long number, long a, long b, long c, long d, long e, long f,
        long g)
{
    forwarder *function = NEXT_OPTIONAL(syscall);
    if ((number == SYS_seccomp && (unsigned)a <= SECCOMP_SET_MODE_FILTER) ||
        (number == SYS_prctl && (int)a == PR_SET_SECCOMP))
        return confine(function, number, a, b, c, d, e);
    return function(number, a, b, c, d, e, f, g);
}

#define WRAP_PRCTL(name)                                                                           \
    WRAPPER(long, name, #name, long option, long a, long b, long c, long d)                        \
    {                                                                                              \
        forwarder *function = NEXT_OPTIONAL(name);                                                 \
        return (int)option == PR_SET_SECCOMP ? confine(function, option, a, b, c, d, 0)            \
                                             : function(option, a, b, c, d, 0, 0, 0);              \
    }

WRAP_PRCTL(prctl)
#if __SIZEOF_POINTER__ == 4
WRAP_PRCTL(__prctl_time64)
#endif
