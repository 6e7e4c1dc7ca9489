// The selected stacks as one tree. A node's children are worked out when they are asked for, so a
// view of a large tree pays only for what it shows.
#pragma once

#include "host/query/paths.h"
#include "host/query/query.h"
#include "proto/arena.h"

// What nodes stand for, such as a thread or a function.
struct tree_name {
    const struct dimension *dimension;
    struct point point;
};

// A cell's way from the root.
struct tree_path {
    const struct cell *cell;
    struct path frames; // outermost first
    uint32_t length;    // with the top levels
};

struct tree_node {
    const struct dimension *dimension; // what it stands for; NULL for the root
    struct point point;
    uint32_t name;
    unsigned depth;
    bool guessed; // some stack reached it only by a guess
    bool is_shown;
    uint64_t *total, *self; // by metric
    uint64_t count;         // of real samples in the lead metric's total
    struct tree_node *parent;
    struct tree_node **children; // heaviest first; NULL until tree_unfold
    uint32_t child_count;
    uint32_t path_count, *paths; // that reach it
};

struct tree {
    struct query query;
    struct tree_node *root; // NULL if nothing is selected
    GArray *names, *paths;
    GPtrArray *top_levels; // the dimensions above that of frames
    const struct dimension *of_frames;
    GArray *cells, *top_steps; // each path's names in the top levels
    struct path_store *store;
    bool is_inverted;
    uint32_t *frame_names, *scratch;
    struct arena arena;
    GPtrArray *transient; // during tree_walk, what would otherwise go into the arena
};

enum tree_options {
    TREE_TOP_DOWN = 0,
    // From the innermost frames out to their callers. A node's own weight is then that of the
    // stacks that have no further caller.
    TREE_INVERTED = 1 << 0,
    TREE_WITH_LINES = 1 << 1, // stacks that differ in any address have paths of their own
};

// The dimensions that are not of frames form the top levels. The last that is, or else the
// function, forms the levels below.
struct tree *tree_new(const struct query *query, const struct dimension *const *by, size_t count,
                      enum tree_options options);
void tree_free(struct tree *tree);
DEFINE_OWNED(tree)

// Splits `by` in that way. Returns the dimension of frames.
const struct dimension *tree_split_dimensions(const struct dimension *const *by, size_t count,
                                              GPtrArray *others, enum point_part *parts);

void tree_unfold(struct tree *tree, struct tree_node *node);

// Shows a node and its ancestors.
void tree_show(struct tree_node *node);

// Also shows the heaviest `limit` nodes below it, of those that have `least_share` of its weight.
void tree_show_heaviest(struct tree *tree, struct tree_node *top, size_t limit, double least_share);

// All nodes or the shown ones, depth first.
GPtrArray *tree_list(struct tree *tree, bool only_shown);

struct tree_visitor {
    bool (*visit)(void *context, const struct tree_node *node); // returns whether to go below it
    void (*order)(void *context, struct tree_node **siblings, size_t count); // may be NULL
    void *context;
};

// Visits the nodes depth first, keeping only the way to the present one in memory. The tree must
// not have been unfolded, and is not afterwards.
void tree_walk(struct tree *tree, struct tree_visitor visitor);

// Sets `total` to the weights of the children that are not shown, and returns their number.
uint32_t tree_sum_hidden(struct tree *tree, struct tree_node *node, uint64_t *total);

static inline const struct tree_name *tree_name(const struct tree *tree, uint32_t index)
{
    return &g_array_index(tree->names, struct tree_name, index);
}

static inline const struct tree_path *tree_path(const struct tree *tree, uint32_t index)
{
    return &g_array_index(tree->paths, struct tree_path, index);
}

// In the lead metric.
static inline uint64_t tree_path_weight(const struct tree *tree, const struct tree_path *path)
{
    return path->cell->metric == query_lead(&tree->query) ? path->cell->weight : 0;
}

// Step 0 leads to a child of the root. A step is a name in the top levels, and below them a frame.
static inline uint32_t tree_step(const struct tree *tree, const struct tree_path *path,
                                 uint32_t step)
{
    size_t levels = tree->top_levels->len;
    if (step < levels)
        return g_array_index(tree->top_steps, uint32_t,
                             (path - tree_path(tree, 0)) * levels + step);
    return path_step(path->frames, tree->is_inverted ? path->length - 1 - step : step - levels);
}

static inline uint32_t tree_step_name(const struct tree *tree, const struct tree_path *path,
                                      uint32_t step)
{
    uint32_t value = tree_step(tree, path, step);
    return step < tree->top_levels->len ? value : tree->frame_names[value] - 1;
}
