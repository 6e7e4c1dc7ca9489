// The lines that the kernel logs during the run.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/os/system.h"
#include "agent/sources/source.h"

enum {
    RECORD_BYTES = 8192,
    MAX_LINES = 256, // at a time
};

struct kernel_log {
    bool is_tried;
    int fd;
    uint32_t segment; // in which the host has heard that it can be read
};

// A record reads like "6,339,5140900,-;text\n", with the microseconds third.
static void take_record(struct recorder *recorder, const char *record)
{
    const char *text = strchr(record, ';'), *number = strchr(record, ',');
    number = number ? strchr(number + 1, ',') : NULL;
    if (text && number)
        recorder_trace(recorder, &(struct trace_record){TRACE_KERNEL_LOG,
                                                        0,
                                                        system_now_ns(),
                                                        1,
                                                        {strtoull(number + 1, NULL, 10)},
                                                        text + 1,
                                                        strcspn(text + 1, "\n")});
}

static int poll_log(void *state, const struct poll_context *context)
{
    struct kernel_log *log = state;
    if (!(context->start->sources & AGENT_KERNEL_LOG))
        return POLL_IDLE_MS;
    if (!log->is_tried) {
        log->is_tried = true;
        log->fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (lseek(log->fd, 0, SEEK_END) < 0)
            fd_close(&log->fd);
    }
    if (log->fd >= 0 && log->segment != recorder_segment(context->recorder))
        recorder_event(context->recorder, TRACE_KERNEL_LOG, 0, system_now_ns(), 0);
    log->segment = recorder_segment(context->recorder);
    char record[RECORD_BYTES];
    for (int i = 0; log->fd >= 0 && i < MAX_LINES * (context->is_last ? 64 : 1); i++) {
        ssize_t size = read(log->fd, record, sizeof record - 1);
        if (size <= 0 && errno != EPIPE)
            return POLL_IDLE_MS;
        record[size > 0 ? size : 0] = '\0';
        if (!context->is_paused)
            take_record(context->recorder,
                        size > 0 ? record : ",,0;[lines were overwritten before sonde read them]");
    }
    return log->fd < 0 ? POLL_IDLE_MS : 1;
}

static void release(void *state)
{
    struct kernel_log *log = state;
    if (log->is_tried)
        fd_close(&log->fd);
}

const struct polled_kind kernel_log_source = {sizeof(struct kernel_log), true, poll_log,
                                              .release = release};
