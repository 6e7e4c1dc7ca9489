// Recordings that a test writes record by record, of one process, and their profiles.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "host/finalize/conversion.h"
#include "host/query/query.h"
#include "host/result/frame_file.h"
#include "proto/channel.h"
#include "proto/clock.h"
#include "proto/trace.h"
#include "tests/unit/made_events.h"

#define MADE_START_NS NS_PER_S

enum {
    MADE_TID = 100 // the first thread's
};

struct made_recording {
    int fd;
    struct framer *framer;
    uint32_t sequence, thread_count;
    struct buffer trace;
    struct trace_state state;
};

static inline void made_recording_send(struct made_recording *made, const Pb__Packet *packet)
{
    struct buffer frame = {0};
    framer_pack(made->framer, STREAM_SAMPLES, made->sequence++, &packet->base, &frame);
    frame_file_write(made->fd, frame.bytes, frame.size);
    buffer_release(&frame);
}

static inline struct made_recording made_recording_begin(char *source, uint32_t cpu_count,
                                                         uint32_t thread_count)
{
    struct made_recording made = {memfd_create("recording", 0), framer_new(),
                                  .thread_count = thread_count};
    Pb__Header header = PB__HEADER__INIT;
    header.format = RESULT_FORMAT;
    header.sources = &source;
    header.n_sources = 1;
    made_recording_send(&made, PACKET(HEADER, header, &header));
    Pb__Hello hello = PB__HELLO__INIT;
    hello.kernel = "6.1";
    hello.cpu_count = cpu_count;
    made_recording_send(&made, PACKET(HELLO, hello, &hello));
    Pb__Started started = PB__STARTED__INIT;
    started.time_ns = MADE_START_NS;
    started.kernel_sampled = started.sees_wakers = true;
    made_recording_send(&made, PACKET(STARTED, started, &started));
    return made;
}

static inline void made_recording_add(struct made_recording *made, struct trace_record record)
{
    trace_encode(&made->state, &record, 0, &made->trace);
}

// Writes the records so far as a segment, or loses them.
static inline void made_recording_cut(struct made_recording *made, uint64_t start_ns, bool is_lost)
{
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
    made_events_add(events, PB__EVENT__KIND__PROCESS, MADE_TID, 0);
    for (uint32_t i = 0; i < made->thread_count; i++)
        made_events_add(events, PB__EVENT__KIND__THREAD, MADE_TID, 0)->tid += i;
    Pb__Batch batch = made_events_batch(events);
    batch.segment_start_ns = start_ns;
    batch.trace = (ProtobufCBinaryData){made->trace.size, made->trace.bytes};
    if (is_lost)
        made->sequence++;
    else
        made_recording_send(made, PACKET(BATCH, batch, &batch));
    made->trace.size = 0;
    made->state = (struct trace_state){0};
}

static inline struct profile *made_recording_end(struct made_recording *made, uint64_t end_ns)
{
    Pb__End end = PB__END__INIT;
    end.time_ns = end_ns;
    made_recording_send(made, PACKET(END, end, &end));
    int fd = memfd_create("profile", 0);
    struct profile *profile = profile_new();
    owned(conversion) conversion =
        conversion_new(made->fd, fd, (struct conversion_tools){.search_paths = (char *[]){NULL}},
                       (struct fetcher){0});
    assert_true(conversion_finish(conversion, false, NULL) && profile_read(profile, fd, NULL));
    close(fd);
    close(made->fd);
    framer_free(made->framer);
    buffer_release(&made->trace);
    return profile;
}

static inline uint64_t made_thread_total(const struct profile *profile, const char *metric,
                                         uint32_t index)
{
    uint64_t total = 0;
    g_autoptr(GArray) cells = query_cells(&(struct query){.profile = profile}, POINT_THREAD);
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        if ((int)cell->metric == profile_find_metric(profile, metric) &&
            profile_thread(profile, cell->point.thread)->tid == MADE_TID + index)
            total += cell->weight;
    }
    return total;
}
