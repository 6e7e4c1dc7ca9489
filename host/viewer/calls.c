// Call trees and call graphs, cut down to what a page can show.
#include <inttypes.h>

#include "host/base/pair_map.h"
#include "host/base/text.h"
#include "host/query/call_graph.h"
#include "host/query/comparison.h"
#include "host/query/mismatches.h"
#include "host/query/tree.h"
#include "host/viewer/answers.h"

#define NEGLIGIBLE 2e-5f

enum {
    MAX_NODES = 5000,
    MAX_FUNCTIONS = 1000,
};

static char *start_of(const struct profile_function *function)
{
    return g_strdup_printf("0x%" PRIx64, function->start_addr);
}

json_t *answer_name(const struct profile *profile, const struct dimension *dimension,
                    const struct point *point)
{
    g_autofree char *label =
        dimension ? dimension_label(dimension, profile, point) : g_strdup("Total");
    json_t *name = json_pack("{so ss}", "name", page_text(label), "dimension",
                             dimension ? dimension->name : "");
    if (!dimension || dimension->part != POINT_FRAME)
        return name;
    const struct profile_frame *frame = profile_frame(profile, point->frame);
    const struct profile_function *function = profile_function(profile, frame->function);
    const struct profile_module *module = profile_module(profile, frame->module);
    // A file or a line can belong to several functions and modules.
    bool is_module = g_str_equal(dimension->name, "module");
    bool is_function =
        g_str_equal(dimension->name, "function") || g_str_equal(dimension->name, "address");
    bool is_system = is_module ? module->is_system : function->is_system;
    json_object_set_new(name, "origin",
                        json_string(!frame->addr || !(is_module || is_function) ? "none"
                                    : module->is_kernel                         ? "kernel"
                                    : is_system                                 ? "system"
                                                                                : "user"));
    if (is_module || is_function)
        json_object_set_new(name, "module", page_text(module->name));
    g_autofree char *start = start_of(function);
    if (is_function)
        json_object_update_new(
            name,
            json_pack("{so ss so}", "function", page_text(function->full_name), "start", start,
                      "file", page_text(profile->source_files->pdata[function->source_file])));
    return name;
}

static json_t *describe_weights(const struct profile *profile, const uint64_t *weights)
{
    json_t *values = json_array();
    for (size_t i = 0; i < profile->metrics->len; i++)
        json_array_append_new(values, answer_weight(profile_metric(profile, i), weights[i]));
    return values;
}

static int compare_falling(const void *a, const void *b)
{
    return (*(const float *)a < *(const float *)b) - (*(const float *)a > *(const float *)b);
}

// A node's largest share of any metric, which is never above its parent's. The top level counts
// more, so that rows outlast their callers.
static float importance(const struct query *query, const struct tree_node *node,
                        const struct tree_node *root)
{
    float most = 0;
    for (size_t i = 0; i < query->profile->metrics->len; i++) {
        float share = root->total[i] ? (float)node->total[i] / root->total[i] : 0;
        most = MAX(most, i == query_lead(query) ? share : share / 4);
    }
    return node->depth <= 1 ? 100 * most : most;
}

static float least_importance(const float *all, size_t total)
{
    if (total <= MAX_NODES)
        return -1;
    g_autofree float *notable = g_new(float, total);
    size_t count = 0;
    for (size_t i = 0; i < total; i++)
        if (all[i] > NEGLIGIBLE)
            notable[count++] = all[i];
    qsort(notable, count, sizeof *notable, compare_falling);
    return count > MAX_NODES ? notable[MAX_NODES] : NEGLIGIBLE;
}

static struct mismatches *find_mismatches(const struct query *query, const struct query *baseline,
                                          const struct dimension *const *by, size_t count)
{
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    enum point_part parts;
    const struct dimension *of_frames = tree_split_dimensions(by, count, others, &parts);
    return mismatches_new(query, baseline, &of_frames, 1, MISMATCH_CALLERS_TOO);
}

json_t *answer_tree(const struct query *query, const struct query *baseline,
                    const struct dimension *const *by, size_t count, bool is_inverted)
{
    owned(mismatches) mismatches = baseline ? find_mismatches(query, baseline, by, count) : NULL;
    const struct profile *profile = query->profile;
    owned(tree) tree =
        is_inverted ? tree_bottom_up(query, by, count) : tree_top_down(query, by, count);
    const GPtrArray *nodes = tree->nodes;
    g_autofree float *importances = g_new(float, nodes->len);
    for (size_t i = 0; i < nodes->len; i++)
        importances[i] = importance(query, nodes->pdata[i], nodes->pdata[0]);
    float least = least_importance(importances, nodes->len);
    json_t *names = json_array(), *rows = json_array();
    struct pair_map name_rows = {0};
    for (size_t i = 0; i < nodes->len; i++) {
        const struct tree_node *node = nodes->pdata[i];
        if (i && importances[i] <= least)
            continue;
        bool added;
        uint32_t *name = pair_map_slot(
            &name_rows, (uintptr_t)node->dimension,
            node->dimension ? node->dimension->key(profile, &node->point) : 0, &added);
        if (added) {
            *name = json_array_size(names);
            json_array_append_new(names, answer_name(profile, node->dimension, &node->point));
            if (mismatches && node->dimension &&
                mismatches_find(mismatches, node->dimension, profile, &node->point))
                json_object_set_new(json_array_get(names, *name), "unmatched", json_true());
        }
        json_array_append_new(
            rows,
            json_pack(
                "[iibooo]", node->depth, *name, node->guessed,
                describe_weights(profile, node->total), describe_weights(profile, node->self),
                answer_weight(query_lead_metric(query),
                              comparison_noise(profile, query_lead(query),
                                               node->total[query_lead(query)], node->count))));
    }
    pair_map_release(&name_rows);
    return json_pack("{so so si}", "names", names, "nodes", rows, "omitted",
                     (int)(nodes->len - json_array_size(rows)));
}

static json_t *describe_function(const struct query *query, const struct graph_node *node,
                                 uint64_t self, uint64_t total)
{
    json_t *row = answer_name(query->profile, dimension_find("function", NULL), &node->point);
    json_object_update_new(row, json_pack("{so so}", "self",
                                          answer_weight(query_lead_metric(query), self), "total",
                                          answer_weight(query_lead_metric(query), total)));
    return row;
}

static json_t *describe_calls(const struct query *query, const GPtrArray *calls, bool by_caller)
{
    json_t *rows = json_array();
    for (size_t i = 0; calls && i < MIN(calls->len, MAX_FUNCTIONS); i++) {
        const struct call *call = calls->pdata[i];
        json_array_append_new(rows,
                              describe_function(query, by_caller ? call->caller : call->callee,
                                                call->self, call->total));
    }
    return rows;
}

static bool shows_as(const char *text, const char *wanted)
{
    g_autofree char *shown = text_printable(text);
    return g_str_equal(shown, wanted);
}

static bool is_wanted(const struct profile *profile, const struct graph_node *node,
                      const struct wanted_function *wanted)
{
    const struct profile_frame *frame = profile_frame(profile, node->point.frame);
    const struct profile_function *function = profile_function(profile, frame->function);
    g_autofree char *start = start_of(function);
    return wanted->name &&
           (shows_as(function->full_name, wanted->name) ||
            shows_as(function->name, wanted->name)) &&
           (!wanted->module ||
            shows_as(profile_module(profile, frame->module)->name, wanted->module)) &&
           (!wanted->start || g_str_equal(start, wanted->start));
}

json_t *answer_calls(const struct query *query, const struct wanted_function *wanted)
{
    g_autoptr(GPtrArray) nodes = call_graph_new(query, dimension_find("function", NULL));
    const struct graph_node *chosen = NULL, *heaviest = NULL;
    json_t *functions = json_array();
    for (size_t i = 0; i < nodes->len; i++) {
        const struct graph_node *node = nodes->pdata[i];
        if (i < MAX_FUNCTIONS)
            json_array_append_new(functions,
                                  describe_function(query, node, node->self, node->total));
        heaviest = !heaviest || node->self > heaviest->self ? node : heaviest;
        chosen = chosen ?: is_wanted(query->profile, node, wanted) ? node : NULL;
    }
    bool is_found = chosen || !wanted->name;
    chosen = chosen ?: heaviest;
    return json_pack(
        "{sb so so? so so so}", "found", is_found, "functions", functions, "chosen",
        chosen ? describe_function(query, chosen, chosen->self, chosen->total) : NULL, "callers",
        describe_calls(query, chosen ? chosen->callers : NULL, true), "callees",
        describe_calls(query, chosen ? chosen->callees : NULL, false), "total",
        answer_weight(query_lead_metric(query), query_total(query, query_lead(query))));
}
