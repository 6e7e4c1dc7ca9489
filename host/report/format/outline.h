// A document of labelled facts, findings and small tables, which is written as text, CSV or JSON
// from the same items.
#pragma once

#include "host/report/format/style.h"
#include "host/report/format/table.h"

struct item {
    enum {
        ITEM_HEADING,
        ITEM_SECTION,
        ITEM_FACT,
        ITEM_FINDING,
        ITEM_TABLE
    } kind;
    unsigned level;
    char *label;
    const char *key;
    struct value value;
    struct table *table;
    const char *note;
};

struct outline {
    GArray *items;
    bool is_brief;
};

struct outline *outline_new(void);
void outline_free(struct outline *outline);
DEFINE_OWNED(outline)

// Labels are for people and keys for JSON; an item without one is left out of those formats.
// Labels and texts are copied, keys are static, and values and tables are taken over.

// Starts a section, whose facts are indented. With a `list_key` they form the next object of that
// JSON array, instead of being members of the document.
void outline_heading(struct outline *outline, unsigned level, const char *label,
                     const char *list_key);
// The same, for facts that form one JSON object.
void outline_section(struct outline *outline, const char *label, const char *key);
void outline_fact(struct outline *outline, unsigned level, const char *label, const char *key,
                  struct value value);
void outline_finding(struct outline *outline, const char *id, const char *text);
void outline_table(struct outline *outline, const char *label, const char *key,
                   struct table *table);

// Gives the last item a remark for people, which is static or NULL. CSV and JSON leave it out.
void outline_note(struct outline *outline, const char *note);

// While it is brief, headings and facts go to JSON only.
void outline_set_brief(struct outline *outline, bool brief);

void outline_render(GString *out, const struct outline *outline, const struct style *style);
