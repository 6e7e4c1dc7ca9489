// The sonde commands that the page has started.
#pragma once

#include <jansson.h>

#include "host/result/result.h"

struct runs;

struct runs *runs_new(void);

// Stops those that still run, as Ctrl-C would, and waits for them.
void runs_free(struct runs *runs);
DEFINE_OWNED(runs)

// Runs this program again with `argv`, which no shell reads, without a terminal or input. Returns
// the run's number, or -1. Takes over `result`, which may be NULL, and removes it if it stays
// empty.
int runs_start(struct runs *runs, char **argv, struct result *result, GError **error);

// Reads their messages, and collects those that have ended.
void runs_work(struct runs *runs);

// {"running", "status", "messages"}, or NULL if there is no such run.
json_t *runs_describe(struct runs *runs, size_t number);
