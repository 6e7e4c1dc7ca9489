// What the page asks of a profile beyond the reports. docs/viewer.md gives the JSON.
#pragma once

#include "host/query/query.h"
#include "host/report/format/page.h"

// Its metrics, and the values that it can be grouped and filtered by.
json_t *answer_overview(const struct profile *profile, bool is_running);

// Each analysis with its knobs.
json_t *answer_analyses(void);

// The heaviest nodes of a call tree. Code that `baseline`, which may be NULL, names differently is
// marked.
json_t *answer_tree(const struct query *query, const struct query *baseline,
                    const struct dimension *const *by, size_t count, bool is_inverted);

// Any may be NULL. The start address tells namesakes apart.
struct wanted_function {
    const char *name, *module, *start;
};

// The functions by total weight, and the callers and callees of the wanted one, or else of the one
// that is heaviest by itself.
json_t *answer_calls(const struct query *query, const struct wanted_function *wanted);

// Each thread over the selected time, with tasks, marks and sizes.
json_t *answer_lanes(const struct query *selected, uint32_t bin_count);

// The heaviest functions over the selected time.
json_t *answer_stages(const struct query *selected, uint32_t bin_count);

// What a node or a series stands for. Without a dimension it is the whole.
json_t *answer_name(const struct profile *profile, const struct dimension *dimension,
                    const struct point *point);

// A weight in the unit that the page shows.
static inline json_t *answer_weight(const struct metric *metric, double weight)
{
    struct value value = value_of_metric(metric, weight);
    return value_to_json(&value);
}
