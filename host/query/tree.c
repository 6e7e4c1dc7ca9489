#include "host/query/tree.h"

#include "host/base/pair_map.h"

// They refer to each other by row, and row 0 is the root.
struct branch {
    struct tree_node node;
    uint32_t first_child, next_sibling;
    uint64_t weights[];
};

struct growth {
    const struct query *query;
    size_t branch_bytes;
    GArray *branches;
    struct pair_map rows; // by parent and key
};

void tree_free(struct tree *tree)
{
    if (!tree)
        return;
    g_ptr_array_unref(tree->nodes);
    g_array_unref(tree->storage);
    g_free(tree);
}

const struct dimension *tree_split_dimensions(const struct dimension *const *by, size_t count,
                                              GPtrArray *others, enum point_part *parts)
{
    const struct dimension *of_frames = dimension_find("function", NULL);
    *parts = 0;
    for (size_t i = 0; i < count; i++) {
        *parts |= by[i]->part;
        if (by[i]->part == POINT_FRAME)
            of_frames = by[i];
        else
            g_ptr_array_add(others, (void *)by[i]);
    }
    return of_frames;
}

static struct branch *branch_at(const struct growth *growth, uint32_t row)
{
    return (void *)(growth->branches->data + row * growth->branch_bytes);
}

static void charge(const struct growth *growth, uint32_t row, const struct cell *cell)
{
    struct branch *branch = branch_at(growth, row);
    branch->weights[cell->metric] += cell->weight;
    branch->node.count += cell->metric == query_lead(growth->query) ? cell->count : 0;
}

static uint32_t descend(struct growth *growth, uint32_t parent, const struct dimension *dimension,
                        const struct point *point, const struct cell *cell)
{
    bool added;
    uint32_t *row =
        pair_map_slot(&growth->rows, parent, dimension->key(growth->query->profile, point), &added);
    if (added) {
        *row = growth->branches->len;
        g_array_set_size(growth->branches, *row + 1);
        struct branch *above = branch_at(growth, parent), *branch = branch_at(growth, *row);
        branch->node = (struct tree_node){dimension, *point, .depth = above->node.depth + 1};
        branch->next_sibling = above->first_child;
        above->first_child = *row;
    }
    charge(growth, *row, cell);
    return *row;
}

// Of equals, the one that was found first ends up first.
static int compare_lightest_first(const void *a, const void *b, void *query)
{
    const struct branch *first = *(struct branch *const *)a, *second = *(struct branch *const *)b;
    return query_compare_weights(query, second->weights, first->weights)
               ?: (first < second) - (first > second);
}

// Without recursion, since a tree is as deep as a stack.
static GPtrArray *flatten(const struct growth *growth, bool has_cells)
{
    GPtrArray *nodes = g_ptr_array_sized_new(growth->branches->len);
    g_autofree struct branch **pending = g_new(struct branch *, growth->branches->len);
    pending[0] = branch_at(growth, 0);
    for (size_t count = has_cells; count;) {
        struct branch *branch = pending[--count];
        branch->node.total = branch->weights;
        branch->node.self = branch->weights + growth->query->profile->metrics->len;
        g_ptr_array_add(nodes, branch);
        size_t first = count;
        for (uint32_t row = branch->first_child; row; row = pending[count++]->next_sibling)
            pending[count] = branch_at(growth, row);
        qsort_r(pending + first, count - first, sizeof *pending, compare_lightest_first,
                (void *)growth->query);
    }
    return nodes;
}

static struct tree *grow(const struct query *query, const struct dimension *const *by, size_t count,
                         bool from_leaves)
{
    const struct profile *profile = query->profile;
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    enum point_part parts;
    const struct dimension *of_frames = tree_split_dimensions(by, count, others, &parts);
    g_autoptr(GArray) cells = query_cells(query, parts | query_path_part(of_frames)),
                      frames = g_array_new(false, false, sizeof(uint32_t));
    size_t branch_bytes = sizeof(struct branch) + 2 * profile->metrics->len * sizeof(uint64_t);
    struct growth growth = {
        query, branch_bytes, g_array_set_size(g_array_new(false, true, branch_bytes), 1), {0}};
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        struct point point = cell->point;
        uint32_t row = 0;
        charge(&growth, row, cell);
        for (size_t j = 0; j < others->len; j++)
            row = descend(&growth, row, others->pdata[j], &point, cell);
        query_path(query, cell->stack, of_frames, frames);
        for (size_t j = frames->len; j-- > 0;) {
            point.frame = g_array_index(frames, uint32_t, from_leaves ? frames->len - 1 - j : j);
            row = descend(&growth, row, of_frames, &point, cell);
            branch_at(&growth, row)->node.guessed |= profile_frame(profile, point.frame)->guessed;
        }
        branch_at(&growth, row)->weights[profile->metrics->len + cell->metric] += cell->weight;
    }
    pair_map_release(&growth.rows);
    struct tree tree = {flatten(&growth, cells->len), growth.branches};
    return g_memdup2(&tree, sizeof tree);
}

struct tree *tree_top_down(const struct query *query, const struct dimension *const *by,
                           size_t count)
{
    return grow(query, by, count, false);
}

struct tree *tree_bottom_up(const struct query *query, const struct dimension *const *by,
                            size_t count)
{
    return grow(query, by, count, true);
}
