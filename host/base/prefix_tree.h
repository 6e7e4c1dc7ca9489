// Numbers the distinct paths from a root, such as call stacks, in under 20 bytes for each node.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct prefix_node {
    uint32_t parent, item;
};

// All zeros is a tree of only the root, node 0. The others are numbered from 1 as they are added.
struct prefix_tree {
    struct prefix_node *nodes; // from node 1 to node `count`
    uint32_t count;
    uint32_t *slots; // a hash table of node numbers
    unsigned slot_bits;
};

void prefix_tree_release(struct prefix_tree *tree);

// Returns the child of `parent` that has this item, adding it if there is none.
uint32_t prefix_tree_child(struct prefix_tree *tree, uint32_t parent, uint32_t item);
