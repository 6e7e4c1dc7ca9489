#include "host/collect/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const struct {
    int number;
    Pb__Signal__Name name;
    bool stops;
} known[] = {
    {SIGINT, PB__SIGNAL__NAME__INT, true},    {SIGTERM, PB__SIGNAL__NAME__TERM, true},
    {SIGHUP, PB__SIGNAL__NAME__HUP, true},    {SIGQUIT, PB__SIGNAL__NAME__QUIT, true},
    {SIGUSR1, PB__SIGNAL__NAME__USR1, false}, {SIGUSR2, PB__SIGNAL__NAME__USR2, false},
};

struct signals {
    int fd;
    sigset_t blocked, previous;
};

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

struct signals *signals_new(void)
{
    struct signals *signals = g_new(struct signals, 1);
    sigemptyset(&signals->blocked);
    // nohup is obeyed. But a script's background jobs ignore SIGINT, and kill -INT must stop them.
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (known[i].number != SIGHUP || !is_ignored(SIGHUP))
            sigaddset(&signals->blocked, known[i].number);
    signals->fd = signalfd(-1, &signals->blocked, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&signals->blocked, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals->blocked, &signals->previous);
    return signals;
}

void signals_free(struct signals *signals)
{
    if (!signals)
        return;
    while (sigtimedwait(&signals->blocked, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &signals->previous, NULL);
    close(signals->fd);
    g_free(signals);
}

int signals_fd(const struct signals *signals)
{
    return signals->fd;
}

// That program signals its command, and then the process group that it leads.
static bool is_timeout(unsigned pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/comm", pid), *name = NULL;
    return g_file_get_contents(path, &name, NULL, NULL) && g_str_equal(name, "timeout\n");
}

bool signals_next(struct signals *signals, struct caught_signal *caught)
{
    struct signalfd_siginfo info;
    while (read(signals->fd, &info, sizeof info) == sizeof info)
        for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
            if (known[i].number == (int)info.ssi_signo) {
                bool timed_out = is_timeout(info.ssi_pid);
                *caught = (struct caught_signal){
                    known[i].name, known[i].stops,
                    info.ssi_code == SI_KERNEL || (timed_out && (pid_t)info.ssi_pid == getpgrp()),
                    timed_out || known[i].number != SIGINT};
                return true;
            }
    return false;
}
