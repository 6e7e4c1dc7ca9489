#include "host/report/format/xml.h"

#include <stdbool.h>

#include "host/base/text.h"

enum {
    MAX_INDENT = 32 // a deep tree would otherwise square its size
};

// XML has no way to spell control characters, nor these two.
static void append_text(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text),
                    *escaped = g_markup_escape_text(printable, -1);
    g_autoptr(GString) legal = g_string_new(escaped);
    g_string_replace(legal, "\xef\xbf\xbe", "\\xef\\xbf\\xbe", 0);
    g_string_replace(legal, "\xef\xbf\xbf", "\\xef\\xbf\\xbf", 0);
    g_string_append(out, legal->str);
}

GString *xml_indent(GString *out, int depth)
{
    g_string_append_printf(out, "%*s", MIN(2 * depth, MAX_INDENT), "");
    return out;
}

void xml_append_element(GString *out, const char *tag, const char *name, json_t *value, int depth)
{
    g_string_append_printf(xml_indent(out, depth), "<%s", tag);
    if (name)
        append_text(g_string_append(out, " name=\""), name);
    bool has_children = json_object_size(value) || json_array_size(value);
    g_string_append_printf(out, "%s>%s", name ? "\"" : "", has_children ? "\n" : "");
    json_t *child;
    json_object_foreach(value, name, child)
    {
        const char *kind = json_is_array(child)    ? "table"
                           : json_is_object(child) ? "section"
                                                   : "value";
        xml_append_element(out, kind, name, child, depth + 1);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        xml_append_element(out, "row", NULL, json_array_get(value, i), depth + 1);
    g_autofree char *number = json_is_number(value) || json_is_boolean(value)
                                  ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))
                                  : NULL;
    append_text(out, number ?: json_string_value(value) ?: "");
    g_string_append_printf(xml_indent(out, has_children ? depth : 0), "</%s>\n", tag);
}

void xml_append(GString *out, json_t *document)
{
    g_string_append(out, XML_DECLARATION);
    xml_append_element(out, "report", NULL, document, 0);
    json_decref(document);
}
