// The stacks through a node or to a function, one at a time. Like those of the reports, they differ
// in their functions. Each frame has the line that holds most of the stack's weight.
#include "host/base/pair_map.h"
#include "host/viewer/answers/answers.h"
#include "host/viewer/answers/nodes.h"

struct stack {
    uint64_t id, weight;
    uint32_t depth;
};

struct gathering {
    const struct nodes *nodes;
    uint32_t *depths; // by path: how much of it is the stack, or 0 if it has no part in one
    uint64_t *ids;    // by path: of its stack
    GArray *stacks;
    uint64_t total;
};

static uint32_t *find_depths(const struct nodes *nodes, const struct request *request)
{
    const char *row = request_parameter(request, "row");
    if (!row) {
        struct wanted_function wanted = names_read_wanted(request);
        g_autofree bool *passes = nodes_wanted_names(nodes, &wanted);
        return nodes_match_depths(nodes, passes, UINT32_MAX);
    }
    const struct tree_node *node = nodes_find(nodes, names_read_id(row));
    bool is_inverted = request_parameter(request, "inverted");
    uint32_t *depths = g_new0(uint32_t, nodes->tree->paths->len);
    for (uint32_t i = 0; node && i < node->path_count; i++)
        depths[node->paths[i]] =
            is_inverted ? tree_path(nodes->tree, node->paths[i])->length : node->depth;
    return depths;
}

static int compare_stacks(const void *a, const void *b)
{
    uint64_t first = ((const struct stack *)a)->weight, second = ((const struct stack *)b)->weight;
    return (first < second) - (first > second);
}

static void gather(struct gathering *gathering)
{
    const struct tree *tree = gathering->nodes->tree;
    struct pair_map rows = {0};
    for (uint32_t i = 0; i < tree->paths->len; i++) {
        const struct tree_path *path = tree_path(tree, i);
        struct stack stack = {0, 0, gathering->depths[i]};
        if (stack.depth <= tree->top_levels->len || !tree_path_weight(tree, path))
            continue;
        for (uint32_t step = tree->top_levels->len; step < stack.depth; step++)
            stack.id = nodes_child_id(gathering->nodes, stack.id, tree_step_name(tree, path, step));
        bool added;
        uint32_t *row = pair_map_slot(&rows, gathering->ids[i] = stack.id, 0, &added);
        *row = added ? g_array_append_val(gathering->stacks, stack)->len - 1 : *row;
        g_array_index(gathering->stacks, struct stack, *row).weight += tree_path_weight(tree, path);
        gathering->total += tree_path_weight(tree, path);
    }
    pair_map_release(&rows);
    g_array_sort(gathering->stacks, compare_stacks);
}

// `paths` are those of one stack.
static json_t *describe_frame(const struct tree *tree, const GPtrArray *paths, uint32_t step)
{
    const struct profile *profile = tree->query.profile;
    const struct dimension *by_line = dimension_find("source-line", NULL);
    g_autoptr(GArray) weights = g_array_new(false, true, sizeof(uint64_t));
    struct pair_map rows = {0};
    struct point best = {0};
    uint64_t most = 0;
    bool guessed = false;
    for (size_t i = 0; i < paths->len; i++) {
        struct point point = {.frame = tree_step(tree, paths->pdata[i], step)};
        bool added;
        uint32_t *row = pair_map_slot(&rows, by_line->key(profile, &point), 0, &added);
        *row = added ? g_array_set_size(weights, weights->len + 1)->len - 1 : *row;
        uint64_t weight = g_array_index(weights, uint64_t, *row) +=
            tree_path_weight(tree, paths->pdata[i]);
        best = weight > most ? point : best;
        most = MAX(most, weight);
        guessed |= profile_frame(profile, point.frame)->guessed;
    }
    pair_map_release(&rows);
    json_t *frame = names_describe(profile, tree->of_frames, &best);
    json_object_set_new(frame, "guessed", json_boolean(guessed));
    g_autofree char *place = dimension_label(by_line, profile, &best);
    if (json_object_get(frame, "function") && profile_frame(profile, best.frame)->line)
        json_object_update_new(
            frame, json_pack("{so si}", "line", page_text(place), "lines", (int)weights->len));
    return frame;
}

// Innermost first.
static json_t *describe_frames(const struct gathering *gathering, const struct stack *stack,
                               bool is_inverted)
{
    const struct tree *tree = gathering->nodes->tree;
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    for (uint32_t i = 0; i < tree->paths->len; i++)
        if (gathering->ids[i] == stack->id && gathering->depths[i] == stack->depth)
            g_ptr_array_add(paths, (void *)tree_path(tree, i));
    json_t *frames = json_array();
    for (uint32_t i = tree->top_levels->len; i < stack->depth; i++)
        json_array_append_new(
            frames, describe_frame(tree, paths,
                                   is_inverted ? i : stack->depth - 1 - i + tree->top_levels->len));
    return frames;
}

json_t *answer_stack(const struct request *request, const struct report_request *report,
                     GError **error)
{
    size_t index = 0;
    if (!request_count(request, "index", 0, INT32_MAX, &index, error))
        return NULL;
    owned(nodes) nodes = nodes_new(request, report, TREE_WITH_LINES);
    g_autofree uint32_t *depths = find_depths(nodes, request);
    g_autofree uint64_t *ids = g_new0(uint64_t, nodes->tree->paths->len);
    g_autoptr(GArray) stacks = g_array_new(false, false, sizeof(struct stack));
    struct gathering gathering = {nodes, depths, ids, stacks, 0};
    gather(&gathering);
    const struct stack *stack =
        stacks->len ? &g_array_index(stacks, struct stack, index %= stacks->len) : NULL;
    const struct metric *metric = query_lead_metric(&report->query);
    return json_pack(
        "{si sI so so so}", "count", stacks->len, "index", (json_int_t)index, "total",
        answer_weight(metric, gathering.total), "weight",
        answer_weight(metric, stack ? stack->weight : 0), "frames",
        stack ? describe_frames(&gathering, stack, request_parameter(request, "inverted"))
              : json_array());
}
