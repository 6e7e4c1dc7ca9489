// The selected stacks as one tree, from the outermost callers down.
#pragma once

#include "host/query/query.h"

struct tree_node {
    const struct dimension *dimension; // what it stands for; NULL for the root
    struct point point;
    unsigned depth;
    bool guessed;           // some stack reached it only by a guess
    uint64_t *total, *self; // by metric
    uint64_t count;         // of real samples in the lead metric's total
};

struct tree {
    GPtrArray
        *nodes; // depth first, heaviest child first, from the root; none if nothing is selected
    GArray *storage;
};

void tree_free(struct tree *tree);
DEFINE_OWNED(tree)

// The dimensions that are not of frames form the top levels. The last that is, or else the
// function, forms the levels below.
struct tree *tree_top_down(const struct query *query, const struct dimension *const *by,
                           size_t count);

// The same from the innermost frames out to their callers. A node's own weight is that of the
// stacks that have no further caller.
struct tree *tree_bottom_up(const struct query *query, const struct dimension *const *by,
                            size_t count);

// Splits `by` in that way. Returns the dimension of frames.
const struct dimension *tree_split_dimensions(const struct dimension *const *by, size_t count,
                                              GPtrArray *others, enum point_part *parts);
