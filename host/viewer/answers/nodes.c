#include "host/viewer/answers/nodes.h"

#include "host/base/hash.h"
#include "host/base/pair_map.h"

struct nodes *nodes_new(const struct request *request, const struct report_request *report,
                        enum tree_options options)
{
    options |= request_parameter(request, "inverted") ? TREE_INVERTED : 0;
    struct tree *tree = tree_new(&report->query, report->group_by, report->group_count, options);
    struct nodes nodes = {tree, g_new(uint64_t, tree->names->len)};
    struct pair_map seen = {0};
    for (uint32_t i = 0; i < tree->names->len; i++) {
        const struct tree_name *name = tree_name(tree, i);
        nodes.keys[i] = names_key(tree->query.profile, name->dimension, &name->point);
        bool added;
        *pair_map_slot(&seen, nodes.keys[i], (uintptr_t)name->dimension, &added) = 0;
        // Such as a thread before and after it runs its own program again.
        if (!added)
            nodes.keys[i] =
                hash_number(nodes.keys[i], name->dimension->key(tree->query.profile, &name->point));
    }
    pair_map_release(&seen);
    return g_memdup2(&nodes, sizeof nodes);
}

void nodes_free(struct nodes *nodes)
{
    if (!nodes)
        return;
    tree_free(nodes->tree);
    g_free(nodes->keys);
    g_free(nodes);
}

uint64_t nodes_child_id(const struct nodes *nodes, uint64_t parent_id, uint32_t name)
{
    return hash_number(parent_id, nodes->keys[name]);
}

uint64_t nodes_id(const struct nodes *nodes, const struct tree_node *node)
{
    const struct tree_path *path = tree_path(nodes->tree, *node->paths);
    uint64_t id = 0;
    for (uint32_t step = 0; step < node->depth; step++)
        id = nodes_child_id(nodes, id, tree_step_name(nodes->tree, path, step));
    return id;
}

static struct tree_node *descend(struct tree *tree, const struct tree_path *path, uint32_t depth)
{
    struct tree_node *node = tree->root;
    while (node->depth < depth) {
        tree_unfold(tree, node);
        struct tree_node **child = node->children;
        while ((*child)->name != tree_step_name(tree, path, node->depth))
            child++;
        node = *child;
    }
    return node;
}

struct tree_node *nodes_find(const struct nodes *nodes, uint64_t id)
{
    struct tree *tree = nodes->tree;
    for (uint32_t i = 0; i < tree->paths->len && id; i++) {
        const struct tree_path *path = tree_path(tree, i);
        uint64_t own = 0;
        for (uint32_t step = 0; step < path->length; step++)
            if ((own = nodes_child_id(nodes, own, tree_step_name(tree, path, step))) == id)
                return descend(tree, path, step + 1);
    }
    return id ? NULL : tree->root;
}

bool *nodes_search_names(const struct nodes *nodes, const char *text)
{
    const struct tree *tree = nodes->tree;
    bool *passes = g_new0(bool, tree->names->len);
    for (uint32_t i = 0; i < tree->names->len && text; i++)
        passes[i] = names_match(tree->query.profile, tree_name(tree, i)->dimension,
                                &tree_name(tree, i)->point, text);
    return passes;
}

bool *nodes_wanted_names(const struct nodes *nodes, const struct wanted_function *wanted)
{
    const struct tree *tree = nodes->tree;
    bool *passes = g_new0(bool, tree->names->len);
    for (uint32_t i = 0; i < tree->names->len; i++)
        passes[i] = tree_name(tree, i)->dimension == DIMENSION_FUNCTION &&
                    names_is_wanted(tree->query.profile, &tree_name(tree, i)->point, wanted);
    return passes;
}

uint32_t *nodes_match_depths(const struct nodes *nodes, const bool *passes, uint32_t most_depth)
{
    const struct tree *tree = nodes->tree;
    uint32_t *depths = g_new0(uint32_t, tree->paths->len);
    for (uint32_t i = 0; i < tree->paths->len; i++) {
        const struct tree_path *path = tree_path(tree, i);
        for (uint32_t step = 0; step < MIN(path->length, most_depth) && !depths[i]; step++)
            depths[i] = passes[tree_step_name(tree, path, step)] ? step + 1 : 0;
    }
    return depths;
}
