#include "host/base/prefix_tree.h"

enum {
    FIRST_SLOT_BITS = 8
};

void prefix_tree_release(struct prefix_tree *tree)
{
    g_free(tree->nodes);
    g_free(tree->slots);
    *tree = (struct prefix_tree){0};
}

static size_t capacity(const struct prefix_tree *tree)
{
    return ((size_t)1 << tree->slot_bits) / 4 * 3;
}

static size_t first_slot(const struct prefix_tree *tree, struct prefix_node node)
{
    uint64_t hash = ((uint64_t)node.item << 32 | node.parent) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93 >> (64 - tree->slot_bits);
}

static size_t next_slot(const struct prefix_tree *tree, size_t slot)
{
    return (slot + 1) & (((size_t)1 << tree->slot_bits) - 1);
}

// The slots are filled again from the nodes, so the old and the new never exist together.
static void grow(struct prefix_tree *tree)
{
    tree->slot_bits = MAX(tree->slot_bits + 1, FIRST_SLOT_BITS);
    g_free(tree->slots);
    tree->nodes = g_renew(struct prefix_node, tree->nodes, capacity(tree) + 1);
    tree->nodes[0] = (struct prefix_node){0};
    tree->slots = g_new0(uint32_t, (size_t)1 << tree->slot_bits);
    for (uint32_t i = 1; i <= tree->count; i++) {
        size_t slot = first_slot(tree, tree->nodes[i]);
        while (tree->slots[slot])
            slot = next_slot(tree, slot);
        tree->slots[slot] = i;
    }
}

uint32_t prefix_tree_child(struct prefix_tree *tree, uint32_t parent, uint32_t item)
{
    // A path's new nodes are added in a row, so most children follow their parents.
    if (parent < tree->count && tree->nodes[parent + 1].parent == parent &&
        tree->nodes[parent + 1].item == item)
        return parent + 1;
    if (tree->count == capacity(tree))
        grow(tree);
    struct prefix_node wanted = {parent, item};
    size_t slot = first_slot(tree, wanted);
    for (uint32_t found; (found = tree->slots[slot]); slot = next_slot(tree, slot))
        if (found > parent && tree->nodes[found].parent == parent &&
            tree->nodes[found].item == item)
            return found;
    tree->nodes[++tree->count] = wanted;
    return tree->slots[slot] = tree->count;
}
