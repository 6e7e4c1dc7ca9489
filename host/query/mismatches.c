#include "host/query/mismatches.h"

#include "proto/format.h"

struct mismatches {
    GHashTable *modules; // by lasting name
};

// The best Pb__Module__Symbols of each module name. A kernel has names without having a file.
static GHashTable *symbols_by_name(const struct profile *profile)
{
    GHashTable *best = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < profile->functions->len; i++) {
        const struct profile_function *function = profile_function(profile, i);
        const struct profile_module *module = profile_module(profile, function->module);
        int symbols = module->symbols          ? module->symbols
                      : *function->name == '[' ? PB__MODULE__SYMBOLS__MISSING
                                               : PB__MODULE__SYMBOLS__TABLE;
        if (symbols > GPOINTER_TO_INT(g_hash_table_lookup(best, module->name)))
            g_hash_table_insert(best, (char *)module->name, GINT_TO_POINTER(symbols));
    }
    return best;
}

struct contrast {
    int own, other; // each a Pb__Module__Symbols
    bool is_rebuilt;
};

static bool differs(enum naming naming, struct contrast contrast, const struct profile *profile,
                    const struct profile_frame *frame)
{
    bool lines_differ = (contrast.own == PB__MODULE__SYMBOLS__DEBUG) !=
                        (contrast.other == PB__MODULE__SYMBOLS__DEBUG);
    if (naming == NAMED_BY_LINES)
        return lines_differ;
    if (naming == NAMED_BY_ADDRESS)
        return contrast.is_rebuilt;
    return (lines_differ && frame->is_inlined) ||
           (contrast.own != contrast.other &&
            MIN(contrast.own, contrast.other) < PB__MODULE__SYMBOLS__TABLE) ||
           (contrast.is_rebuilt &&
            g_str_has_prefix(profile_function(profile, frame->function)->name, FUNCTION_NAMELESS));
}

// Each frame once.
static GArray *frames_in_reach(const struct query *query, enum mismatch_reach reach)
{
    GArray *all = g_array_new(false, false, sizeof(uint32_t));
    g_autofree bool *seen = g_new0(bool, query->profile->frames->len);
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t)),
                      cells =
                          query_cells(query, reach == MISMATCH_LEAVES ? POINT_FRAME : POINT_STACK);
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        if (reach == MISMATCH_LEAVES)
            g_array_append_val(g_array_set_size(frames, 0), cell->point.frame);
        else
            query_frames(query, cell->stack, frames);
        for (size_t j = 0; j < frames->len; j++) {
            uint32_t frame = g_array_index(frames, uint32_t, j);
            if (!seen[frame])
                g_array_append_val(all, frame);
            seen[frame] = true;
        }
    }
    return all;
}

static void add_side(struct mismatches *mismatches, const struct query *query,
                     const struct profile *other, const struct dimension *dimension,
                     enum mismatch_reach reach)
{
    const struct profile *profile = query->profile;
    g_autoptr(GHashTable) own_symbols = symbols_by_name(profile),
                          other_symbols = symbols_by_name(other),
                          other_builds = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < other->modules->len; i++)
        g_hash_table_add(other_builds, (char *)profile_module(other, i)->identity);
    g_autoptr(GArray) frames = frames_in_reach(query, reach);
    for (size_t i = 0; i < frames->len; i++) {
        struct point point = {.frame = g_array_index(frames, uint32_t, i)};
        const struct profile_frame *frame = profile_frame(profile, point.frame);
        const struct profile_module *module = profile_module(profile, frame->module);
        struct contrast contrast = {
            GPOINTER_TO_INT(g_hash_table_lookup(own_symbols, module->name)),
            GPOINTER_TO_INT(g_hash_table_lookup(other_symbols, module->name)),
            !g_hash_table_contains(other_builds, module->identity),
        };
        if (!contrast.other || !differs(dimension->naming, contrast, profile, frame))
            continue;
        // The other profile charges an inlined function to the one that holds it.
        do
            g_hash_table_insert(mismatches->modules,
                                dimension_lasting_name(dimension, profile, &point),
                                (char *)module->name);
        while (dimension->naming == NAMED_BY_SYMBOLS &&
               profile_frame(profile, point.frame++)->is_inlined);
    }
}

struct mismatches *mismatches_new(const struct query *one, const struct query *other,
                                  const struct dimension *const *by, size_t count,
                                  enum mismatch_reach reach)
{
    struct mismatches *mismatches = g_new(struct mismatches, 1);
    mismatches->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < count; i++) {
        if (by[i]->naming == NAMED_ALWAYS)
            continue;
        add_side(mismatches, one, other->profile, by[i], reach);
        add_side(mismatches, other, one->profile, by[i], reach);
    }
    return mismatches;
}

void mismatches_free(struct mismatches *mismatches)
{
    if (!mismatches)
        return;
    g_hash_table_unref(mismatches->modules);
    g_free(mismatches);
}

const char *mismatches_find(const struct mismatches *mismatches, const struct dimension *dimension,
                            const struct profile *profile, const struct point *point)
{
    g_autofree char *name = dimension_lasting_name(dimension, profile, point);
    return g_hash_table_lookup(mismatches->modules, name);
}
