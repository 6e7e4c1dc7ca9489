#include "host/export/flamegraph.h"

#include "host/base/text.h"
#include "host/export/export.h"
#include "host/query/tree.h"

enum {
    WIDTH = 1200,
    MARGIN = 10,
    TITLE_HEIGHT = 34,
    ROW_HEIGHT = 17,
    LETTER_WIDTH = 7,
    OVERVIEW_BOXES = 700,
    OVERVIEW_NAME_BYTES = 200,
    OVERVIEW_LEAST_ROWS = 12,
    OVERVIEW_MOST_ROWS = 48,
};

#define MIN_BOX_WIDTH 0.1
#define OVERVIEW_MIN_BOX_WIDTH 3.0
// An overview has no further row that its boxes would fill less than this.
#define OVERVIEW_MIN_FILL 0.2
#define GREY "#d0d0d0"

struct drawing {
    GString *out;
    struct tree *tree;
    bool is_overview;
    const struct spillway *spillway;
    unsigned deepest;
    double *xs; // of the next box, by depth
};

static char *as_markup(const char *text, size_t width)
{
    g_autofree char *printable = text_printable(text), *shortened = text_shorten(printable, width);
    return g_markup_escape_text(shortened, -1);
}

// Escaping, and characters of several bytes, make a text longer than it is wide.
static char *as_short_markup(const char *text, size_t width, size_t most_bytes)
{
    char *markup = as_markup(text, width = MIN(width, most_bytes));
    while (strlen(markup) > most_bytes) {
        g_free(markup);
        markup = as_markup(text, width /= 2);
    }
    return markup;
}

// Warm for the application and cool for the kernel, varied by name so that neighbours differ.
static char *colour_of(const struct profile *profile, const struct tree_node *node,
                       const char *name)
{
    unsigned hash = g_str_hash(name) * 2654435761u >> 16;
    if (!node->dimension || node->dimension->part != POINT_FRAME || *name == '[')
        return g_strdup(GREY);
    if (profile_module(profile, profile_frame(profile, node->point.frame)->module)->is_kernel)
        return g_strdup_printf("#%02x%02xe8", 120 + hash % 40, 170 + hash / 40 % 40);
    return g_strdup_printf("#f5%02x%02x", 130 + hash % 90, 60 + hash / 90 % 40);
}

static double share_of(const struct tree *tree, const uint64_t *total)
{
    uint32_t lead = query_lead(&tree->query);
    return tree->root->total[lead] ? (double)total[lead] / tree->root->total[lead] : 0;
}

static double width_of(const struct tree *tree, const uint64_t *total)
{
    return (WIDTH - 2.0 * MARGIN) * share_of(tree, total);
}

static void draw_box(const struct drawing *drawing, const char *name, const char *colour,
                     const uint64_t *total, double x, unsigned depth)
{
    const struct query *query = &drawing->tree->query;
    Pb__Metric__Unit unit = query_lead_metric(query)->unit;
    bool is_time = unit == PB__METRIC__UNIT__NANOSECONDS;
    double width = width_of(drawing->tree, total);
    size_t most_bytes = drawing->is_overview ? OVERVIEW_NAME_BYTES : SIZE_MAX;
    unsigned y =
        TITLE_HEIGHT + (drawing->is_overview ? depth : drawing->deepest - depth) * ROW_HEIGHT;
    g_autofree char *whole = as_short_markup(name, SIZE_MAX, most_bytes);
    g_string_append_printf(drawing->out,
                           "<g><title>%s (%.*f%s, %.2f%%)</title><rect x=\"%.2f\" y=\"%u\" "
                           "width=\"%.2f\" height=\"%d\" fill=\"%s\"/>",
                           whole, is_time ? 3 : 0, total[query_lead(query)] / (is_time ? 1e9 : 1),
                           is_time                           ? " s"
                           : unit == PB__METRIC__UNIT__BYTES ? " bytes"
                                                             : "",
                           100 * share_of(drawing->tree, total), MARGIN + x, y, width,
                           ROW_HEIGHT - 1, colour);
    if (width >= 6 * LETTER_WIDTH) {
        g_autofree char *label = as_short_markup(name, (width - 4) / LETTER_WIDTH, most_bytes);
        g_string_append_printf(drawing->out, "<text x=\"%.2f\" y=\"%u\">%s</text>", MARGIN + x + 2,
                               y + ROW_HEIGHT - 5, label);
    }
    g_string_append(drawing->out, "</g>\n");
}

static void draw_node(const struct drawing *drawing, const struct tree_node *node)
{
    struct tree *tree = drawing->tree;
    const struct profile *profile = tree->query.profile;
    g_autofree char *name = node->dimension
                                ? node->dimension->attributes[0].text(profile, &node->point)
                                : g_strdup("all");
    g_autofree char *colour = colour_of(profile, node, name);
    double x = drawing->xs[node->depth + 1] = drawing->xs[node->depth];
    draw_box(drawing, name, colour, node->total, x, node->depth);
    drawing->xs[node->depth] += width_of(tree, node->total);
}

// One box for the children that are not shown.
static void draw_rest(const struct drawing *drawing, struct tree_node *node)
{
    struct tree *tree = drawing->tree;
    uint64_t rest[PROFILE_MAX_METRICS];
    uint32_t count = tree_sum_hidden(tree, node, rest);
    if (width_of(tree, rest) < OVERVIEW_MIN_BOX_WIDTH)
        return;
    g_autofree char *label = g_strdup_printf("%u more", count);
    double x = drawing->xs[node->depth + 1];
    x += width_of(tree, node->total) - width_of(tree, node->self) - width_of(tree, rest);
    draw_box(drawing, label, GREY, rest, x, node->depth + 1);
}

// Once the deepest row is known.
static void begin(struct drawing *drawing)
{
    const struct tree *tree = drawing->tree;
    g_autofree char *title =
        as_markup(tree->root ? query_lead_metric(&tree->query)->name : "No samples", 100);
    g_string_append_printf(
        drawing->out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" "
        "font-family=\"monospace\" font-size=\"11.5\">\n"
        "<style>g rect{stroke:#fff;stroke-width:.3}g:hover "
        "rect{stroke:#000;stroke-width:1}</style>\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
        "<text x=\"%d\" y=\"22\" font-size=\"16\">%s</text>\n",
        WIDTH, TITLE_HEIGHT + (drawing->deepest + 1 + drawing->is_overview) * ROW_HEIGHT + MARGIN,
        MARGIN, title);
    drawing->xs = g_new0(double, drawing->deepest + 2);
}

static void end(struct drawing *drawing)
{
    g_string_append(drawing->out, "</svg>\n");
    g_free(drawing->xs);
}

static struct tree *tree_of_processes(const struct query *query)
{
    const struct dimension *process = dimension_find("process", NULL);
    return tree_new(query, &process, 1, TREE_TOP_DOWN);
}

static void drop_sparse_rows(struct tree *tree)
{
    g_autoptr(GPtrArray) nodes = tree_list(tree, true);
    double fills[OVERVIEW_MOST_ROWS] = {0};
    for (size_t i = 0; i < nodes->len; i++) {
        const struct tree_node *node = nodes->pdata[i];
        if (node->depth < OVERVIEW_MOST_ROWS)
            fills[node->depth] += share_of(tree, node->total);
    }
    unsigned rows = 0;
    for (double sum = 0; rows < OVERVIEW_MOST_ROWS; sum += fills[rows++])
        if (fills[rows] < OVERVIEW_MIN_FILL && (rows >= OVERVIEW_LEAST_ROWS || sum < 0.6 * rows))
            break;
    for (size_t i = 0; i < nodes->len; i++)
        ((struct tree_node *)nodes->pdata[i])->is_shown &=
            ((struct tree_node *)nodes->pdata[i])->depth < rows;
}

void flamegraph_write_overview(const struct query *query, GString *out)
{
    owned(tree) tree = tree_of_processes(query);
    if (tree->root && share_of(tree, tree->root->total))
        tree_show_heaviest(tree, tree->root, OVERVIEW_BOXES,
                           OVERVIEW_MIN_BOX_WIDTH / (WIDTH - 2 * MARGIN));
    drop_sparse_rows(tree);
    g_autoptr(GPtrArray) nodes = tree_list(tree, true);
    if (nodes->len && !share_of(tree, tree->root->total))
        g_ptr_array_set_size(nodes, 0);
    struct drawing drawing = {out, tree, .is_overview = true};
    for (size_t i = 0; i < nodes->len; i++)
        drawing.deepest = MAX(drawing.deepest, ((struct tree_node *)nodes->pdata[i])->depth);
    begin(&drawing);
    for (size_t i = 0; i < nodes->len; i++) {
        draw_node(&drawing, nodes->pdata[i]);
        draw_rest(&drawing, nodes->pdata[i]);
    }
    end(&drawing);
}

static bool is_wide_enough(const struct tree *tree, const struct tree_node *node)
{
    uint32_t lead = query_lead(&tree->query);
    return node->total[lead] &&
           node->total[lead] >= MIN_BOX_WIDTH / (WIDTH - 2 * MARGIN) * tree->root->total[lead];
}

static bool note_depth(void *context, const struct tree_node *node)
{
    struct drawing *drawing = context;
    if (!is_wide_enough(drawing->tree, node))
        return false;
    drawing->deepest = MAX(drawing->deepest, node->depth);
    return true;
}

static bool draw_if_wide(void *context, const struct tree_node *node)
{
    const struct drawing *drawing = context;
    if (!is_wide_enough(drawing->tree, node))
        return false;
    spillway_drain(drawing->spillway, drawing->out);
    draw_node(drawing, node);
    return true;
}

static bool write_flamegraph(const struct query *query, GString *out,
                             const struct spillway *spillway, GError **error)
{
    (void)error;
    owned(tree) tree = tree_of_processes(query);
    struct drawing drawing = {out, tree, .spillway = spillway};
    tree_walk(tree, (struct tree_visitor){note_depth, .context = &drawing});
    begin(&drawing);
    tree_walk(tree, (struct tree_visitor){draw_if_wide, .context = &drawing});
    end(&drawing);
    return true;
}

const struct export_format export_flamegraph = {
    "flamegraph", "A flame graph as a stand-alone SVG file", false, .write = write_flamegraph};
