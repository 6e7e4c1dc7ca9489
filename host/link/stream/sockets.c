#include "host/link/stream/sockets.h"

#include <errno.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/socket.h>

#include "host/base/error.h"

bool sockets_socket_pair(int *near_fd, int *far_fd, GError **error)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_fail(error, "cannot create a socket: %s", g_strerror(errno));
    g_unix_set_fd_nonblocking(fds[0], true, NULL);
    *near_fd = fds[0];
    *far_fd = fds[1];
    return true;
}

GThread *sockets_thread_new(const char *name, GThreadFunc function, void *data, GError **error)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    g_autoptr(GError) cause = NULL;
    GThread *thread = g_thread_try_new(name, function, data, &cause);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!thread)
        (void)error_fail(error, "cannot start a thread: %s", cause->message);
    return thread;
}

gint64 sockets_deadline_us(gint64 duration_ms)
{
    return g_get_monotonic_time() + duration_ms * 1000;
}

int sockets_left_ms(gint64 deadline_us)
{
    gint64 left_ms = (deadline_us - g_get_monotonic_time() + 999) / 1000;
    return CLAMP(left_ms, 0, G_MAXINT);
}
