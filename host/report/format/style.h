// How a report is to look.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

#include "host/export/spillway.h"

enum report_format {
    FORMAT_TEXT,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_HTML, // the summary only
    FORMAT_XML,
    FORMAT_PAGE, // JSON that also says what each figure is, for the viewer
};

struct style {
    enum report_format format;
    const char *delimiter; // CSV
    size_t width;          // text: the terminal's columns, or 0 for no limit
    bool colour;
};

// Terminal codes, or nothing.
#define STYLE_BOLD(style) ((style)->colour ? "\033[1m" : "")
#define STYLE_YELLOW(style) ((style)->colour ? "\033[33m" : "")
#define STYLE_PLAIN(style) ((style)->colour ? "\033[0m" : "")
