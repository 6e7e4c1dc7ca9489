#include "host/cli/console.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "host/base/text.h"

#define STATUS_US (250 * G_TIME_SPAN_MILLISECOND)

// The status line is kept out of the scrolling region, so that an application that writes to the
// same terminal neither tears it nor is overwritten by it.
#define RESERVE_LAST_ROW "\033D\033M\0337\033[1;%ur\0338"
#define DRAW_LAST_ROW "\0337\033[%u;1H\033[K%s\0338"
#define RELEASE_LAST_ROW "\0337\033[r\033[999;1H\033[K\0338"

struct console {
    enum notice_level least;
    struct notifier notifier;
    unsigned status_rows; // of the terminal, while the line is shown
    gint64 drawn_us;
};

static void notify(void *context, enum notice_level level, const char *text)
{
    const struct console *console = context;
    g_autofree char *shown = text_printable(text);
    if (level >= console->least)
        fprintf(stderr, "sonde: %s\n", shown);
}

struct console *console_new(enum notice_level least)
{
    struct console *console = g_new0(struct console, 1);
    console->least = least;
    console->notifier = (struct notifier){notify, console};
    return console;
}

void console_free(struct console *console)
{
    if (console)
        console_status(console, NULL);
    g_free(console);
}

const struct notifier *console_notifier(const struct console *console)
{
    return &console->notifier;
}

size_t console_width(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col ?: 80 : 0;
}

// Ctrl-Z must not leave the shell a terminal with a row missing.
static void release_and_stop(int number)
{
    (void)number;
    if (write(STDERR_FILENO, RELEASE_LAST_ROW, sizeof RELEASE_LAST_ROW - 1) >= 0)
        raise(SIGSTOP);
}

static bool shows_status(const struct console *console, struct winsize *size)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return console->least <= NOTICE_STATUS && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           ioctl(STDERR_FILENO, TIOCGWINSZ, size) == 0 &&
           (foreground <= 0 || foreground == getpgrp());
}

void console_status(struct console *console, const char *text)
{
    gint64 now_us = g_get_monotonic_time();
    if (text && now_us - console->drawn_us < STATUS_US)
        return;
    bool was_stopped = now_us - console->drawn_us > 3 * STATUS_US;
    console->drawn_us = now_us;
    struct winsize size;
    if (!shows_status(console, &size))
        return;
    if (!text) {
        if (console->status_rows) {
            fputs(RELEASE_LAST_ROW, stderr);
            signal(SIGTSTP, SIG_DFL);
        }
        console->status_rows = 0;
        return;
    }
    unsigned rows = size.ws_row > 1 ? size.ws_row : 24;
    if (rows != console->status_rows || was_stopped) {
        signal(SIGTSTP, release_and_stop);
        fprintf(stderr, RESERVE_LAST_ROW, rows - 1);
        console->status_rows = rows;
    }
    g_autofree char *line = g_strconcat("sonde: ", text, NULL);
    g_autofree char *shown = text_shorten(line, (size.ws_col ?: 80) - 1);
    fprintf(stderr, DRAW_LAST_ROW, rows, shown);
}

static int open_terminal(void)
{
    return open("/dev/tty", O_RDWR | O_CLOEXEC);
}

bool console_can_ask(void)
{
    int fd = open_terminal();
    return fd >= 0 && close(fd) == 0;
}

// A collection blocks these signals and reads them later.
static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGQUIT) || sigismember(&pending, SIGHUP);
}

static char *read_line(int fd)
{
    g_autoptr(GString) line = g_string_new("");
    while (!is_interrupted()) {
        char byte;
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 100) <= 0)
            continue;
        if (read(fd, &byte, 1) != 1)
            break;
        if (byte == '\n')
            return g_string_free(g_steal_pointer(&line), false);
        g_string_append_c(line, byte);
    }
    return NULL;
}

char *console_ask(void *unused, const char *prompt, bool echo)
{
    (void)unused;
    int fd = open_terminal();
    struct termios before;
    // Also keeps other threads' questions and messages waiting.
    flockfile(stderr);
    char *answer = NULL;
    if (fd >= 0 && tcgetattr(fd, &before) == 0) {
        struct termios asking = before;
        asking.c_lflag &= echo ? ~0u : ~(unsigned)ECHO;
        tcsetattr(fd, TCSADRAIN, &asking);
        g_auto(GStrv) lines = g_strsplit(prompt, "\n", -1);
        for (char **line = lines; *line; line++) {
            g_autofree char *shown = text_printable(*line);
            dprintf(fd, "%s%s", shown, line[1] ? "\n" : "");
        }
        answer = read_line(fd);
        tcsetattr(fd, TCSADRAIN, &before);
        if (!echo || !answer)
            dprintf(fd, "\n");
    }
    funlockfile(stderr);
    if (fd >= 0)
        close(fd);
    return answer;
}
