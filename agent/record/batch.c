#include "agent/record/batch.h"

#include <stdlib.h>
#include <string.h>

#include "agent/os/system.h"
#include "proto/arena.h"

struct batch {
    struct channel *channel;
    struct codec *codec;
    uint64_t weight_ns;
    uint32_t stride;
    Pb__Losses losses;
    uint64_t sent_tally;
    uint32_t segment;

    uint64_t segment_start_ns; // 0 unless the batch starts one
    uint32_t sample_count;
    struct buffer columns[COLUMN_COUNT], trace;
    struct trace_state trace_state;
    struct buffer events, files, kernel_symbols; // pointers into the arena
    struct arena arena;
};

struct batch *batch_new(struct channel *channel, uint64_t weight_ns)
{
    struct batch *batch = must_alloc(sizeof *batch);
    batch->channel = channel;
    batch->codec = codec_new();
    batch->weight_ns = weight_ns;
    batch->stride = 1;
    pb__losses__init(&batch->losses);
    return batch;
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    for (enum codec_column column = 0; column < COLUMN_COUNT; column++)
        buffer_release(&batch->columns[column]);
    buffer_release(&batch->trace);
    buffer_release(&batch->events);
    buffer_release(&batch->files);
    buffer_release(&batch->kernel_symbols);
    arena_release(&batch->arena);
    codec_free(batch->codec);
    free(batch);
}

void batch_set_weight(struct batch *batch, uint64_t weight_ns)
{
    batch->weight_ns = weight_ns;
}

void batch_set_stride(struct batch *batch, uint32_t stride)
{
    batch->stride = stride;
}

static void *add_copy(struct batch *batch, struct buffer *list, const ProtobufCMessage *message)
{
    void *copy = arena_copy(&batch->arena, message, message->descriptor->sizeof_message);
    buffer_append(list, &copy, sizeof copy);
    return copy;
}

void batch_add_event(struct batch *batch, const Pb__Event *event)
{
    Pb__Event *copy = add_copy(batch, &batch->events, &event->base);
    copy->name = arena_strdup(&batch->arena, event->name);
    copy->samples_before = batch->sample_count;
    if (event->kind == PB__EVENT__KIND__EXIT)
        codec_forget(batch->codec, event->tid);
}

void batch_add_file(struct batch *batch, const Pb__File *file)
{
    Pb__File *copy = add_copy(batch, &batch->files, &file->base);
    copy->path = arena_strdup(&batch->arena, file->path);
    copy->identity.data = arena_copy(&batch->arena, file->identity.data, file->identity.len);
    copy->image.data = arena_copy(&batch->arena, file->image.data, file->image.len);
}

void batch_add_kernel_symbol(struct batch *batch, const Pb__KernelSymbol *symbol)
{
    Pb__KernelSymbol *copy = add_copy(batch, &batch->kernel_symbols, &symbol->base);
    copy->name = arena_strdup(&batch->arena, symbol->name);
    copy->module = arena_strdup(&batch->arena, symbol->module);
}

void batch_add_sample(struct batch *batch, const struct sample *sample)
{
    codec_encode(batch->codec, sample, batch->columns);
    batch->sample_count++;
}

void batch_add_trace(struct batch *batch, const struct trace_record *record)
{
    trace_encode(&batch->trace_state, record, batch->sample_count, &batch->trace);
}

Pb__Losses *batch_losses(struct batch *batch)
{
    return &batch->losses;
}

size_t batch_size(const struct batch *batch)
{
    size_t size = batch->arena.total_bytes + batch->trace.size;
    for (enum codec_column column = 0; column < COLUMN_COUNT; column++)
        size += batch->columns[column].size;
    return size;
}

uint32_t batch_segment(const struct batch *batch)
{
    return batch->segment;
}

void batch_start_segment(struct batch *batch)
{
    batch->segment++;
    codec_restart(batch->codec);
    batch->segment_start_ns = system_now_ns();
}

static void empty(struct batch *batch)
{
    for (enum codec_column column = 0; column < COLUMN_COUNT; column++)
        batch->columns[column].size = 0;
    batch->events.size = batch->files.size = batch->kernel_symbols.size = 0;
    batch->sample_count = batch->trace.size = 0;
    batch->trace_state = (struct trace_state){0};
    batch->segment_start_ns = 0;
    arena_release(&batch->arena);
}

bool batch_send(struct batch *batch)
{
    // The counts only rise, so their sum tells of any news.
    const Pb__Losses *losses = &batch->losses;
    uint64_t tally = losses->ring + losses->link + losses->metadata + losses->throttled +
                     losses->taken + losses->thinned + losses->switches;
    if (!batch_size(batch) && !batch->segment_start_ns && tally == batch->sent_tally)
        return true;
    ProtobufCBinaryData columns[COLUMN_COUNT];
    for (enum codec_column column = 0; column < COLUMN_COUNT; column++)
        columns[column] =
            (ProtobufCBinaryData){batch->columns[column].size, batch->columns[column].bytes};
    Pb__Batch message = PB__BATCH__INIT;
    message.segment_start_ns = batch->segment_start_ns;
    message.files = BUFFER_ITEMS(&batch->files, Pb__File *);
    message.n_files = BUFFER_COUNT(&batch->files, Pb__File *);
    message.events = BUFFER_ITEMS(&batch->events, Pb__Event *);
    message.n_events = BUFFER_COUNT(&batch->events, Pb__Event *);
    message.kernel_symbols = BUFFER_ITEMS(&batch->kernel_symbols, Pb__KernelSymbol *);
    message.n_kernel_symbols = BUFFER_COUNT(&batch->kernel_symbols, Pb__KernelSymbol *);
    message.sample_count = batch->sample_count;
    message.sample_columns = columns;
    message.n_sample_columns = COLUMN_COUNT;
    message.trace = (ProtobufCBinaryData){batch->trace.size, batch->trace.bytes};
    message.weight_ns = batch->weight_ns * batch->stride;
    message.losses = &batch->losses;
    if (!channel_send(batch->channel, STREAM_SAMPLES, PACKET(BATCH, batch, &message)))
        return false;
    batch->sent_tally = tally;
    empty(batch);
    return true;
}

void batch_discard(struct batch *batch)
{
    batch->losses.link += batch->sample_count;
    batch->losses.metadata += BUFFER_COUNT(&batch->events, Pb__Event *) + !!batch->trace.size;
    struct cursor in = cursor_over(batch->trace.bytes, batch->trace.size, false);
    struct trace_state state = {0};
    for (struct trace_record record; in.left && trace_decode(&state, &in, &record);)
        batch->losses.tracepoints += record.kind == TRACE_TRACEPOINT;
    empty(batch);
}
