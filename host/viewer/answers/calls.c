// The functions, and the callers and callees of one.
#include "host/query/call_graph.h"
#include "host/query/inclusive.h"
#include "host/viewer/answers/answers.h"
#include "host/viewer/answers/names.h"
#include "host/viewer/answers/ordering.h"

enum {
    USUAL_LIMIT = 1000
};

static json_t *describe(const struct query *query, const struct listed *function)
{
    json_t *row = names_describe(query->profile, function->dimension, function->point);
    json_object_update_new(
        row, json_pack("{so so}", "self", answer_weight(query_lead_metric(query), function->self),
                       "total", answer_weight(query_lead_metric(query), function->total)));
    return row;
}

// Adds the rows that are asked for under `name`, and the sums of the others under "more".
static bool add_list(json_t *answer, const char *name, GArray *list, const char *search,
                     const struct request *request, const struct query *query, GError **error)
{
    g_autofree char *sort_name = g_strconcat(name, "-sort", NULL),
                    *limit_name = g_strconcat(name, "-limit", NULL);
    struct ordering ordering;
    size_t limit = USUAL_LIMIT;
    if (!ordering_read(request, sort_name, &ordering, error) ||
        !request_count(request, limit_name, 0, INT32_MAX, &limit, error))
        return false;
    ordering_apply(&ordering, query->profile, list);
    json_t *rows = json_array();
    double self = 0, total = 0;
    for (size_t i = 0; i < list->len; i++) {
        const struct listed *one = &g_array_index(list, struct listed, i);
        if (json_array_size(rows) < limit &&
            (!search || names_match(query->profile, one->dimension, one->point, search))) {
            json_array_append_new(rows, describe(query, one));
        } else {
            self += one->self;
            total += one->total;
        }
    }
    const struct metric *metric = query_lead_metric(query);
    json_object_set_new(
        json_object_get(answer, "more"), name,
        json_pack("{sI so so}", "count", (json_int_t)(list->len - json_array_size(rows)), "self",
                  answer_weight(metric, self), "total", answer_weight(metric, total)));
    json_object_set_new(answer, name, rows);
    return true;
}

static struct listed listed_of(const struct graph_node *node, uint64_t self, uint64_t total)
{
    return (struct listed){NULL, DIMENSION_FUNCTION, &node->point, self, total, NULL};
}

static GArray *list_calls(const GPtrArray *calls, bool by_caller)
{
    GArray *list = g_array_new(false, false, sizeof(struct listed));
    for (size_t i = 0; calls && i < calls->len; i++) {
        const struct call *call = calls->pdata[i];
        struct listed one =
            listed_of(by_caller ? call->caller : call->callee, call->self, call->total);
        g_array_append_val(list, one);
    }
    return list;
}

static int compare_places(const void *a, const void *b)
{
    uint64_t first = ((const struct place *)a)->total, second = ((const struct place *)b)->total;
    return (first < second) - (first > second);
}

// The machines on which a function has weight, heaviest first, if the result has several.
static json_t *list_targets(const struct query *query, const struct graph_node *node)
{
    json_t *targets = json_array();
    if (!node || query->profile->targets->len == 1)
        return targets;
    owned(inclusive) code =
        inclusive_new(query, &(struct filter){DIMENSION_FUNCTION, .like = &node->point},
                      dimension_find("target", NULL));
    g_array_sort(code->places, compare_places);
    for (size_t i = 0; i < code->places->len; i++) {
        const struct place *place = &g_array_index(code->places, struct place, i);
        if (place->total)
            json_array_append_new(
                targets,
                json_pack(
                    "{so so}", "name",
                    page_text(profile_target_of(query->profile, place->group->point.thread)->name),
                    "total", answer_weight(query_lead_metric(query), place->total)));
    }
    return targets;
}

json_t *answer_calls(const struct request *request, const struct report_request *report,
                     GError **error)
{
    const struct query *query = &report->query;
    struct wanted_function wanted = names_read_wanted(request);
    g_autoptr(GPtrArray) nodes = call_graph_new(query, DIMENSION_FUNCTION);
    g_autoptr(GArray) functions = g_array_new(false, false, sizeof(struct listed));
    const struct graph_node *chosen = NULL, *heaviest = NULL;
    for (size_t i = 0; i < nodes->len; i++) {
        const struct graph_node *node = nodes->pdata[i];
        struct listed one = listed_of(node, node->self, node->total);
        g_array_append_val(functions, one);
        heaviest = !heaviest || node->self > heaviest->self ? node : heaviest;
        chosen = chosen ?: names_is_wanted(query->profile, &node->point, &wanted) ? node : NULL;
    }
    bool is_found = chosen || !wanted.name;
    chosen = chosen ?: heaviest;
    g_autoptr(GArray) callers = list_calls(chosen ? chosen->callers : NULL, true),
                      callees = list_calls(chosen ? chosen->callees : NULL, false);
    json_auto_t *answer = json_pack(
        "{sb so? so so s{}}", "found", is_found, "chosen",
        chosen ? describe(query, &g_array_index(functions, struct listed, chosen->index)) : NULL,
        "targets", list_targets(query, chosen), "total",
        answer_weight(query_lead_metric(query), query_total(query, query_lead(query))), "more");
    return add_list(answer, "functions", functions, report->search, request, query, error) &&
                   add_list(answer, "callers", callers, NULL, request, query, error) &&
                   add_list(answer, "callees", callees, NULL, request, query, error)
               ? json_incref(answer)
               : NULL;
}
