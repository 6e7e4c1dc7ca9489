// Sums what the lines of DRM's fdinfo say about each engine.
#pragma once

#include "host/finalize/tables/builder.h"
#include "proto/trace.h"

struct engines;

struct engines *engines_new(void);
void engines_free(struct engines *engines);

void engines_take(struct engines *engines, const struct trace_record *record);

// What it fills in lasts as long as the builder.
void engines_finish(const struct engines *engines, struct builder *builder, Pb__Gpu *facts);
