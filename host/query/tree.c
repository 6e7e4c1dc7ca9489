#include "host/query/tree.h"

#include "host/base/pair_map.h"

void tree_free(struct tree *tree)
{
    if (!tree)
        return;
    g_array_unref(tree->names);
    g_array_unref(tree->paths);
    g_ptr_array_unref(tree->top_levels);
    g_array_unref(tree->cells);
    g_array_unref(tree->top_steps);
    path_store_free(tree->store);
    g_free(tree->frame_names);
    g_free(tree->scratch);
    arena_release(&tree->arena);
    g_free(tree);
}

const struct dimension *tree_split_dimensions(const struct dimension *const *by, size_t count,
                                              GPtrArray *others, enum point_part *parts)
{
    const struct dimension *of_frames = DIMENSION_FUNCTION;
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

static uint32_t find_name(struct tree *tree, struct pair_map *rows, struct tree_name name)
{
    bool added;
    uint32_t *row = pair_map_slot(rows, (uintptr_t)name.dimension,
                                  name.dimension->key(tree->query.profile, &name.point), &added);
    return *row = added ? g_array_append_val(tree->names, name)->len - 1 : *row;
}

static void add_paths(struct tree *tree)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    struct pair_map rows = {0};
    for (size_t i = 0; i < tree->cells->len; i++) {
        const struct cell *cell = &g_array_index(tree->cells, struct cell, i);
        query_path(&tree->query, cell->stack, tree->of_frames, frames);
        struct tree_path path = {cell, path_store_add_reversed(tree->store, frames),
                                 tree->top_levels->len + frames->len};
        g_array_append_val(tree->paths, path);
        for (size_t j = 0; j < tree->top_levels->len; j++) {
            uint32_t name =
                find_name(tree, &rows, (struct tree_name){tree->top_levels->pdata[j], cell->point});
            g_array_append_val(tree->top_steps, name);
        }
        for (size_t j = 0; j < frames->len; j++) {
            uint32_t frame =
                g_array_index(frames, uint32_t, tree->is_inverted ? frames->len - 1 - j : j);
            if (!tree->frame_names[frame])
                tree->frame_names[frame] =
                    1 +
                    find_name(tree, &rows, (struct tree_name){tree->of_frames, {.frame = frame}});
        }
    }
    pair_map_release(&rows);
}

static void *allocate(struct tree *tree, size_t size)
{
    if (!tree->transient)
        return arena_alloc(&tree->arena, size);
    g_ptr_array_add(tree->transient, g_malloc(size));
    return tree->transient->pdata[tree->transient->len - 1];
}

static struct tree_node *node_new(struct tree *tree)
{
    size_t metric_count = tree->query.profile->metrics->len;
    size_t size = sizeof(struct tree_node) + 2 * metric_count * sizeof(uint64_t);
    struct tree_node *node = memset(allocate(tree, size), 0, size);
    node->total = (uint64_t *)(node + 1);
    node->self = node->total + metric_count;
    return node;
}

static void charge(const struct tree *tree, struct tree_node *node, const struct tree_path *path)
{
    const struct cell *cell = path->cell;
    node->total[cell->metric] += cell->weight;
    node->self[cell->metric] += path->length == node->depth ? cell->weight : 0;
    node->count += cell->metric == query_lead(&tree->query) ? cell->count : 0;
    node->path_count++;
}

struct tree *tree_new(const struct query *query, const struct dimension *const *by, size_t count,
                      enum tree_options options)
{
    struct tree *tree = g_new0(struct tree, 1);
    enum point_part parts;
    tree->query = *query;
    tree->top_levels = g_ptr_array_new();
    tree->of_frames = tree_split_dimensions(by, count, tree->top_levels, &parts);
    tree->cells =
        query_cells(query, parts | (options & TREE_WITH_LINES ? POINT_STACK
                                                              : query_path_part(tree->of_frames)));
    tree->names = g_array_new(false, false, sizeof(struct tree_name));
    tree->paths = g_array_sized_new(false, false, sizeof(struct tree_path), tree->cells->len);
    tree->top_steps = g_array_new(false, false, sizeof(uint32_t));
    tree->store = path_store_new();
    tree->is_inverted = options & TREE_INVERTED;
    tree->frame_names = g_new0(uint32_t, query->profile->frames->len);
    add_paths(tree);
    tree->scratch = g_new0(uint32_t, tree->names->len + tree->paths->len);
    if (!tree->paths->len)
        return tree;
    tree->root = node_new(tree);
    tree->root->paths = arena_alloc(&tree->arena, tree->paths->len * sizeof(uint32_t));
    for (uint32_t i = 0; i < tree->paths->len; i++)
        charge(tree, tree->root, tree_path(tree, tree->root->paths[i] = i));
    return tree;
}

static struct tree_node *child_new(struct tree *tree, struct tree_node *parent,
                                   const struct tree_path *path)
{
    struct tree_node *child = node_new(tree);
    child->name = tree_step_name(tree, path, parent->depth);
    child->dimension = tree_name(tree, child->name)->dimension;
    child->point = path->cell->point;
    if (child->dimension == tree->of_frames)
        child->point.frame = tree_step(tree, path, parent->depth);
    child->depth = parent->depth + 1;
    child->parent = parent;
    return child;
}

// Gives each child a stretch of its parent's paths. `places` has its place plus 1, by name.
static void deal_paths(const struct tree *tree, struct tree_node *node, const uint32_t *places)
{
    uint32_t *all = memcpy(tree->scratch + tree->names->len, node->paths,
                           node->path_count * sizeof *node->paths);
    uint32_t *next = node->paths;
    for (uint32_t i = 0; i < node->child_count; i++) {
        node->children[i]->paths = next;
        next += node->children[i]->path_count;
        node->children[i]->path_count = 0;
    }
    for (uint32_t i = 0; i < node->path_count; i++) {
        const struct tree_path *path = tree_path(tree, all[i]);
        struct tree_node *child =
            path->length > node->depth
                ? node->children[places[tree_step_name(tree, path, node->depth)] - 1]
                : NULL;
        *(child ? &child->paths[child->path_count++] : next++) = all[i];
    }
}

static int compare_heaviest_first(const void *a, const void *b, void *query)
{
    return query_compare_weights(query, (*(struct tree_node *const *)a)->total,
                                 (*(struct tree_node *const *)b)->total);
}

void tree_unfold(struct tree *tree, struct tree_node *node)
{
    if (node->children)
        return;
    g_autoptr(GPtrArray) children = g_ptr_array_sized_new(1);
    uint32_t *places = tree->scratch;
    for (uint32_t i = 0; i < node->path_count; i++) {
        const struct tree_path *path = tree_path(tree, node->paths[i]);
        if (path->length == node->depth)
            continue;
        uint32_t *place = &places[tree_step_name(tree, path, node->depth)];
        if (!*place) {
            g_ptr_array_add(children, child_new(tree, node, path));
            *place = children->len;
        }
        struct tree_node *child = children->pdata[*place - 1];
        charge(tree, child, path);
        child->guessed |=
            child->dimension == tree->of_frames &&
            profile_frame(tree->query.profile, tree_step(tree, path, node->depth))->guessed;
    }
    node->child_count = children->len;
    size_t size = MAX(children->len, 1) * sizeof(void *);
    node->children = memcpy(allocate(tree, size), children->pdata, size);
    deal_paths(tree, node, places);
    for (uint32_t i = 0; i < node->child_count; i++)
        places[node->children[i]->name] = 0;
    g_qsort_with_data(node->children, node->child_count, sizeof(void *), compare_heaviest_first,
                      &tree->query);
}

void tree_show(struct tree_node *node)
{
    for (; node && !node->is_shown; node = node->parent)
        node->is_shown = true;
}

// The candidates are places in their parents' lists of children.
void tree_show_heaviest(struct tree *tree, struct tree_node *top, size_t limit, double least_share)
{
    uint32_t lead = query_lead(&tree->query);
    g_autoptr(GSequence) candidates = g_sequence_new(NULL);
    tree_show(top);
    tree_unfold(tree, top);
    if (top->child_count)
        g_sequence_append(candidates, top->children);
    for (; limit && !g_sequence_is_empty(candidates); limit--) {
        GSequenceIter *first = g_sequence_get_begin_iter(candidates);
        struct tree_node **place = g_sequence_get(first), *node = *place;
        if (node->total[lead] < least_share * top->total[lead])
            break;
        g_sequence_remove(first);
        node->is_shown = true;
        tree_unfold(tree, node);
        if (place + 1 < node->parent->children + node->parent->child_count)
            g_sequence_insert_sorted(candidates, place + 1, compare_heaviest_first, &tree->query);
        if (node->child_count)
            g_sequence_insert_sorted(candidates, node->children, compare_heaviest_first,
                                     &tree->query);
    }
}

// Without recursion, since a tree is as deep as a stack.
GPtrArray *tree_list(struct tree *tree, bool only_shown)
{
    GPtrArray *nodes = g_ptr_array_new();
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    if (tree->root)
        g_ptr_array_add(pending, tree->root);
    while (pending->len) {
        struct tree_node *node = g_ptr_array_steal_index_fast(pending, pending->len - 1);
        g_ptr_array_add(nodes, node);
        tree_unfold(tree, node);
        for (size_t i = node->child_count; i-- > 0;)
            if (node->children[i]->is_shown || !only_shown)
                g_ptr_array_add(pending, node->children[i]);
    }
    return nodes;
}

void tree_walk(struct tree *tree, struct tree_visitor visitor)
{
    struct pending {
        struct tree_node *node;
        size_t kept; // of the transient memory, which ends with its siblings
    };
    if (!tree->root)
        return;
    g_autoptr(GPtrArray) transient = tree->transient = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(struct pending));
    g_array_append_vals(pending, &(struct pending){tree->root, 0}, 1);
    while (pending->len) {
        struct pending next = g_array_index(pending, struct pending, pending->len - 1);
        g_array_set_size(pending, pending->len - 1);
        g_ptr_array_set_size(transient, next.kept);
        if (!visitor.visit(visitor.context, next.node))
            continue;
        tree_unfold(tree, next.node);
        if (visitor.order)
            visitor.order(visitor.context, next.node->children, next.node->child_count);
        for (size_t i = next.node->child_count; i-- > 0;)
            g_array_append_vals(pending, &(struct pending){next.node->children[i], transient->len},
                                1);
    }
    tree->transient = NULL;
    tree->root->children = NULL;
    tree->root->child_count = 0;
    for (uint32_t i = 0; i < tree->paths->len; i++)
        tree->root->paths[i] = i; // their order decides between children of equal weight
}

uint32_t tree_sum_hidden(struct tree *tree, struct tree_node *node, uint64_t *total)
{
    size_t metric_count = tree->query.profile->metrics->len;
    uint32_t count = 0;
    memset(total, 0, metric_count * sizeof *total);
    tree_unfold(tree, node);
    for (uint32_t i = 0; i < node->child_count; i++) {
        const struct tree_node *child = node->children[i];
        count += !child->is_shown;
        for (size_t j = 0; j < metric_count && !child->is_shown; j++)
            total[j] += child->total[j];
    }
    return count;
}
