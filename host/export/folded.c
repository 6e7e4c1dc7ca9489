// One line for each stack, `process;outermost;...;leaf COUNT`, as flame-graph tools read.
#include <inttypes.h>

#include "host/base/text.h"
#include "host/export/export.h"
#include "host/query/paths.h"

// The names as they are spelt here. Equal spellings have one number.
struct spellings {
    GPtrArray *texts;
    GHashTable *by_name, *by_text; // a profile's string, or a spelling -> its number plus 1
};

struct line {
    struct path path; // of spellings
    uint64_t weight;
};

static uint32_t spell(struct spellings *spellings, const char *name)
{
    void *number = g_hash_table_lookup(spellings->by_name, name);
    if (number)
        return GPOINTER_TO_UINT(number) - 1;
    g_autofree char *text = g_strdelimit(text_printable(*name ? name : "[unknown]"), ";", ':');
    if (!(number = g_hash_table_lookup(spellings->by_text, text))) {
        number = GUINT_TO_POINTER(spellings->texts->len + 1);
        g_hash_table_insert(spellings->by_text, text, number);
        g_ptr_array_add(spellings->texts, g_steal_pointer(&text));
    }
    g_hash_table_insert(spellings->by_name, (char *)name, number);
    return GPOINTER_TO_UINT(number) - 1;
}

// As strcmp would order the lines' texts.
static int compare_lines(const void *left, const void *right, void *context)
{
    const GPtrArray *texts = context;
    struct path a = ((const struct line *)left)->path, b = ((const struct line *)right)->path;
    uint32_t shared = path_shared_length(a, b);
    if (shared == MIN(a.length, b.length))
        return (a.length > b.length) - (a.length < b.length);
    const unsigned char *x = texts->pdata[path_step(a, shared)],
                        *y = texts->pdata[path_step(b, shared)];
    while (*x && *x == *y)
        x++, y++;
    return (*x ?: shared + 1 < a.length ? ';' : 0) - (*y ?: shared + 1 < b.length ? ';' : 0);
}

// Returns the lines in order, with equal ones side by side. Adds their names to `texts`.
static GArray *fold(const struct query *query, struct path_store *store, GPtrArray *texts)
{
    const struct profile *profile = query->profile;
    GArray *lines = g_array_new(false, false, sizeof(struct line));
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL),
                          by_text = g_hash_table_new(g_str_hash, g_str_equal);
    struct spellings spellings = {texts, by_name, by_text};
    g_autoptr(GArray) cells = query_cells(query, POINT_STACK | POINT_THREAD);
    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        if (cell->metric != query_lead(query))
            continue;
        query_frames(query, cell->stack, steps);
        for (size_t j = 0; j < steps->len; j++) {
            uint32_t *step = &g_array_index(steps, uint32_t, j);
            *step = spell(&spellings,
                          profile_function(profile, profile_frame(profile, *step)->function)->name);
        }
        uint32_t process = spell(&spellings, profile_process_of(profile, cell->point.thread)->name);
        struct line line = {path_store_add_reversed(store, g_array_append_val(steps, process)),
                            cell->weight};
        g_array_append_val(lines, line);
    }
    g_array_sort_with_data(lines, compare_lines, texts);
    return lines;
}

// The weight that counts as 1.
static uint64_t unit_of(const struct query *query)
{
    const struct profile *profile = query->profile;
    uint64_t unit = 0;
    for (size_t i = 0; i < profile->targets->len; i++) {
        uint64_t interval_ns = profile_target(profile, i)->facts->asked_interval_ns;
        unit = unit && interval_ns ? MIN(unit, interval_ns) : unit ?: interval_ns;
    }
    return unit && query_lead_metric(query)->unit == PB__METRIC__UNIT__NANOSECONDS ? unit : 1;
}

static bool write_folded(const struct query *query, GString *out, const struct spillway *spillway,
                         GError **error)
{
    (void)error;
    uint64_t unit = unit_of(query);
    owned(path_store) store = path_store_new();
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) lines = fold(query, store, texts);
    for (size_t i = 0; i < lines->len;) {
        struct path path = g_array_index(lines, struct line, i).path;
        uint64_t weight = 0;
        while (i < lines->len && g_array_index(lines, struct line, i).path.blocks == path.blocks)
            weight += g_array_index(lines, struct line, i++).weight;
        uint64_t count = (weight + unit / 2) / unit;
        if (!count)
            continue;
        spillway_drain(spillway, out);
        for (uint32_t j = 0; j < path.length; j++)
            g_string_append_c(g_string_append(out, texts->pdata[path_step(path, j)]),
                              j + 1 < path.length ? ';' : ' ');
        g_string_append_printf(out, "%" PRIu64 "\n", count);
    }
    return true;
}

const struct export_format export_folded = {"folded", "One line for each stack, for flame graphs",
                                            false, .write = write_folded};
