// What is asked of a report, and what a report is.
#pragma once

#include "host/base/notifier.h"
#include "host/query/query.h"
#include "host/report/format/style.h"
#include "host/report/format/table.h"

// Finds the code behind a profile. A source is a path to free, or NULL.
struct code_finder {
    char *(*find_source)(void *context, const char *path);
    struct binary *(*find_binary)(void *context, const struct profile_module *module,
                                  GError **error);
    void *context;
};

// Members are borrowed, and all but the query's profile may be zero.
struct report_request {
    struct query query;
    const struct dimension *const *group_by; // none: the report's own choice
    size_t group_count;
    const struct profile *const *baselines; // repeated runs
    size_t baseline_count;
    struct filter *const *baseline_filters; // for each; report_write sets them
    size_t run_count;                       // if the query's profile merges such runs too
    double threshold_percent; // if not negative, a greater regression fails the report
    const struct filter *source_object;
    struct code_finder code;               // with a source object
    char *const *columns, *const *sort_by; // NULL-terminated
    bool sorts_descending;
    const char *search;
    size_t limit;     // 0: all rows
    size_t bin_count; // 0: the timeline's own choice
    bool hides_findings, fails_on_late;
    struct style style;
    struct spillway spillway;
    struct notifier notifier;
};

// Has either `tabulate` or `write`.
struct report {
    const char *name, *older_name;
    const char *description;
    const char *grouping; // the default, or NULL for none
    const char *if_empty; // what to say if it has no rows, unless that is for lack of samples
    bool compares;        // with a baseline
    struct table *(*tabulate)(const struct report_request *request, GError **error);
    void (*write_text)(GString *out, const struct table *table); // for a layout of its own
    bool (*write)(const struct report_request *request, GString *out, GError **error);
};

// Applies the request's columns, order, search and limit.
bool report_arrange(struct table *table, const struct report_request *request, GError **error);
