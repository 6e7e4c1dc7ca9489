// Collects events and encoded samples into the next packet of the samples stream.
#pragma once

#include "proto/channel.h"
#include "proto/trace.h"

struct batch;

struct batch *batch_new(struct channel *channel, uint64_t weight_ns);
void batch_free(struct batch *batch);

void batch_set_weight(struct batch *batch, uint64_t weight_ns);

// Each sample stands for this many. For a batch that has none yet, and those after it.
void batch_set_stride(struct batch *batch, uint32_t stride);

// These copy their argument.
void batch_add_event(struct batch *batch, const Pb__Event *event);
void batch_add_file(struct batch *batch, const Pb__File *file);
void batch_add_kernel_symbol(struct batch *batch, const Pb__KernelSymbol *symbol);
void batch_add_sample(struct batch *batch, const struct sample *sample);
void batch_add_trace(struct batch *batch, const struct trace_record *record);

// The running totals that every batch repeats.
Pb__Losses *batch_losses(struct batch *batch);

// Roughly what the batch holds, in bytes.
size_t batch_size(const struct batch *batch);

// Makes the batch, which must have no samples or events, the first of a segment.
void batch_start_segment(struct batch *batch);
uint32_t batch_segment(const struct batch *batch); // counts from 1

// Queues the batch, unless it would say nothing new, and empties it. Fails, and keeps it, if it is
// too large for a frame.
bool batch_send(struct batch *batch);

// Empties a batch that cannot be sent, counting its contents as lost. A new segment must follow.
void batch_discard(struct batch *batch);
