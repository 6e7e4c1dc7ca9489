// One line for each stack, `process;outermost;...;leaf COUNT`, as flame-graph tools read.
#include <inttypes.h>

#include "host/base/text.h"
#include "host/export/export.h"

// `cache` maps a profile's string to its spelling here.
static const char *spell(GHashTable *cache, const char *name)
{
    char *spelling = g_hash_table_lookup(cache, name);
    if (!spelling) {
        spelling = g_strdelimit(text_printable(*name ? name : "[unknown]"), ";", ':');
        g_hash_table_insert(cache, (char *)name, spelling);
    }
    return spelling;
}

static int compare_lines(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

// Returns each line's weight.
static GTree *fold(const struct query *query)
{
    const struct profile *profile = query->profile;
    GTree *lines = g_tree_new_full(compare_lines, NULL, g_free, g_free);
    g_autoptr(GHashTable) cache = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) cells = query_cells(query, POINT_STACK | POINT_THREAD);
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GString) line = g_string_new("");
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        if (cell->metric != query_lead(query))
            continue;
        uint32_t process = profile_thread(profile, cell->point.thread)->process;
        g_string_assign(line, spell(cache, profile_process(profile, process)->name));
        query_frames(query, cell->stack, frames);
        for (size_t j = frames->len; j-- > 0;) {
            uint32_t function =
                profile_frame(profile, g_array_index(frames, uint32_t, j))->function;
            g_string_append_c(line, ';');
            g_string_append(line, spell(cache, profile_function(profile, function)->name));
        }
        uint64_t *weight = g_tree_lookup(lines, line->str);
        if (!weight)
            g_tree_insert(lines, g_strdup(line->str), weight = g_new0(uint64_t, 1));
        *weight += cell->weight;
    }
    return lines;
}

static bool write_folded(const struct query *query, GString *out, GError **error)
{
    (void)error;
    const struct profile *profile = query->profile;
    uint64_t unit = 0;
    for (size_t i = 0; i < profile->targets->len; i++) {
        uint64_t interval_ns = profile_target(profile, i)->facts->asked_interval_ns;
        unit = unit && interval_ns ? MIN(unit, interval_ns) : unit ?: interval_ns;
    }
    if (!unit || query_lead_metric(query)->unit != PB__METRIC__UNIT__NANOSECONDS)
        unit = 1;
    g_autoptr(GTree) lines = fold(query);
    for (GTreeNode *node = g_tree_node_first(lines); node; node = g_tree_node_next(node)) {
        uint64_t count = (*(uint64_t *)g_tree_node_value(node) + unit / 2) / unit;
        if (count)
            g_string_append_printf(out, "%s %" PRIu64 "\n", (char *)g_tree_node_key(node), count);
    }
    return true;
}

const struct export_format export_folded = {"folded", "One line for each stack, for flame graphs",
                                            false, .write = write_folded};
