#include "host/query/tree_comparison.h"

#include <math.h>

#include "host/base/hash.h"
#include "host/base/pair_map.h"
#include "host/query/comparison.h"
#include "host/query/mismatches.h"

// Of a path of names: first in the tree, then in the baseline.
struct sums {
    uint64_t weights[2], counts[2];
};

struct tree_comparison {
    const struct tree *tree;
    struct query baseline;
    uint64_t *keys; // by the tree's names; 0 if unmatched
    struct pair_map rows;
    GArray *sums;
};

static uint64_t *keys_of(const struct tree *tree, const struct mismatches *mismatches)
{
    const struct profile *profile = tree->query.profile;
    uint64_t *keys = g_new0(uint64_t, tree->names->len);
    for (uint32_t i = 0; i < tree->names->len; i++) {
        const struct tree_name *name = tree_name(tree, i);
        g_autofree char *text = dimension_lasting_name(name->dimension, profile, &name->point);
        if (!mismatches_find(mismatches, name->dimension, profile, &name->point))
            keys[i] = hash_text(0, text) | 1;
    }
    return keys;
}

static struct sums *sums_of(struct tree_comparison *comparison, uint64_t id)
{
    bool added;
    uint32_t *row = pair_map_slot(&comparison->rows, id, 0, &added);
    if (added)
        *row = g_array_set_size(comparison->sums, comparison->sums->len + 1)->len - 1;
    return &g_array_index(comparison->sums, struct sums, *row);
}

static void add_side(struct tree_comparison *comparison, const struct tree *tree,
                     const uint64_t *keys, int side)
{
    for (uint32_t i = 0; i < tree->paths->len; i++) {
        const struct tree_path *path = tree_path(tree, i);
        uint64_t weight = tree_path_weight(tree, path), id = 0;
        for (uint32_t depth = 0; depth <= path->length && weight; depth++) {
            uint64_t key = depth ? keys[tree_step_name(tree, path, depth - 1)] : 1;
            if (!key)
                continue;
            struct sums *sums = sums_of(comparison, id = depth ? hash_number(id, key) : 0);
            sums->weights[side] += weight;
            sums->counts[side] += path->cell->count;
        }
    }
}

struct tree_comparison *tree_comparison_new(const struct tree *tree, const struct query *baseline,
                                            const struct dimension *const *by, size_t count,
                                            enum tree_options options)
{
    struct tree_comparison *comparison = g_new0(struct tree_comparison, 1);
    comparison->tree = tree;
    comparison->baseline = *baseline;
    comparison->baseline.metric =
        profile_find_metric(baseline->profile, query_lead_metric(&tree->query)->name) + 1;
    comparison->sums = g_array_new(false, true, sizeof(struct sums));
    owned(mismatches) mismatches =
        mismatches_new(&tree->query, baseline, &tree->of_frames, 1, MISMATCH_CALLERS_TOO);
    owned(tree) before = tree_new(&comparison->baseline, by, count, options);
    g_autofree uint64_t *keys_before = keys_of(before, mismatches);
    add_side(comparison, tree, comparison->keys = keys_of(tree, mismatches), 0);
    if (comparison->baseline.metric)
        add_side(comparison, before, keys_before, 1);
    return comparison;
}

void tree_comparison_free(struct tree_comparison *comparison)
{
    if (!comparison)
        return;
    g_free(comparison->keys);
    pair_map_release(&comparison->rows);
    g_array_unref(comparison->sums);
    g_free(comparison);
}

bool tree_comparison_is_unmatched(const struct tree_comparison *comparison, uint32_t name)
{
    return !comparison->keys[name];
}

double tree_comparison_before(struct tree_comparison *comparison, const struct tree_node *node,
                              double *noise)
{
    const struct tree *tree = comparison->tree;
    uint64_t id = 0;
    for (uint32_t step = 0; step < node->depth; step++) {
        uint64_t key = comparison->keys[tree_step_name(tree, tree_path(tree, *node->paths), step)];
        id = key ? hash_number(id, key) : id;
    }
    const struct sums *sums = sums_of(comparison, id);
    const struct query *sides[] = {&tree->query, &comparison->baseline};
    *noise = 0;
    for (int i = 0; i < 2; i++)
        *noise = hypot(*noise, comparison_noise(sides[i]->profile, query_lead(sides[i]),
                                                sums->weights[i], sums->counts[i]));
    double share =
        sums->weights[0] ? (double)node->total[query_lead(sides[0])] / sums->weights[0] : 1;
    *noise *= share;
    return sums->weights[1] * share;
}
