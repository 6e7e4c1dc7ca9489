#include "host/query/call_graph.h"

#include "host/base/pair_map.h"

struct growth {
    GPtrArray *nodes, *calls;
    struct pair_map node_rows, call_rows;
    uint32_t stack_count;
};

static void node_free(void *data)
{
    struct graph_node *node = data;
    g_ptr_array_unref(node->callers);
    g_ptr_array_unref(node->callees);
    g_free(node);
}

static struct graph_node *find_node(struct growth *growth, uint64_t key, const struct point *point)
{
    bool added;
    uint32_t *row = pair_map_slot(&growth->node_rows, key, 0, &added);
    if (added) {
        struct graph_node node = {
            *point, 0, 0, 0, g_ptr_array_new(), g_ptr_array_new_with_free_func(g_free), 0};
        *row = growth->nodes->len;
        g_ptr_array_add(growth->nodes, g_memdup2(&node, sizeof node));
    }
    return growth->nodes->pdata[*row];
}

static struct call *find_call(struct growth *growth, struct graph_node *caller,
                              struct graph_node *callee)
{
    bool added;
    uint32_t *row = pair_map_slot(&growth->call_rows, (uintptr_t)caller, (uintptr_t)callee, &added);
    if (added) {
        struct call *call = g_memdup2(&(struct call){caller, callee, 0, 0, 0}, sizeof *call);
        *row = growth->calls->len;
        g_ptr_array_add(growth->calls, call);
        g_ptr_array_add(caller->callees, call);
        g_ptr_array_add(callee->callers, call);
    }
    return growth->calls->pdata[*row];
}

static int compare_nodes(const void *a, const void *b)
{
    uint64_t first = (*(struct graph_node *const *)a)->total,
             second = (*(struct graph_node *const *)b)->total;
    return (first < second) - (first > second);
}

static int compare_calls(const void *a, const void *b)
{
    uint64_t first = (*(struct call *const *)a)->total, second = (*(struct call *const *)b)->total;
    return (first < second) - (first > second);
}

static void add_stack(struct growth *growth, const struct query *query,
                      const struct dimension *dimension, const struct cell *cell,
                      const GArray *frames)
{
    uint32_t now = ++growth->stack_count;
    struct graph_node *callee = NULL;
    for (size_t i = 0; i < frames->len; i++) {
        struct point point = {.frame = g_array_index(frames, uint32_t, i)};
        struct graph_node *node = find_node(growth, dimension->key(query->profile, &point), &point);
        node->self += i == 0 ? cell->weight : 0;
        node->total += node->last_stack != now ? cell->weight : 0;
        node->last_stack = now;
        if (callee) {
            struct call *call = find_call(growth, node, callee);
            call->self += i == 1 ? cell->weight : 0;
            call->total += call->last_stack != now ? cell->weight : 0;
            call->last_stack = now;
        }
        callee = node;
    }
}

GPtrArray *call_graph_new(const struct query *query, const struct dimension *dimension)
{
    g_autoptr(GArray) cells = query_cells(query, query_path_part(dimension)),
                      frames = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GPtrArray) calls = g_ptr_array_new();
    struct growth growth = {g_ptr_array_new_with_free_func(node_free), calls, {0}, {0}, 0};
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        if (cell->metric != query_lead(query))
            continue;
        query_path(query, cell->stack, dimension, frames);
        add_stack(&growth, query, dimension, cell, frames);
    }
    pair_map_release(&growth.node_rows);
    pair_map_release(&growth.call_rows);
    g_ptr_array_sort(growth.nodes, compare_nodes);
    for (size_t i = 0; i < growth.nodes->len; i++) {
        struct graph_node *node = growth.nodes->pdata[i];
        node->index = i;
        g_ptr_array_sort(node->callers, compare_calls);
        g_ptr_array_sort(node->callees, compare_calls);
    }
    return growth.nodes;
}
