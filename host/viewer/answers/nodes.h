// Finds nodes in a tree: by the IDs that the page keeps, and by their names.
#pragma once

#include "host/query/tree.h"
#include "host/report/request.h"
#include "host/viewer/answers/names.h"

// A node's ID follows from the names on its path, so it outlasts the tree. The root's is 0.
struct nodes {
    struct tree *tree;
    uint64_t *keys; // by name
};

// Of the tree that a request's grouping and `inverted` ask for.
struct nodes *nodes_new(const struct request *request, const struct report_request *report,
                        enum tree_options options);
void nodes_free(struct nodes *nodes);
DEFINE_OWNED(nodes)

uint64_t nodes_child_id(const struct nodes *nodes, uint64_t parent_id, uint32_t name);
uint64_t nodes_id(const struct nodes *nodes, const struct tree_node *node);

// NULL if the selection has no such node.
struct tree_node *nodes_find(const struct nodes *nodes, uint64_t id);

// Each returns whether each name passes, for g_free.
bool *nodes_search_names(const struct nodes *nodes, const char *text);
bool *nodes_wanted_names(const struct nodes *nodes, const struct wanted_function *wanted);

// For each path, the depth of its first node whose name passes, or 0 if there is none down to
// `most_depth`. For g_free.
uint32_t *nodes_match_depths(const struct nodes *nodes, const bool *passes, uint32_t most_depth);
