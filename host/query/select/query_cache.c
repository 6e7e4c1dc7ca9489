#include "host/query/select/query_cache.h"

#include <inttypes.h>

#include "host/base/pair_map.h"
#include "host/base/prefix_tree.h"
#include "host/query/select/placement.h"

enum {
    MODE_COUNT = 2 * (STACK_USER_PLUS_ONE + 1),
    MAX_ANSWERS = 8,
    MAX_CELLS = 1 << 17,
};

struct query_cache {
    uint32_t *twins, *leaves[MODE_COUNT];
    GHashTable *cells; // by signature
    GArray *placed;    // samples, or NULL until a query divides time
    GArray *journals[PB__JOURNAL__KIND__CPU_MEGAHERTZ + 1];
    struct profile_cache latency;
};

static void release(void *data)
{
    struct query_cache *cache = data;
    if (cache->latency.data)
        cache->latency.free(cache->latency.data);
    g_free(cache->twins);
    for (size_t i = 0; i < MODE_COUNT; i++)
        g_free(cache->leaves[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(cache->journals); i++)
        g_clear_pointer(&cache->journals[i], g_array_unref);
    g_hash_table_unref(cache->cells);
    g_clear_pointer(&cache->placed, g_array_unref);
    g_free(cache);
}

static struct query_cache *cache_of(const struct profile *profile)
{
    if (!profile->cache->data) {
        struct query_cache *cache = g_new0(struct query_cache, 1);
        cache->cells =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
        *profile->cache = (struct profile_cache){cache, release};
    }
    return profile->cache->data;
}

// Equal for the locations whose frames differ only in their addresses and lines.
static uint32_t *number_locations(const struct profile *profile)
{
    uint32_t *numbers = g_new0(uint32_t, profile->locations->len);
    struct pair_map prefixes = {0};
    for (uint32_t i = 0; i < profile->locations->len; i++) {
        const struct profile_location *location = profile_location(profile, i);
        for (uint32_t j = 0; j < location->frame_count; j++) {
            const struct profile_frame *frame = profile_frame(profile, location->first_frame + j);
            bool added;
            uint32_t *next = pair_map_slot(
                &prefixes, (uint64_t)numbers[i] << 2 | frame->guessed << 1 | !frame->addr,
                (uint64_t)frame->function << 32 | frame->module, &added);
            numbers[i] = *next = added ? prefixes.count : *next;
        }
    }
    pair_map_release(&prefixes);
    return numbers;
}

const uint32_t *query_cache_twins(const struct profile *profile)
{
    if (cache_of(profile)->twins)
        return cache_of(profile)->twins;
    uint32_t *twins = g_new0(uint32_t, profile->stacks->len);
    g_autofree uint32_t *numbers = number_locations(profile);
    struct prefix_tree firsts = {0};
    for (uint32_t i = 1; i < profile->stacks->len; i++) {
        const struct profile_stack *stack = profile_stack(profile, i);
        twins[i] = prefix_tree_child(&firsts, twins[stack->caller], numbers[stack->location]);
    }
    prefix_tree_release(&firsts);
    return cache_of(profile)->twins = twins;
}

const uint32_t *query_cache_leaves(const struct query *query)
{
    const struct profile *profile = query->profile;
    uint32_t **leaves = &cache_of(profile)->leaves[2 * query->stack_mode + query->hides_inlines];
    if (*leaves)
        return *leaves;
    *leaves = g_new0(uint32_t, profile->stacks->len);
    for (uint32_t i = 1; i < profile->stacks->len; i++)
        (*leaves)[i] = query_leaf_frame(query, i) << 1 | profile_is_unsampled(profile, i);
    return *leaves;
}

const GArray *query_cache_samples(const struct query *query)
{
    if (query->mask)
        return query->mask->samples;
    if (!query->begin_ns && !query->end_ns && !query->bin_ns)
        return query->profile->samples;
    struct query_cache *cache = cache_of(query->profile);
    if (!cache->placed)
        cache->placed = placement_new(query->profile);
    return cache->placed;
}

const GArray *query_cache_journal(const struct profile *profile, Pb__Journal__Kind kind)
{
    GArray **entries = &cache_of(profile)->journals[kind];
    if (*entries)
        return *entries;
    *entries = g_array_new(false, false, sizeof(struct profile_entry));
    for (size_t i = 0; i < profile->journal->len; i++)
        if (profile_entry(profile, i)->kind == kind)
            g_array_append_vals(*entries, profile_entry(profile, i), 1);
    g_array_sort(*entries, profile_compare_entries);
    return *entries;
}

struct profile_cache *query_cache_latency(const struct profile *profile)
{
    return &cache_of(profile)->latency;
}

// All of a query that bears on its cells.
static char *signature(const struct query *query, enum point_part wanted)
{
    GString *text = g_string_new("");
    g_string_printf(text, "%d %" PRId64 " %" PRId64 " %" PRId64 " %d %d %d %d %zu", wanted,
                    query->begin_ns, query->end_ns, query->bin_ns, query->side, query->stack_mode,
                    query->hides_inlines, query->hides_unsampled, query->filter_count);
    g_string_append_printf(text, " %" PRId64, query->deadline_ns);
    for (size_t i = 0; i < query->filter_count; i++) {
        const struct filter *filter = &query->filters[i];
        g_string_append_printf(text, " %s %d %zu:%s", filter->dimension->name, filter->excludes,
                               strlen(filter->value), filter->value);
    }
    return g_string_free(text, false);
}

GArray *query_cache_find_cells(const struct query *query, enum point_part wanted)
{
    g_autofree char *key = signature(query, wanted);
    GArray *cells = g_hash_table_lookup(cache_of(query->profile)->cells, key);
    return cells ? g_array_ref(cells) : NULL;
}

void query_cache_keep_cells(const struct query *query, enum point_part wanted, GArray *cells)
{
    GHashTable *kept = cache_of(query->profile)->cells;
    if (cells->len > MAX_CELLS)
        return;
    if (g_hash_table_size(kept) == MAX_ANSWERS)
        g_hash_table_remove_all(kept);
    g_hash_table_insert(kept, signature(query, wanted), g_array_ref(cells));
}
