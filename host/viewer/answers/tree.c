// The part of a call tree that the page shows, as a table or a flame graph.
#include "host/query/comparison.h"
#include "host/query/select/counterparts.h"
#include "host/query/tree_comparison.h"
#include "host/report/baseline.h"
#include "host/viewer/answers/answers.h"
#include "host/viewer/answers/folds.h"

enum {
    USUAL_LIMIT = 5000
};

struct writing {
    const struct nodes *nodes;
    const bool *matches;
    const uint32_t *depths;             // of the matches
    struct tree_comparison *comparison; // NULL without a baseline
    uint32_t *name_rows;                // plus 1
    json_t *names, *rows, *details;
};

static json_t *describe_weights(const struct profile *profile, const uint64_t *weights)
{
    json_t *values = json_array();
    for (size_t i = 0; i < profile->metrics->len; i++)
        json_array_append_new(values, answer_weight(profile_metric(profile, i), weights[i]));
    return values;
}

static uint32_t write_name(struct writing *writing, const struct tree_node *node)
{
    uint32_t *row = node->dimension ? &writing->name_rows[node->name] : NULL;
    if (row && *row)
        return *row - 1;
    json_t *name =
        names_describe(writing->nodes->tree->query.profile, node->dimension, &node->point);
    if (row && writing->matches[node->name])
        json_object_set_new(name, "matches", json_true());
    if (row && writing->comparison && tree_comparison_is_unmatched(writing->comparison, node->name))
        json_object_set_new(name, "unmatched", json_true());
    json_array_append_new(writing->names, name);
    if (row)
        *row = json_array_size(writing->names);
    return json_array_size(writing->names) - 1;
}

static bool hides_match(const struct writing *writing, const struct tree_node *node)
{
    for (uint32_t i = 0; i < node->child_count && writing->depths; i++)
        for (uint32_t j = 0; j < node->children[i]->path_count && !node->children[i]->is_shown; j++)
            if (writing->depths[node->children[i]->paths[j]] > node->depth)
                return true;
    return false;
}

static void write_node(struct writing *writing, struct tree_node *node)
{
    struct tree *tree = writing->nodes->tree;
    const struct profile *profile = tree->query.profile;
    uint32_t lead = query_lead(&tree->query);
    const struct metric *metric = profile_metric(profile, lead);
    json_array_append_new(
        writing->rows,
        json_pack("[iibooo]", node->depth, write_name(writing, node), node->guessed,
                  describe_weights(profile, node->total), describe_weights(profile, node->self),
                  answer_weight(metric,
                                comparison_noise(profile, lead, node->total[lead], node->count))));
    json_t *details = json_pack("{so}", "id", names_spell_id(nodes_id(writing->nodes, node)));
    uint64_t rest[PROFILE_MAX_METRICS];
    uint32_t count = tree_sum_hidden(tree, node, rest);
    if (count)
        json_object_set_new(details, "more",
                            json_pack("{si so sb}", "count", count, "total",
                                      describe_weights(profile, rest), "matches",
                                      hides_match(writing, node)));
    if (writing->comparison) {
        double noise, before = tree_comparison_before(writing->comparison, node, &noise);
        json_object_set_new(details, "before",
                            json_pack("{so so}", "total", answer_weight(metric, before), "noise",
                                      answer_weight(metric, noise)));
    }
    json_array_append_new(writing->details, details);
}

static uint64_t weigh_matches(const struct nodes *nodes, const uint32_t *depths)
{
    uint64_t weight = 0;
    for (uint32_t i = 0; i < nodes->tree->paths->len && depths; i++)
        weight += depths[i] ? tree_path_weight(nodes->tree, tree_path(nodes->tree, i)) : 0;
    return weight;
}

// Sets `*top` to the node that is zoomed to.
static bool show_heaviest(const struct nodes *nodes, const struct request *request, size_t limit,
                          struct tree_node **top, GError **error)
{
    size_t parts = 0;
    if (!request_count(request, "resolution", 0, INT32_MAX, &parts, error))
        return false;
    *top =
        nodes_find(nodes, names_read_id(request_parameter(request, "zoom"))) ?: nodes->tree->root;
    tree_show_heaviest(nodes->tree, *top, limit ?: USUAL_LIMIT, parts ? 1.0 / parts : 0);
    // Where nothing is too narrow, the top level outlasts the levels below it.
    for (size_t i = 0; !parts && i < MIN((*top)->child_count, limit ?: USUAL_LIMIT); i++)
        tree_show((*top)->children[i]);
    return true;
}

static struct tree_comparison *compare(const struct tree *tree, const struct request *request,
                                       const struct report_request *report)
{
    g_autofree struct filter *filters = counterparts_of_filters(&report->query, *report->baselines);
    struct query before = report->query;
    before.profile = *report->baselines;
    before.filters = filters;
    before.metric = 0;
    return tree_comparison_new(tree, &before, report->group_by, report->group_count,
                               request_parameter(request, "inverted") ? TREE_INVERTED
                                                                      : TREE_TOP_DOWN);
}

json_t *answer_tree(const struct request *request, const struct report_request *report,
                    GError **error)
{
    if (!baseline_check(report, error))
        return NULL;
    owned(nodes) nodes = nodes_new(request, report, TREE_TOP_DOWN);
    struct tree *tree = nodes->tree;
    g_autofree bool *matches = nodes_search_names(nodes, report->search);
    struct tree_node *focus = NULL;
    if (tree->root &&
        !(request_parameter(request, "open")
              ? folds_show(nodes, request, report->search ? matches : NULL, &focus, error)
              : show_heaviest(nodes, request, report->limit, &focus, error)))
        return NULL;
    owned(tree_comparison) comparison =
        report->baseline_count ? compare(tree, request, report) : NULL;
    g_autofree uint32_t *name_rows = g_new0(uint32_t, tree->names->len);
    g_autofree uint32_t *depths =
        report->search ? nodes_match_depths(nodes, matches, UINT32_MAX) : NULL;
    struct writing writing = {nodes,     matches,      depths,       comparison,
                              name_rows, json_array(), json_array(), json_array()};
    g_autoptr(GPtrArray) shown = tree_list(tree, true);
    for (size_t i = 0; i < shown->len; i++)
        write_node(&writing, shown->pdata[i]);
    // Counting all nodes would cost the page more than its whole answer.
    bool is_for_page =
        request_parameter(request, "open") || request_parameter(request, "resolution");
    g_autoptr(GPtrArray) all = is_for_page ? NULL : tree_list(tree, false);
    unsigned index = 0;
    g_ptr_array_find(shown, focus, &index);
    return json_pack(
        "{so so so so* si so}", "names", writing.names, "nodes", writing.rows, "details",
        writing.details, "omitted", all ? json_integer(all->len - shown->len) : NULL, "focus",
        index, "matched",
        answer_weight(query_lead_metric(&report->query), weigh_matches(nodes, depths)));
}
