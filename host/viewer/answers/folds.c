#include "host/viewer/answers/folds.h"

#include "host/base/pair_map.h"
#include "host/viewer/answers/ordering.h"

enum {
    FIRST_CHILDREN = 12, // as in the page
    MAX_REVEALED_ROWS = 150,
    MAX_CHAIN = 100, // of rows that open by themselves, one below the other
};

// The hot path goes on while a child has this much of its parent's weight.
#define HOT_SHARE 0.4

struct folding {
    const struct nodes *nodes;
    struct ordering ordering;
    struct pair_map counts; // of the children to show, by ID
    uint32_t *depths;       // of the search's matches, by path; NULL without one
};

// Of the paths through a node that have a match, with 1 for each so that none is 0.
static uint64_t matched_weight(const struct tree *tree, const struct tree_node *node,
                               const uint32_t *depths)
{
    uint64_t weight = 0;
    for (uint32_t i = 0; i < node->path_count; i++)
        if (depths[node->paths[i]])
            weight += tree_path_weight(tree, tree_path(tree, node->paths[i])) + 1;
    return weight;
}

// Whether it is a match, or lies below one.
static bool has_matched(const struct tree_node *node, const uint32_t *depths)
{
    return depths[*node->paths] && depths[*node->paths] <= node->depth;
}

// NULL if there is none.
static struct tree_node *find_heaviest_match(struct tree *tree, const uint32_t *depths)
{
    struct tree_node *node = tree->root;
    while (node && !has_matched(node, depths)) {
        tree_unfold(tree, node);
        struct tree_node *best = NULL;
        uint64_t most = 0;
        for (uint32_t i = 0; i < node->child_count; i++) {
            uint64_t weight = matched_weight(tree, node->children[i], depths);
            best = weight > most ? node->children[i] : best;
            most = MAX(most, weight);
        }
        node = best;
    }
    return node;
}

// In an inverted tree a name is looked for among the callers only if no function of it has weight
// of its own.
static uint32_t *find_depths(const struct nodes *nodes, const bool *passes, bool is_inverted)
{
    const struct tree *tree = nodes->tree;
    if (is_inverted) {
        uint32_t *depths = nodes_match_depths(nodes, passes, tree->top_levels->len + 1);
        if (matched_weight(tree, tree->root, depths))
            return depths;
        g_free(depths);
    }
    return nodes_match_depths(nodes, passes, UINT32_MAX);
}

static struct tree_node *find_hottest(struct tree *tree, bool is_inverted)
{
    uint32_t lead = query_lead(&tree->query);
    struct tree_node *node = tree->root;
    do {
        tree_unfold(tree, node);
        tree_unfold(tree, node = *node->children);
    } while (!is_inverted && node->child_count && node->depth < MAX_CHAIN &&
             (*node->children)->total[lead] > HOT_SHARE * node->total[lead]);
    return node;
}

// The row that was selected, if it is still there; else a match, the chosen function, or the
// hottest.
static struct tree_node *find_selected(const struct folding *folding, const struct request *request,
                                       bool is_inverted)
{
    const struct nodes *nodes = folding->nodes;
    uint64_t id = names_read_id(request_parameter(request, "row"));
    struct tree_node *node = id ? nodes_find(nodes, id) : NULL;
    if (node && (!folding->depths || matched_weight(nodes->tree, node, folding->depths)))
        return node;
    if (folding->depths)
        return find_heaviest_match(nodes->tree, folding->depths);
    struct wanted_function wanted = names_read_wanted(request);
    if (wanted.name && !nodes->tree->top_levels->len) {
        g_autofree bool *passes = nodes_wanted_names(nodes, &wanted);
        g_autofree uint32_t *depths =
            nodes_match_depths(nodes, passes, is_inverted ? 1 : UINT32_MAX);
        if ((node = find_heaviest_match(nodes->tree, depths)))
            return node;
    }
    return find_hottest(nodes->tree, is_inverted);
}

static uint32_t *count_of(struct folding *folding, uint64_t id)
{
    bool added;
    uint32_t *count = pair_map_slot(&folding->counts, id, 0, &added);
    *count = added ? 0 : *count;
    return count;
}

static void open_row(struct folding *folding, const struct tree_node *node)
{
    uint32_t *count = count_of(folding, nodes_id(folding->nodes, node));
    *count = *count ?: FIRST_CHILDREN;
}

// As "ID:COUNT,ID:COUNT".
static void read_open_rows(struct folding *folding, const char *text)
{
    g_auto(GStrv) rows = g_strsplit(text, ",", -1);
    for (char **row = rows; *row; row++) {
        const char *colon = strchr(*row, ':');
        *count_of(folding, names_read_id(*row)) =
            colon ? MIN(g_ascii_strtoull(colon + 1, NULL, 10), UINT32_MAX) : FIRST_CHILDREN;
    }
}

static void sort_children(const struct folding *folding, struct tree_node *node)
{
    const struct query *query = &folding->nodes->tree->query;
    g_autoptr(GArray) list =
        g_array_sized_new(false, false, sizeof(struct listed), node->child_count);
    for (uint32_t i = 0; i < node->child_count; i++) {
        struct tree_node *child = node->children[i];
        struct listed one = {child,
                             child->dimension,
                             &child->point,
                             child->self[query_lead(query)],
                             child->total[query_lead(query)],
                             NULL};
        g_array_append_val(list, one);
    }
    ordering_apply(&folding->ordering, query->profile, list);
    for (uint32_t i = 0; i < node->child_count; i++)
        node->children[i] = g_array_index(list, struct listed, i).item;
}

// With `reveals`, the first rows that lead to a match are open too.
static void show_open_rows(struct folding *folding, bool reveals)
{
    struct tree *tree = folding->nodes->tree;
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_ptr_array_add(pending, tree->root);
    for (size_t rows = 0; pending->len;) {
        struct tree_node *node = g_ptr_array_steal_index_fast(pending, pending->len - 1);
        if (reveals && rows < MAX_REVEALED_ROWS && !has_matched(node, folding->depths))
            open_row(folding, node);
        uint32_t left = *count_of(folding, nodes_id(folding->nodes, node));
        if (!left)
            continue;
        tree_unfold(tree, node);
        sort_children(folding, node);
        for (uint32_t i = 0; i < node->child_count && left; i++)
            if (!folding->depths || matched_weight(tree, node->children[i], folding->depths)) {
                node->children[i]->is_shown = true;
                rows += node->depth > 0;
                left--;
            }
        for (uint32_t i = node->child_count; i-- > 0;)
            if (node->children[i]->is_shown)
                g_ptr_array_add(pending, node->children[i]);
    }
}

bool folds_show(const struct nodes *nodes, const struct request *request, const bool *matches,
                struct tree_node **selected, GError **error)
{
    bool is_inverted = request_parameter(request, "inverted");
    g_autofree uint32_t *depths = matches ? find_depths(nodes, matches, is_inverted) : NULL;
    struct folding folding = {nodes, .depths = depths};
    if (!ordering_read(request, "sort", &folding.ordering, error))
        return false;
    read_open_rows(&folding, request_parameter(request, "open"));
    *selected = find_selected(&folding, request, is_inverted);
    tree_show(*selected ?: nodes->tree->root);
    for (struct tree_node *at = *selected; at && at->parent; at = at->parent)
        open_row(&folding, at->parent);
    // Opening goes on through rows that have only one child.
    uint64_t id = names_read_id(request_parameter(request, "unfold"));
    struct tree_node *node = id ? nodes_find(nodes, id) : NULL;
    for (int i = 0; node && i < MAX_CHAIN; i++) {
        open_row(&folding, node);
        tree_unfold(nodes->tree, node);
        node = node->child_count == 1 ? *node->children : NULL;
    }
    show_open_rows(&folding, depths && request_parameter(request, "reveal"));
    pair_map_release(&folding.counts);
    return true;
}
