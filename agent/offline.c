#include "agent/offline.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/run/platform.h"
#include "agent/run/run.h"
#include "proto/clock.h"
#include "proto/format.h"
#include "proto/secrets.h"

enum {
    MAX_SUBJECTS = 16
};

struct request {
    Pb__Start start;
    uint32_t pids[MAX_SUBJECTS];
    char *names[MAX_SUBJECTS];
};

static bool read_option(Pb__Start *start, const char *name, char *value)
{
    char *end;
    unsigned long number = strtoul(value, &end, 10);
    if (start->n_pids + start->n_process_names == MAX_SUBJECTS)
        return false;
    if (strcmp(name, "-target-process") == 0) {
        start->process_names[start->n_process_names++] = value;
    } else if (*end || !number || number > INT32_MAX) {
        return false;
    } else if (strcmp(name, "-target-pid") == 0) {
        start->pids[start->n_pids++] = number;
    } else if (strcmp(name, "-duration") == 0) {
        start->duration_ns = number * NS_PER_S;
    } else {
        start->interval_is_chosen = true;
        start->interval_ns = number * UINT64_C(1000);
        return strcmp(name, "-interval-us") == 0 && number >= 10;
    }
    return true;
}

static bool read_request(char **words, struct request *request)
{
    Pb__Start *start = &request->start;
    start->interval_ns = NS_PER_MS;
    start->segment_ns = SEGMENT_NS;
    start->sources = AGENT_CPU;
    start->stacks = start->follow_children = true;
    start->pids = request->pids;
    start->process_names = request->names;
    for (; *words && **words == '-' && strcmp(*words, "--") != 0; words++) {
        if (strcmp(*words, "-analyze-system") == 0) {
            start->system_wide = true;
        } else if (words[1] && read_option(start, words[0], words[1])) {
            words++;
        } else {
            dprintf(STDERR_FILENO, "sonde: cannot use %s as it is given. Numbers must be whole.\n",
                    *words);
            return false;
        }
    }
    start->follow_ns = start->duration_ns || isatty(STDIN_FILENO) ? 0 : FOLLOW_S * NS_PER_S;
    start->argv = words + (*words && **words == '-');
    while (start->argv[start->n_argv])
        start->n_argv++;
    return start->n_pids || start->n_process_names ? !start->n_argv
                                                   : start->n_argv || start->system_wide;
}

static void send_header(struct channel *channel, const Pb__Start *start)
{
    struct utsname names;
    uname(&names);
    Pb__Header header = PB__HEADER__INIT;
    header.format = RESULT_FORMAT;
    header.sonde_version = SONDE_VERSION;
    header.analysis = "hotspots";
    header.target = names.nodename;
    header.interval_ns = start->interval_ns;
    header.argv = secrets_mask(start->argv, start->n_argv);
    header.n_argv = start->n_argv;
    header.host_ns = system_now_ns();
    header.host_wall_ns = clock_read_ns(CLOCK_REALTIME);
    channel_send(channel, STREAM_CONTROL, PACKET(HEADER, header, &header));
    free(header.argv);
}

// Only a second interrupt kills.
static void read_signals(int signal_fd, struct run *run, bool *is_stopping)
{
    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof info) == sizeof info) {
        int number = info.ssi_signo;
        if (number == SIGCHLD)
            run_reap(run);
        if (number == SIGINT || (number == SIGTERM && !*is_stopping)) {
            run_stop(run, *is_stopping ? SIGKILL : number,
                     !*is_stopping && info.ssi_code == SI_KERNEL);
            *is_stopping = true;
        }
    }
}

// Fails with errno.
static bool record(struct run *run, struct channel *channel, int signal_fd, int fd)
{
    struct poll_set set = {0};
    bool is_stopping = false;
    for (int timeout_ms = 0; !run_has_ended(run); set.fds.size = 0) {
        poll_set_add(&set, signal_fd, POLLIN);
        run_watch(run, &set);
        poll_set_wait(&set, timeout_ms);
        read_signals(signal_fd, run, &is_stopping);
        timeout_ms = run_work(run, &set);
        for (; channel_wants_write(channel); channel_assume_received(channel))
            if (!channel_write(channel, fd))
                return false;
    }
    return fsync(fd) == 0 || errno == EINVAL;
}

int offline_record(char **words)
{
    struct request request = {.start = PB__START__INIT};
    const char *path = words[0];
    if (!path || !read_request(words + 1, &request)) {
        dprintf(STDERR_FILENO, OFFLINE_USAGE);
        return 2;
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        dprintf(STDERR_FILENO, "sonde: cannot create %s: %s. Choose another name.\n", path,
                strerror(errno));
        return 1;
    }
    struct inheritance inheritance;
    int signal_fd = own_process_begin(&inheritance);
    struct channel *channel = channel_new();
    send_header(channel, &request.start);
    platform_send_hello(channel);
    static struct kallsyms kernel;
    kallsyms_load(&kernel, &request.start, NULL, NULL, NULL);
    static struct leftovers leftovers;
    leftovers_open(&leftovers, getenv("TMPDIR") ?: "/tmp");
    struct run_failure failure;
    struct files *files = files_new();
    files_embed_vdso(files);
    struct run *run =
        run_start(channel, files, &kernel, &request.start, &leftovers, &inheritance, &failure);
    if (!run) {
        leftovers_close(&leftovers, false);
        unlink(path);
        run_print_failure(&request.start, &failure);
        return 1;
    }
    bool whole = record(run, channel, signal_fd, fd);
    if (!whole)
        dprintf(STDERR_FILENO, "sonde: cannot write %s: %s. What it holds can be imported.\n", path,
                strerror(errno));
    leftovers_close(&leftovers, run_free(run, true));
    return whole ? 0 : 3;
}
