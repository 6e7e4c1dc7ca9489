// An outline as one HTML file, which runs no script and fetches nothing.
#include "host/base/text.h"
#include "host/report/format/outline.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\"><title>sonde summary</title>\n<style>"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:1200px;margin:2em auto;padding:0 "
    "1em;color:#1d2430;background:#fff}"
    "h2{font-size:1.15em;margin:1.6em 0 .4em}h3{font-size:1em;margin:.8em 0 .2em}"
    "p{margin:.1em 0}p span{display:inline-block;min-width:16em;color:#5b6676}"
    "aside{border-left:4px solid #d98a00;background:#fff7e6;padding:.5em .8em;margin:.8em 0}"
    "table{border-collapse:collapse}th,td{padding:.2em .8em;border-bottom:1px solid "
    "#dde2ea;text-align:left}"
    ".n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}"
    "td:not(:hover){max-width:36em;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}"
    "p,td,aside{overflow-wrap:anywhere}</style>\n<h1>sonde summary</h1>\n";

static void append_element(GString *out, const char *tag, const char *attributes,
                           const struct value *value)
{
    g_autofree char *text = value_for_people(value), *escaped = g_markup_escape_text(text, -1);
    g_string_append_printf(out, "<%s%s>%s</%s>", tag, attributes, escaped, tag);
}

// `row` is NULL for the titles.
static void append_row(GString *out, const struct table *table, const struct row *row)
{
    g_string_append(out, "<tr>");
    for (size_t i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);
        bool is_number = table->rows->len && table_row(table, 0)->values[i].kind != VALUE_TEXT;
        struct value title = value_text(column->title);
        if (!column->hidden)
            append_element(out, row ? "td" : "th", is_number ? " class=\"n\"" : "",
                           row ? &row->values[i] : &title);
    }
    g_string_append(out, "</tr>\n");
}

static void append_item(GString *out, const struct item *item)
{
    struct value label = value_text(item->label);
    if (item->kind == ITEM_FINDING) {
        append_element(out, "aside", "", &item->value);
    } else if (item->kind == ITEM_FACT) {
        append_element(g_string_append(out, "<p>"), "span", "", &label);
        append_element(out, "b", "", &item->value);
        g_string_append(out, "</p>");
    } else {
        append_element(out, item->level ? "h3" : "h2", "", &label);
    }
    g_string_append_c(out, '\n');
    if (!item->table)
        return;
    append_row(g_string_append(out, "<table>"), item->table, NULL);
    for (size_t i = 0; i < item->table->rows->len; i++)
        append_row(out, item->table, table_row(item->table, i));
    g_string_append(out, "</table>\n");
}

// The graph follows the last table.
void html_write(GString *out, const struct outline *outline, const char *flame_graph)
{
    const struct item *items = (const struct item *)(void *)outline->items->data;
    size_t last_table = 0;
    for (size_t i = 0; i < outline->items->len; i++)
        last_table = items[i].table ? i : last_table;
    g_string_append(out, head);
    for (size_t i = 0; i < outline->items->len; i++) {
        if (items[i].label)
            append_item(out, &items[i]);
        if (i == last_table)
            g_string_append_printf(out, "<h2>Flame Graph</h2>\n%s", flame_graph);
    }
    g_string_append(out, "</html>\n");
}
