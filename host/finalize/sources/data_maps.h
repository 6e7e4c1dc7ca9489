// What each process has mapped beside its code, so that a data address can be named.
#pragma once

#include "host/finalize/tables/context.h"
#include "proto/trace.h"

struct data_maps;

struct data_maps *data_maps_new(const struct finalize_context *context);
void data_maps_free(struct data_maps *maps);

// After the threads have taken it.
void data_maps_take_event(struct data_maps *maps, const Pb__Event *event);
void data_maps_take_record(struct data_maps *maps, const struct trace_record *record);

// The label of the global variable there, or else of the mapping.
uint32_t data_maps_label(struct data_maps *maps, const struct thread *thread,
                         const struct address_space *code, uint64_t addr);
