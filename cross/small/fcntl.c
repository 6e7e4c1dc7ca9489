// fcntl for cross/sysroot, with only the commands that take an int or nothing. musl's also has the
// locks, the owners, and fallbacks for kernels before 2.6.24.
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...);

int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    int argument = va_arg(rest, int);
    va_end(rest);
#ifdef SYS_fcntl64
    return syscall(SYS_fcntl64, fd, command, argument);
#else
    return syscall(SYS_fcntl, fd, command, argument);
#endif
}
