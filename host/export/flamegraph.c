// A flame graph as one SVG file, which needs no script and fetches nothing.
#include "host/base/text.h"
#include "host/export/export.h"
#include "host/query/tree.h"

enum {
    WIDTH = 1200,
    MARGIN = 10,
    TITLE_HEIGHT = 34,
    ROW_HEIGHT = 17,
    LETTER_WIDTH = 7,
};

#define MIN_BOX_WIDTH 0.1

static char *as_markup(const char *text, size_t width)
{
    g_autofree char *printable = text_printable(text), *shortened = text_shorten(printable, width);
    return g_markup_escape_text(shortened, -1);
}

// Warm for the application and cool for the kernel, varied by name so that neighbours differ.
static char *colour_of(const struct profile *profile, const struct tree_node *node,
                       const char *name)
{
    unsigned hash = g_str_hash(name) * 2654435761u >> 16;
    if (!node->dimension || node->dimension->part != POINT_FRAME || *name == '[')
        return g_strdup("#d0d0d0");
    if (profile_module(profile, profile_frame(profile, node->point.frame)->module)->is_kernel)
        return g_strdup_printf("#%02x%02xe8", 120 + hash % 40, 170 + hash / 40 % 40);
    return g_strdup_printf("#f5%02x%02x", 130 + hash % 90, 60 + hash / 90 % 40);
}

static double width_of(uint32_t lead, const struct tree_node *node, const struct tree_node *root)
{
    return root->total[lead] ? (WIDTH - 2.0 * MARGIN) * node->total[lead] / root->total[lead] : 0;
}

static void draw(GString *out, const struct query *query, const struct tree_node *node,
                 const struct tree_node *root, double x, unsigned y)
{
    const struct profile *profile = query->profile;
    uint32_t lead = query_lead(query);
    const struct metric *metric = profile_metric(profile, lead);
    bool is_time = metric->unit == PB__METRIC__UNIT__NANOSECONDS;
    double width = width_of(lead, node, root);
    g_autofree char *name = node->dimension
                                ? node->dimension->attributes[0].text(profile, &node->point)
                                : g_strdup("all");
    g_autofree char *whole = as_markup(name, SIZE_MAX), *colour = colour_of(profile, node, name);
    g_string_append_printf(out,
                           "<g><title>%s (%.*f%s, %.2f%%)</title><rect x=\"%.2f\" y=\"%u\" "
                           "width=\"%.2f\" height=\"%d\" fill=\"%s\"/>",
                           whole, is_time ? 3 : 0, node->total[lead] / (is_time ? 1e9 : 1),
                           is_time                                   ? " s"
                           : metric->unit == PB__METRIC__UNIT__BYTES ? " bytes"
                                                                     : "",
                           100.0 * node->total[lead] / root->total[lead], x, y, width,
                           ROW_HEIGHT - 1, colour);
    if (width >= 6 * LETTER_WIDTH) {
        g_autofree char *label = as_markup(name, (width - 4) / LETTER_WIDTH);
        g_string_append_printf(out, "<text x=\"%.2f\" y=\"%u\">%s</text>", x + 2,
                               y + ROW_HEIGHT - 5, label);
    }
    g_string_append(out, "</g>\n");
}

static bool write_flamegraph(const struct query *query, GString *out, GError **error)
{
    const struct profile *profile = query->profile;
    uint32_t lead = query_lead(query);
    const struct dimension *process = dimension_find("process", error);
    owned(tree) tree = tree_top_down(query, &process, 1);
    const GPtrArray *nodes = tree->nodes;
    struct tree_node **all = (struct tree_node **)nodes->pdata;
    unsigned deepest = 0;
    for (size_t i = 0; i < nodes->len; i++)
        deepest =
            width_of(lead, all[i], all[0]) >= MIN_BOX_WIDTH ? MAX(deepest, all[i]->depth) : deepest;
    unsigned height = TITLE_HEIGHT + (deepest + 1) * ROW_HEIGHT + MARGIN;
    g_autofree char *title =
        as_markup(nodes->len ? profile_metric(profile, lead)->name : "No samples", 100);
    g_string_append_printf(out,
                           "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" "
                           "font-family=\"monospace\" font-size=\"11.5\">\n"
                           "<style>g rect{stroke:#fff;stroke-width:.3}g:hover "
                           "rect{stroke:#000;stroke-width:1}</style>\n"
                           "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                           "<text x=\"%d\" y=\"22\" font-size=\"16\">%s</text>\n",
                           WIDTH, height, MARGIN, title);
    g_autoptr(GArray) next_x = g_array_new(false, true, sizeof(double)); // by depth
    for (size_t i = 0; i < nodes->len; i++) {
        const struct tree_node *node = all[i];
        double *xs = (double *)(void *)g_array_set_size(next_x, node->depth + 2)->data;
        double x = xs[node->depth + 1] = xs[node->depth];
        xs[node->depth] += width_of(lead, node, all[0]);
        if (width_of(lead, node, all[0]) >= MIN_BOX_WIDTH)
            draw(out, query, node, all[0], MARGIN + x,
                 TITLE_HEIGHT + (deepest - node->depth) * ROW_HEIGHT);
    }
    g_string_append(out, "</svg>\n");
    return true;
}

const struct export_format export_flamegraph = {
    "flamegraph", "A flame graph as a stand-alone SVG file", false, .write = write_flamegraph};
