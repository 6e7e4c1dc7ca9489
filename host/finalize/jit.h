// Names the code that JIT compilers generate, by what was at an address at the sample's time.
#pragma once

#include "host/finalize/tables/context.h"
#include "proto/trace.h"

struct jit;

struct jit *jit_new(const struct finalize_context *context);
void jit_free(struct jit *jit);

// After the threads have taken it.
void jit_take_event(struct jit *jit, const Pb__Event *event);
void jit_take_record(struct jit *jit, const struct trace_record *record);

// The same process, but generated code is located in MODULE_JIT. Valid until the next call.
struct unwind_process jit_enter(struct jit *jit, const struct unwind_process *process,
                                const struct thread *thread, uint64_t time_ns);

// A runtime may name code after it has run, so its locations are named only now.
void jit_finish(struct jit *jit);
