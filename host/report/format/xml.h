// Reports as XML.
#pragma once

#include <glib.h>
#include <jansson.h>

// Appends what a JSON document holds, and releases it. docs/reports.md has the elements.
void xml_append(GString *out, json_t *document);
