// Turns what a sampler sees into the samples stream: scrubs, batches, starts segments, lowers
// the rate on a slow link, and sheds load when the outbox is full.
#pragma once

#include "agent/record/kallsyms.h"
#include "agent/record/tasks.h"
#include "proto/format.h"

struct recorder;

// All arguments are borrowed.
struct recorder *recorder_new(struct channel *channel, struct files *files, struct kallsyms *kernel,
                              const Pb__Start *start);
void recorder_free(struct recorder *recorder);

// A sampler reports threads and mappings here, and its losses there.
struct tasks *recorder_tasks(struct recorder *recorder);
Pb__Losses *recorder_losses(struct recorder *recorder);

struct files *recorder_files(struct recorder *recorder);
struct kallsyms *recorder_kernel_names(struct recorder *recorder);

// Counts from 1. What a source has said in an earlier segment, it must say again.
uint32_t recorder_segment(const struct recorder *recorder);

// What a sample with a whole period weighs, if that is not the interval that was asked for.
void recorder_set_interval(struct recorder *recorder, uint64_t interval_ns);

// Takes a sample whose user registers are set, with the stack bytes at its SP.
void recorder_sample(struct recorder *recorder, uint32_t pid, struct sample *sample,
                     const void *stack, size_t stack_bytes);

// The same for a copy that had room for `missing_bytes` more. `role` is the TRACE_STACK record of a
// sample that is not of CPU time, or NULL.
void recorder_stack(struct recorder *recorder, const struct trace_record *role, uint32_t pid,
                    struct sample *sample, struct cursor stack, size_t missing_bytes);

// The same for a stack that has only SP with it, and no CPU.
void recorder_bare_stack(struct recorder *recorder, const struct trace_record *role, uint32_t pid,
                         uint64_t time_ns, uint64_t sp, unsigned word_size, const void *stack,
                         size_t stack_bytes);

// Trace records outlast samples when the link is slow.
void recorder_trace(struct recorder *recorder, const struct trace_record *record);
void recorder_event(struct recorder *recorder, enum trace_kind kind, uint32_t tid, uint64_t time_ns,
                    uint64_t value);

// For a thread that has a new one.
void recorder_tell_role(struct recorder *recorder, const struct thread *thread, uint64_t time_ns);

// Says that threads' states are unknown from now on, or were until now.
void recorder_set_paused(struct recorder *recorder, bool paused);

// Sends the batch if it has grown large. Like recorder_tick, this purges the tasks.
void recorder_make_room(struct recorder *recorder);

// Sends the batch if it is due. Returns whether there is work to come back to at once.
bool recorder_tick(struct recorder *recorder);

// Shows each trace record to `observe` too, unless that is NULL.
typedef void recorder_observer(void *context, const struct trace_record *record);
void recorder_observe(struct recorder *recorder, recorder_observer *observe, void *context);

// Shows each sample of CPU time to `inspect` before it is scrubbed, unless that is NULL. What it
// adds to the trace comes right before the sample.
typedef void recorder_inspector(void *context, struct thread *thread, const struct sample *sample,
                                struct cursor stack);
void recorder_inspect(struct recorder *recorder, recorder_inspector *inspect, void *context);

// Makes the present segment end with the next batch.
void recorder_end_segment(struct recorder *recorder);

// Sends the batch now, with each thread's CPU time. With `revises`, kernel modules that have come
// since the start get their names, which can take a while.
void recorder_flush(struct recorder *recorder, bool revises);

// Sends all that is left.
void recorder_finish(struct recorder *recorder);
