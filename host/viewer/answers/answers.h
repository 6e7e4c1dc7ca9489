// What the page asks of a profile beyond the reports. docs/viewer.md gives the parameters and the
// JSON. Each answer covers all that is selected: what it does not list, it counts and sums.
#pragma once

#include "host/report/format/page.h"
#include "host/report/request.h"
#include "host/viewer/answers/request.h"

// Its metrics, and the values that it can be grouped and filtered by.
json_t *answer_overview(const struct profile *profile, bool is_running);

// Each analysis with its knobs.
json_t *answer_analyses(void);

// `report` has the reports' options that are among the request's parameters.
typedef json_t *answer_function(const struct request *request, const struct report_request *report,
                                GError **error);

// The open or the heaviest nodes of a call tree.
answer_function answer_tree;

// One of the stacks through a node of such a tree, or to a function.
answer_function answer_stack;

// The functions, and the callers and callees of one.
answer_function answer_calls;

// Each thread over the selected time, with tasks, marks and sizes.
answer_function answer_lanes;

// The heaviest functions over the selected time.
answer_function answer_stages;

// A loop's cycles over time, and as a histogram.
answer_function answer_cycles;

// One cycle's critical path, and what each CPU did meanwhile.
answer_function answer_path;

// A weight in the unit that the page shows.
static inline json_t *answer_weight(const struct metric *metric, double weight)
{
    struct value value = value_of_metric(metric, weight);
    return value_to_json(&value);
}
