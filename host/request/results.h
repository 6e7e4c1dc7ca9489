// Opens the results that the command line names.
#pragma once

#include "host/base/notifier.h"
#include "host/finalize/follower.h"
#include "host/query/query.h"
#include "host/request/arguments.h"
#include "host/result/result.h"

// An array of struct result, none of them twice.
GPtrArray *results_open(const struct arguments *arguments, const struct notifier *notifier,
                        GError **error);

// Their recordings' paths.
GPtrArray *results_recordings(const struct arguments *arguments, const struct notifier *notifier,
                              GError **error);

// Merges them. A recording that was never finalized is finalized first.
struct profile *results_load(const struct arguments *arguments, const struct notifier *notifier,
                             GError **error);

// A profile for each run that -baseline names. Results that overlap in time, as those of an MPI
// job's hosts do, are one run.
GPtrArray *results_load_baselines(const struct arguments *arguments,
                                  const struct notifier *notifier, GError **error);

// How many such runs -r names within the time that `query` selects of their merged profile.
bool results_count_runs(const struct arguments *arguments, const struct query *query, size_t *count,
                        const struct notifier *notifier, GError **error);

struct profile *results_load_one(const struct arguments *arguments, const struct result *result,
                                 const struct notifier *notifier, GError **error);

// The same for one that is being collected. `*follower` is NULL at first, and makes each further
// call cheap.
struct profile *results_follow(const struct arguments *arguments, const struct result *result,
                               struct follower **follower, const struct notifier *notifier,
                               GError **error);

// Finalizes recordings again and stores their profiles, unless one would know less than before.
// `fetchers` has one for each, or is NULL.
bool results_finalize(const struct arguments *arguments, const GPtrArray *recordings,
                      const struct fetcher *fetchers, const struct notifier *notifier,
                      GError **error);

// Whether a recording's stored profile lacks a binary, or a part of one.
bool results_lacks_binaries(const char *recording);

// Adds to a NULL-terminated array the places where a recording's stored profile looked for
// binaries.
void results_add_search_paths(GPtrArray *all, const char *recording);
