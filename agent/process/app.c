#include "agent/process/app.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/sudo_user.h"
#include "agent/os/system.h"
#include "agent/process/probe_file.h"
#include "proto/clock.h"

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static const char *upload_hint(const Pb__Start *start)
{
    return start->relay_stdio ? ", or copy it there with -upload" : "";
}

// Not execvp: its errors do not say which file failed, and C libraries differ over scripts.
static bool find_program(const Pb__Start *start, char path[PATH_MAX], struct problem *problem)
{
    const char *name = start->argv[0];
    snprintf(path, PATH_MAX, "%s", name);
    if (strchr(name, '/'))
        return true;
    const char *dirs = getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";
    for (const char *dir = dirs;; dir++) {
        int length = strcspn(dir, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length ?: 1, length ? dir : ".", name);
        if (is_file(path) && access(path, X_OK) == 0)
            return true;
        if (!*(dir += length))
            break;
    }
    if (is_file(name))
        return problem_set(problem,
                           "it is not in PATH. Write ./%s for the file in the working "
                           "directory.",
                           name);
    return problem_set(problem, "it is not in PATH (%s). Give its full path%s.", dirs,
                       upload_hint(start));
}

static bool is_text(const char *path)
{
    char head[128];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, head, sizeof head);
    fd_close(&fd);
    return size >= 0 && !memchr(head, '\0', size);
}

static void explain_exec(const Pb__Start *start, const char *path, int cause,
                         struct problem *problem)
{
    if (cause == ENOENT && is_file(path))
        problem_set(problem, "its interpreter is missing. %s",
                    is_text(path) ? "Check its #! line, and that its lines do not end in CRLF."
                                  : "Build it for the target's C library, or link it statically.");
    else if (cause == ENOENT)
        problem_set(problem, "there is no such file. Check the path%s.", upload_hint(start));
    else if (cause == ENOEXEC)
        problem_set(problem, "it is not a program for %s. Build it for the target.", arch.name);
    else if (cause == EACCES)
        problem_set(problem, "it may not be executed. Check its mode, and that its file system is "
                             "not mounted noexec.");
    else
        problem_set(problem, "%s.", strerror(cause));
}

// In the child. Returns only on failure.
static void exec_program(const Pb__Start *start, const char *default_dir, const char *probe_setting,
                         struct problem *problem)
{
    const char *dirs[] = {default_dir, start->working_dir[0] ? start->working_dir : NULL};
    for (int i = 0; i < 2; i++)
        if (dirs[i] && chdir(dirs[i]) != 0) {
            problem_set(problem, "cannot enter %s: %s. Check -app-working-dir.", dirs[i],
                        strerror(errno));
            return;
        }
    char path[PATH_MAX];
    if ((dirs[0] || dirs[1]) && getcwd(path, sizeof path))
        setenv("PWD", path, 1);
    for (size_t i = 0; i < start->n_env; i++)
        putenv(start->env[i]);
    if (!find_program(start, path, problem))
        return;
    probe_file_arrange(start, probe_setting, path);

    // With a spare slot in front, for the shell that runs a script without a #! line.
    char **argv = (char **)must_alloc((start->n_argv + 2) * sizeof *argv) + 1;
    memcpy(argv, start->argv, start->n_argv * sizeof *argv);
    execv(path, argv);
    int cause = errno;
    if (cause == ENOEXEC && is_text(path)) {
        argv[-1] = "sh";
        argv[0] = path;
        execv("/bin/sh", argv - 1);
    }
    explain_exec(start, path, cause, problem);
}

bool app_fork(struct app *app, const Pb__Start *start, const int *stdio, const char *default_dir,
              const char *probe_setting, const struct inheritance *inheritance,
              struct problem *problem)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) != 0)
        return problem_set(problem, "%s.", strerror(errno));
    pid_t pid = fork();
    if (pid != 0) {
        int cause = errno;
        close(gate[1]);
        *app = (struct app){.pid = pid < 0 ? 0 : pid, .gate_fd = gate[0]};
        return pid > 0 || problem_set(problem, "cannot fork: %s.", strerror(cause));
    }
    close(gate[0]);
    if (app_has_own_session(start))
        setsid();
    if (stdio) {
        for (int fd = 0; fd < 3; fd++)
            dup2(stdio[fd], fd);
        ioctl(0, TIOCSCTTY, 0);
    }
    char go;
    if (read(gate[1], &go, 1) == 1) {
        own_process_undo(inheritance);
        if (sudo_user_become())
            exec_program(start, default_dir, probe_setting, problem);
        else
            problem_set(problem, "cannot become the user who ran sudo: %s.", strerror(errno));
        send(gate[1], problem, sizeof *problem, MSG_NOSIGNAL);
    }
    _exit(127);
}

bool app_release(struct app *app, struct problem *problem)
{
    send(app->gate_fd, "", 1, MSG_NOSIGNAL);
    if (recv(app->gate_fd, problem, sizeof *problem, MSG_WAITALL) > 0)
        return false;
    fd_close(&app->gate_fd);
    return true;
}

void app_cancel(struct app *app)
{
    if (!app->pid)
        return;
    fd_close(&app->gate_fd);
    waitpid(app->pid, NULL, 0);
    app->pid = 0;
}

static uint64_t to_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_S + time.tv_usec * UINT64_C(1000);
}

static uint64_t children_cpu_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return to_ns(usage.ru_utime) + to_ns(usage.ru_stime);
}

void app_reap(struct app *app, pid_t pid)
{
    int status;
    app->has_orphans |= app->exited;
    // This leaves out a thread or a grandchild that ends while it is traced, unlike wait4's own
    // figure.
    uint64_t before_ns = children_cpu_ns();
    bool is_reaped = wait4(pid, &status, __WALL, NULL) == pid;
    uint64_t cpu_ns = children_cpu_ns() - before_ns;
    app->reaped_cpu_ns += cpu_ns;
    if (!is_reaped || pid != app->pid)
        return;
    app->exited = true;
    app->killed = WIFSIGNALED(status);
    app->exit_code = app->killed ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    app->cpu_ns = cpu_ns;
}
