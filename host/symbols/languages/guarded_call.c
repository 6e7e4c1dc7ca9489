#include "host/symbols/languages/guarded_call.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CPU_US = 50000, // a real symbol takes under a millisecond
    MAX_TEXT_BYTES = 4095,
};

struct child {
    pid_t parent, pid; // after a fork, the child is another process's
    int fd;
};

struct request {
    guarded_function *function;
    char text[MAX_TEXT_BYTES + 1];
};

// Holds no descriptor but the socket, so that it keeps no pipe or lock of its parent's open.
static _Noreturn void serve(int fd)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGVTALRM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGVTALRM, SIG_DFL);
    dup2(fd, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    GString *out = g_string_new("");
    for (struct request request; recv(STDIN_FILENO, &request, sizeof request, 0) > 0;) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = MAX_CPU_US}, NULL);
        request.function(request.text, g_string_truncate(out, 0));
        send(STDIN_FILENO, out->str, out->len + 1, MSG_NOSIGNAL); // an empty message means the end
    }
    _exit(0);
}

static bool start(struct child *child)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0)
        return false;
    pid_t pid = fork();
    if (!pid)
        serve(fds[1]);
    close(fds[1]);
    if (pid < 0)
        close(fds[0]);
    else
        *child = (struct child){getpid(), pid, fds[0]};
    return pid > 0;
}

static void ask(struct child *child, const struct request *request, GString *out)
{
    g_autofree char *answer = g_malloc(GUARDED_MAX_BYTES + 1);
    size_t size = offsetof(struct request, text) + strlen(request->text) + 1;
    ssize_t got = TEMP_FAILURE_RETRY(send(child->fd, request, size, MSG_NOSIGNAL));
    if (got > 0)
        got = TEMP_FAILURE_RETRY(recv(child->fd, answer, GUARDED_MAX_BYTES + 1, 0));
    if (got > 0) {
        g_string_append_len(out, answer, got - 1);
        return;
    }
    shutdown(child->fd, SHUT_RDWR);
    close(child->fd);
    TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    *child = (struct child){0};
}

void guarded_call(guarded_function *function, const char *text, GString *out)
{
    // A fork for each call would take milliseconds, and a large C++ program needs thousands.
    static GMutex lock;
    static struct child child;
    struct request request = {.function = function};
    if (g_strlcpy(request.text, text, sizeof request.text) > MAX_TEXT_BYTES)
        return;
    g_mutex_lock(&lock);
    if (child.parent == getpid() || start(&child))
        ask(&child, &request, out);
    g_mutex_unlock(&lock);
}
