// Reports as the viewer's page reads them: JSON that says what kind of figure each one is, so that
// the page needs to know no analysis. Texts are spelt as in a terminal, which filters accept.
#pragma once

#include "host/report/format/outline.h"

json_t *page_text(const char *text);
const char *page_kind(const struct value *value);

// {"columns": [{"title", "kind", "detail"}], "rows": [[value, ...]], "more": {"count", "values"}}
json_t *page_of_table(const struct table *table);

// {"items": [{"type", "level", "label", "kind", "value", "note", "table"}]}
json_t *page_of_outline(const struct outline *outline);
