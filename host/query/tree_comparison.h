// What the nodes of a tree weighed in a baseline, on the paths of the same names.
#pragma once

#include "host/query/tree.h"

struct tree_comparison;

// `by` and `options` are those of the tree, which must outlast this.
struct tree_comparison *tree_comparison_new(const struct tree *tree, const struct query *baseline,
                                            const struct dimension *const *by, size_t count,
                                            enum tree_options options);
void tree_comparison_free(struct tree_comparison *comparison);
DEFINE_OWNED(tree_comparison)

// Whether the two name this code differently. Paths then agree without it.
bool tree_comparison_is_unmatched(const struct tree_comparison *comparison, uint32_t name);

// In the lead metric. Namesakes on one path share the baseline's weight in proportion. `*noise` is
// that of the difference.
double tree_comparison_before(struct tree_comparison *comparison, const struct tree_node *node,
                              double *noise);
