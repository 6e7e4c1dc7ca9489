// Opens the sources that a recording has, and hands each its events, records and unwound samples.
#pragma once

#include "host/finalize/sources/source.h"

struct dispatch;

// `context` is borrowed. Adds the metrics' rows.
struct dispatch *dispatch_new(const struct finalize_context *context);
void dispatch_free(struct dispatch *dispatch);

void dispatch_event(struct dispatch *dispatch, const Pb__Event *event);
void dispatch_record(struct dispatch *dispatch, const struct source_record *seen);

// Fills in its place. Returns whether its stack reaches a root, by itself or through the opener of
// its region.
bool dispatch_sample(struct dispatch *dispatch, struct unwound *unwound);

// The kernel's and generated code must have been named. What it fills in lasts until it is freed.
void dispatch_finish(struct dispatch *dispatch, Pb__Target *target);
