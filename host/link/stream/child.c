#include "host/link/stream/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/link/stream/sockets.h"
#include "host/link/stream/stderr_tail.h"

#define EXIT_WAIT_MS 300

struct child {
    pid_t pid; // 0 before it starts and once it is reaped
    int status;
    bool own_group;
    int lent_terminal_fd;
    int stderr_fd, stdout_fd, stream_fd;
    GThread *stderr_reader, *stdout_copier;
    struct stderr_tail stderr_tail;
};

static struct child *child_new(bool own_group)
{
    struct child *child = g_new0(struct child, 1);
    child->own_group = own_group;
    child->lent_terminal_fd = child->stderr_fd = child->stdout_fd = child->stream_fd = -1;
    return child;
}

enum {
    CHECKED_FDS = 256 // sonde's own have the lowest free numbers
};

static bool was_inherited[CHECKED_FDS];

__attribute__((constructor)) static void note_inherited(void)
{
    for (int fd = 0; fd < CHECKED_FDS; fd++)
        was_inherited[fd] = fcntl(fd, F_GETFD) >= 0;
}

// GLib reads files without O_CLOEXEC, which another thread may be doing just now.
static void close_strays(posix_spawn_file_actions_t *actions, int kept_fd)
{
    int limit = getdtablesize();
    for (int fd = STDERR_FILENO + 1; fd < MIN(CHECKED_FDS, limit); fd++)
        if (!was_inherited[fd] && fd != kept_fd)
            posix_spawn_file_actions_addclose(actions, fd);
}

// Destroys `actions`.
static bool spawn(struct child *child, const char *const *argv, posix_spawn_file_actions_t *actions,
                  GError **error)
{
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (child->own_group ? POSIX_SPAWN_SETPGROUP : 0));
    pid_t pid;
    int failure = posix_spawnp(&pid, argv[0], actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(actions);
    if (failure)
        return error_fail(error, "cannot run %s: %s", argv[0], g_strerror(failure));
    child->pid = pid;
    return true;
}

static void *read_stderr(void *data)
{
    struct child *child = data;
    struct pollfd readable = {.fd = child->stderr_fd, .events = POLLIN};
    for (;;) {
        char bytes[4096];
        ssize_t length = read(child->stderr_fd, bytes, sizeof bytes);
        if (length > 0)
            stderr_tail_append(&child->stderr_tail, bytes, length);
        else if (length < 0 && errno == EAGAIN)
            poll(&readable, 1, -1);
        else
            return NULL;
    }
}

// A socket rather than a pipe: shutting it down ends the reader after the bytes already written,
// even if a grandchild still holds the other end.
static void stop_reading_stderr(struct child *child)
{
    if (!child->stderr_reader)
        return;
    shutdown(child->stderr_fd, SHUT_RD);
    g_thread_join(g_steal_pointer(&child->stderr_reader));
}

static bool send_all(int fd, const char *bytes, size_t size)
{
    while (size) {
        ssize_t sent = send(fd, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return false;
        if (sent < 0)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        bytes += MAX(sent, 0);
        size -= MAX(sent, 0);
    }
    return true;
}

// The command's output has a socket of its own. With one for both directions, a program that makes
// its output non-blocking, as ssh does, would do that to the input of a whole pipeline.
static void *copy_stdout(void *data)
{
    struct child *child = data;
    for (bool goes_on = true; goes_on;) {
        char bytes[1 << 16];
        poll(&(struct pollfd){.fd = child->stdout_fd, .events = POLLIN}, 1, -1);
        ssize_t length = read(child->stdout_fd, bytes, sizeof bytes);
        goes_on =
            length > 0 ? send_all(child->stream_fd, bytes, length) : length && errno == EAGAIN;
    }
    shutdown(child->stream_fd, SHUT_RDWR);
    shutdown(child->stdout_fd, SHUT_RDWR);
    return NULL;
}

static void stop_copying_stdout(struct child *child)
{
    if (!child->stdout_copier)
        return;
    shutdown(child->stdout_fd, SHUT_RDWR);
    shutdown(child->stream_fd, SHUT_RDWR);
    g_thread_join(g_steal_pointer(&child->stdout_copier));
}

static bool spawn_command(struct child *child, const char *const *argv, int stream_fd,
                          GError **error)
{
    int stdout_fd, stderr_fd;
    if ((child->stream_fd = fcntl(stream_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_fail(error, "cannot run %s: %s", argv[0], g_strerror(errno));
    if (!sockets_socket_pair(&child->stdout_fd, &stdout_fd, error))
        return false;
    if (!sockets_socket_pair(&child->stderr_fd, &stderr_fd, error)) {
        close(stdout_fd);
        return false;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, stream_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stderr_fd, STDERR_FILENO);
    close_strays(&actions, -1);
    bool started = spawn(child, argv, &actions, error);
    close(stdout_fd);
    close(stderr_fd);
    if (started)
        child->stdout_copier = sockets_thread_new("link-stdout", copy_stdout, child, error);
    if (child->stdout_copier)
        child->stderr_reader = sockets_thread_new("link-stderr", read_stderr, child, error);
    return child->stderr_reader;
}

static bool spawn_agent(struct child *child, const char *const *path, int stream_fd, GError **error)
{
    g_autofree char *number = g_strdup_printf("%d", stream_fd);
    g_autofree char *cache_dir = g_build_filename(g_get_user_cache_dir(), "sonde", NULL);
    g_mkdir_with_parents(cache_dir, 0700);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    // Onto itself: this clears close-on-exec, and covers none of the descriptors that we inherited.
    posix_spawn_file_actions_adddup2(&actions, stream_fd, stream_fd);
    close_strays(&actions, stream_fd);
    return spawn(child, (const char *[]){*path, "--serve-fd", number, cache_dir, NULL}, &actions,
                 error);
}

static struct child *start(bool own_group, typeof(spawn_command) *spawn_with_stream,
                           const char *const *argv, int *fd, GError **error)
{
    int near_fd, far_fd;
    if (!sockets_socket_pair(&near_fd, &far_fd, error))
        return NULL;
    struct child *child = child_new(own_group);
    bool started = spawn_with_stream(child, argv, far_fd, error);
    close(far_fd);
    if (!started) {
        close(near_fd);
        child_free(child, 0);
        return NULL;
    }
    *fd = near_fd;
    return child;
}

struct child *child_new_command(const char *const *argv, int *fd, GError **error)
{
    return start(true, spawn_command, argv, fd, error);
}

struct child *child_new_agent(const char *path, int *fd, GError **error)
{
    return start(false, spawn_agent, &path, fd, error);
}

static bool reap(struct child *child, int limit_ms)
{
    gint64 deadline_us = sockets_deadline_us(limit_ms);
    for (gulong pause_us = 100; child->pid; pause_us = MIN(2 * pause_us, 10000)) {
        if (waitpid(child->pid, &child->status, WNOHANG) != 0)
            child->pid = 0;
        else if (sockets_left_ms(deadline_us) == 0)
            return false;
        else
            g_usleep(pause_us);
    }
    return true;
}

static void send_signal(const struct child *child, int signal_number)
{
    kill(child->own_group ? -child->pid : child->pid, signal_number);
}

void child_free(struct child *child, int grace_ms)
{
    if (!child)
        return;
    child_reclaim_terminal(child);
    if (!reap(child, grace_ms)) {
        send_signal(child, SIGTERM);
        send_signal(child, SIGCONT);
    }
    if (!reap(child, EXIT_WAIT_MS)) {
        send_signal(child, SIGKILL);
        reap(child, EXIT_WAIT_MS);
    }
    stop_reading_stderr(child);
    stop_copying_stdout(child);
    const int fds[] = {child->stderr_fd, child->stdout_fd, child->stream_fd};
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    g_free(child);
}

static bool is_stopped_by_terminal(const struct child *child)
{
    siginfo_t info = {0};
    return waitid(P_PID, child->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid &&
           (info.si_status == SIGTTIN || info.si_status == SIGTTOU);
}

bool child_lend_terminal(struct child *child)
{
    if (!child->pid)
        return false;
    if (child->lent_terminal_fd < 0) {
        if (!is_stopped_by_terminal(child))
            return false;
        int terminal_fd = open("/dev/tty", O_RDWR | O_CLOEXEC);
        if (terminal_fd < 0)
            return false;
        // In the background, or while another link's command is asking, it has to wait its turn.
        if (tcgetpgrp(terminal_fd) != getpgrp() || tcsetpgrp(terminal_fd, child->pid) < 0) {
            close(terminal_fd);
            return true;
        }
        child->lent_terminal_fd = terminal_fd;
    }
    // Every time: ssh catches the signal and stops itself a little later than the shell above it.
    send_signal(child, SIGCONT);
    return true;
}

void child_reclaim_terminal(struct child *child)
{
    if (child->lent_terminal_fd < 0)
        return;
    sigset_t stop, previous;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &stop, &previous);
    tcsetpgrp(child->lent_terminal_fd, getpgrp());
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    close(child->lent_terminal_fd);
    child->lent_terminal_fd = -1;
}

char *child_explain_end(struct child *child)
{
    bool ended = reap(child, EXIT_WAIT_MS);
    if (ended)
        stop_reading_stderr(child);
    const char *subject = child->own_group ? "the command" : "the agent";
    if (ended && WIFSIGNALED(child->status))
        return g_strdup_printf("%s was killed by signal %d", subject, WTERMSIG(child->status));
    char *last_words = stderr_tail_text(&child->stderr_tail);
    if (last_words)
        return last_words;
    if (ended)
        return g_strdup_printf("%s exited with status %d", subject, WEXITSTATUS(child->status));
    return g_strdup_printf("%s gave no reason", subject);
}
