#include "host/report/format/nested.h"

#include "host/report/format/xml.h"

struct nesting {
    GString *out;
    const struct table *table;
    const struct spillway *spillway;
    bool is_xml;
    unsigned open_rows;
    bool is_list_empty; // the innermost list that is open
};

// In elements or brackets, from the document's own. A list of children is one deeper than its row.
static int depth_of_row(unsigned level)
{
    return 2 * level + 1;
}

static void break_json(const struct nesting *nesting, bool with_comma, int depth)
{
    g_string_append(nesting->out, !with_comma ? "" : nesting->table->indents ? ", " : ",");
    if (!nesting->table->indents)
        g_string_append_printf(nesting->out, "\n%*s", 2 * depth, "");
}

static void open_json_row(const struct nesting *nesting, json_t *fields, int depth)
{
    break_json(nesting, !nesting->is_list_empty, depth);
    g_string_append_c(nesting->out, '{');
    break_json(nesting, false, depth + 1);
    const char *title;
    json_t *value;
    json_object_foreach(fields, title, value)
    {
        json_auto_t *key = json_string(title);
        value_append_json_part(nesting->out, key);
        value_append_json_part(g_string_append(nesting->out, ": "), value);
        break_json(nesting, true, depth + 1);
    }
    g_string_append(nesting->out, "\"children\": [");
}

static void open_xml_row(const struct nesting *nesting, json_t *fields, int depth)
{
    g_string_append(nesting->out, nesting->is_list_empty ? "\n" : "");
    g_string_append(xml_indent(nesting->out, depth), "<row>\n");
    const char *title;
    json_t *value;
    json_object_foreach(fields, title, value)
    {
        xml_append_element(nesting->out, "value", title, value, depth + 1);
    }
    g_string_append(xml_indent(nesting->out, depth + 1), "<table name=\"children\">");
}

static void close_rows(struct nesting *nesting, unsigned kept)
{
    for (; nesting->open_rows > kept; nesting->is_list_empty = false) {
        int depth = depth_of_row(--nesting->open_rows);
        if (nesting->is_xml) {
            g_string_append(xml_indent(nesting->out, nesting->is_list_empty ? 0 : depth + 1),
                            "</table>\n");
            g_string_append(xml_indent(nesting->out, depth), "</row>\n");
            continue;
        }
        if (!nesting->is_list_empty)
            break_json(nesting, false, depth + 1);
        g_string_append_c(nesting->out, ']');
        break_json(nesting, false, depth);
        g_string_append_c(nesting->out, '}');
    }
}

static void write_row(void *context, const struct row *row)
{
    struct nesting *nesting = context;
    spillway_drain(nesting->spillway, nesting->out);
    close_rows(nesting, table_nesting(nesting->table, row));
    json_auto_t *fields = table_row_to_json(nesting->table, row);
    json_object_del(fields, "children");
    (nesting->is_xml ? open_xml_row : open_json_row)(nesting, fields,
                                                     depth_of_row(nesting->open_rows++));
    nesting->is_list_empty = true;
}

void nested_write(GString *out, const struct table *table, enum report_format format,
                  const struct spillway *spillway)
{
    struct nesting nesting = {out, table, spillway, format == FORMAT_XML, .is_list_empty = true};
    g_string_append(out, nesting.is_xml ? XML_DECLARATION "<report>" : "[");
    table_each_row(table, write_row, &nesting);
    close_rows(&nesting, 0);
    if (!nesting.is_xml && !nesting.is_list_empty)
        break_json(&nesting, false, 0);
    g_string_append(out, nesting.is_xml ? "</report>\n" : "]\n");
}
