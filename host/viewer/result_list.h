// The results that the viewer may open: those in its folder, and those named on its command line.
#pragma once

#include <jansson.h>

#include "host/result/result.h"

// Makes sure that a new result is listed, and returns its name there.
char *result_list_add(GPtrArray *named, const char *path);

// The result at a path that is in the list, or NULL. `named` holds the paths of those elsewhere.
struct result *result_list_open(const GPtrArray *named, const char *path, GError **error);

// [{"name", "analysis", "command", "target", "start_s", "bytes", "running", "stamp"}], read from
// the recordings' headers alone.
json_t *result_list_describe(const GPtrArray *named);

// Changes whenever what the result holds does.
char *result_list_fingerprint(const struct result *result);

// The targets of a running collection from which nothing has come lately: [{"target", "seconds"}].
json_t *result_list_silences(const char *path);
