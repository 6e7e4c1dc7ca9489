// Writes an outline as text, CSV or JSON.
#include "host/base/text.h"
#include "host/report/format/outline.h"
#include "host/report/format/page.h"
#include "host/report/format/render.h"
#include "host/report/format/xml.h"

enum {
    INDENT = 4,
    PROSE_WIDTH = 100,
};

static void append_text(GString *out, const struct item *item, const struct style *style)
{
    g_autofree char *label = text_printable(item->label), *bare = value_for_people(&item->value);
    g_autofree char *note = item->note ? g_strdup_printf(" (%s)", item->note) : g_strdup("");
    g_autofree char *value = g_strconcat(bare, note, NULL);
    g_autofree char *margin = g_strnfill(INDENT * item->level, ' ');
    if (out->len && !item->level)
        g_string_append(out, item->kind == ITEM_FINDING && item[-1].kind == ITEM_FINDING ? " |\n"
                                                                                         : "\n");
    if (item->kind == ITEM_FINDING) {
        g_string_append(out, STYLE_YELLOW(style));
        text_wrap(out, value, " | ", " | ", MIN(style->width ?: SIZE_MAX, PROSE_WIDTH));
        g_string_append(out, STYLE_PLAIN(style));
    } else if (item->kind == ITEM_FACT) {
        g_autofree char *line = g_strdup_printf("%s%s: %s", margin, label, value);
        g_autofree char *shown = text_shorten(line, style->width ?: SIZE_MAX);
        g_string_append_printf(out, "%s\n", shown);
    } else {
        g_string_append_printf(out, "%s%s%s%s%s\n", margin, STYLE_BOLD(style), label,
                               STYLE_PLAIN(style), note);
    }
    if (item->table)
        render_table(out, item->table, style);
}

static void append_csv_line(GString *out, unsigned level, const struct value *name,
                            const struct value *value, const char *delimiter)
{
    g_string_append_printf(out, "%u%s", level, delimiter);
    value_append_csv(out, name, delimiter);
    g_string_append(out, delimiter);
    value_append_csv(out, value, delimiter);
    g_string_append_c(out, '\n');
}

// The row's labels and first figure, and below them its other columns.
static void append_csv_row(GString *out, const struct table *table, const struct row *row,
                           const char *delimiter)
{
    g_autoptr(GString) labels = g_string_new("");
    bool is_first = true;
    for (size_t i = 0; i < row->count; i++) {
        const struct column *column = table_column(table, i);
        struct value name = value_text(is_first ? labels->str : column->title);
        if (column->role == COLUMN_KEY) {
            g_autofree char *number =
                row->values[i].kind == VALUE_TEXT ? NULL : value_for_people(&row->values[i]);
            g_string_append_printf(labels, "%s%s", i ? " / " : "", number ?: row->values[i].text ?: "");
        } else if (!column->hidden) {
            append_csv_line(out, is_first ? 1 : 2, &name, &row->values[i], delimiter);
            is_first = false;
        }
    }
}

static void append_csv(GString *out, const struct item *item, const char *delimiter)
{
    struct value label = value_text(item->label);
    append_csv_line(out, item->level, &label, &item->value, delimiter);
    for (size_t i = 0; item->table && i < item->table->rows->len; i++)
        append_csv_row(out, item->table, table_row(item->table, i), delimiter);
}

static json_t *add_to_list(json_t *document, const char *key)
{
    if (!json_object_get(document, key))
        json_object_set_new(document, key, json_array());
    json_t *object = json_object();
    json_array_append_new(json_object_get(document, key), object);
    return object;
}

static json_t *to_json(const struct outline *outline)
{
    json_t *document = json_object(), *section = document;
    for (size_t i = 0; i < outline->items->len; i++) {
        const struct item *item = &g_array_index(outline->items, struct item, i);
        if (item->kind == ITEM_HEADING) {
            section = item->key ? add_to_list(document, item->key) : document;
        } else if (item->kind == ITEM_SECTION) {
            json_object_set_new(document, item->key, section = json_object());
        } else if (item->kind == ITEM_FINDING) {
            json_t *finding = add_to_list(document, "findings");
            json_object_set_new(finding, "id", json_string(item->key));
            json_object_set_new(finding, "text", value_to_json(&item->value));
        } else if (item->key) {
            json_object_set_new(item->table ? document : section, item->key,
                                item->table ? render_json(item->table)
                                            : value_to_json(&item->value));
        }
    }
    json_object_update_missing_new(document, json_pack("{s[]}", "findings"));
    return document;
}

void outline_render(GString *out, const struct outline *outline, const struct style *style)
{
    if (style->format == FORMAT_JSON || style->format == FORMAT_PAGE) {
        value_append_json(
            out, style->format == FORMAT_JSON ? to_json(outline) : page_of_outline(outline), true);
        return;
    }
    if (style->format == FORMAT_XML) {
        xml_append(out, to_json(outline));
        return;
    }
    if (style->format == FORMAT_CSV)
        g_string_append_printf(out, "Hierarchy Level%sMetric Name%sMetric Value\n",
                               style->delimiter, style->delimiter);
    for (size_t i = 0; i < outline->items->len; i++) {
        const struct item *item = &g_array_index(outline->items, struct item, i);
        if (item->label && style->format == FORMAT_CSV)
            append_csv(out, item, style->delimiter);
        else if (item->label)
            append_text(out, item, style);
    }
}
