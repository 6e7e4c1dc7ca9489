// An outline as one HTML file, which runs no script and fetches nothing.
#pragma once

#include "host/report/format/outline.h"

struct html_page {
    const char *title;
    const char *selection;   // NULL for the whole run
    const char *flame_graph; // an SVG element
};

void html_write(GString *out, const struct outline *outline, const struct html_page *page);
