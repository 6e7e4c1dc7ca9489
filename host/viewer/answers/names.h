// How the page knows, finds and sorts functions, threads and the like.
#pragma once

#include "host/report/format/page.h"
#include "host/viewer/answers/request.h"

#include "host/query/select/dimension.h"

// What a node or a series stands for. Without a dimension it is the whole.
json_t *names_describe(const struct profile *profile, const struct dimension *dimension,
                       const struct point *point);

// The same under any selection, and while a result grows.
uint64_t names_key(const struct profile *profile, const struct dimension *dimension,
                   const struct point *point);

json_t *names_spell_id(uint64_t id);

// 0 for NULL.
uint64_t names_read_id(const char *text);

// Whether its name, or that of its module, holds the text.
bool names_match(const struct profile *profile, const struct dimension *dimension,
                 const struct point *point, const char *text);

// Any may be NULL. The last three tell namesakes apart.
struct wanted_function {
    const char *name, *module, *start, *key;
};

struct wanted_function names_read_wanted(const struct request *request);
bool names_is_wanted(const struct profile *profile, const struct point *point,
                     const struct wanted_function *wanted);
