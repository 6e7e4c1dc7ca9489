// The resident size of each process.
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/os/procfs.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

enum {
    PERIOD_MS = 20,
    STATUS_BYTES = 16 << 10, // the sizes come after the list of groups
};

static uint64_t size_in(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) << 10 : 0;
}

// The probe may have grown since a new peak. If the process has shrunk by more than that, the peak
// was the heap's, or else came just after the last reading.
static void note_peak(struct resident_peak *peak, uint64_t most_bytes, uint64_t rss_bytes,
                      struct probe_size own)
{
    uint64_t then_bytes = MIN(MAX(own.at_peak_bytes, peak->last_own_bytes), own.now_bytes);
    if (most_bytes != peak->bytes)
        peak->own_bytes =
            most_bytes - rss_bytes > own.now_bytes - then_bytes ? then_bytes : own.now_bytes;
    peak->bytes = most_bytes;
    peak->last_own_bytes = own.now_bytes;
}

static void read_process(void *context, struct thread *thread)
{
    const struct poll_context *reading = context;
    struct task_id id = thread->id;
    struct thread_notes *notes = &thread->notes;
    char status[STATUS_BYTES];
    if (thread->role > ROLE_CHOSEN || !procfs_read_thread_file(id, "status", status, sizeof status))
        return;
    uint64_t rss_bytes = size_in(status, "\nVmRSS:"), most_bytes = size_in(status, "\nVmHWM:");
    most_bytes = MAX(most_bytes, rss_bytes);
    if (!rss_bytes || (rss_bytes == notes->rss_bytes && most_bytes == thread->peak.bytes))
        return;
    notes->rss_bytes = rss_bytes;
    struct probe_size own = probes_own_size(reading->probes, id.pid);
    note_peak(&thread->peak, most_bytes, rss_bytes, own);
    most_bytes -= MIN(thread->peak.own_bytes, most_bytes);
    rss_bytes -= MIN(own.now_bytes, rss_bytes);
    recorder_trace(reading->recorder, &(struct trace_record){TRACE_RSS, id.tid, system_now_ns(), 2,
                                                             .values = {rss_bytes, most_bytes}});
}

static void read_known_process(void *context, struct thread *thread)
{
    if (thread->notes.rss_bytes)
        read_process(context, thread);
}

static void read_new_process(void *context, struct thread *thread)
{
    if (!thread->notes.rss_bytes)
        read_process(context, thread);
}

static int poll_sizes(void *state, const struct poll_context *context)
{
    uint64_t *read_ns = state, now_ns = system_now_ns();
    if (!(context->start->sources & AGENT_HEAP) || context->is_paused)
        return POLL_IDLE_MS;
    if (now_ns - *read_ns >= (PERIOD_MS - 1) * NS_PER_MS || context->is_boundary ||
        probes_want_sizes(context->probes)) {
        // What a new child has inherited goes by its parent's last reading.
        tasks_each_process(recorder_tasks(context->recorder), read_known_process, (void *)context);
        tasks_each_process(recorder_tasks(context->recorder), read_new_process, (void *)context);
        *read_ns = now_ns;
    }
    return PERIOD_MS;
}

const struct polled_kind resident_source = {sizeof(uint64_t), .poll = poll_sizes};
