// Reports as XML.
#pragma once

#include <glib.h>
#include <jansson.h>

// Appends what a JSON document holds, and releases it. docs/reports.md has the elements.
void xml_append(GString *out, json_t *document);

// The pieces of that. `name` may be NULL, and `depth` counts the elements around this one.
#define XML_DECLARATION "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
void xml_append_element(GString *out, const char *tag, const char *name, json_t *value, int depth);
GString *xml_indent(GString *out, int depth);
