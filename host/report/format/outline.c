#include "host/report/format/outline.h"

static void item_clear(void *data)
{
    struct item *item = data;
    g_free(item->label);
    g_free(item->value.text);
    table_free(item->table);
}

struct outline *outline_new(void)
{
    struct outline *outline = g_new0(struct outline, 1);
    outline->items = g_array_new(false, false, sizeof(struct item));
    g_array_set_clear_func(outline->items, item_clear);
    return outline;
}

void outline_free(struct outline *outline)
{
    if (outline)
        g_array_unref(outline->items);
    g_free(outline);
}

void outline_heading(struct outline *outline, unsigned level, const char *label,
                     const char *list_key)
{
    struct item item = {ITEM_HEADING, level, outline->is_brief ? NULL : g_strdup(label),
                        .key = list_key};
    g_array_append_val(outline->items, item);
}

void outline_section(struct outline *outline, const char *label, const char *key)
{
    struct item item = {ITEM_SECTION, 0, g_strdup(label), .key = key};
    g_array_append_val(outline->items, item);
}

void outline_fact(struct outline *outline, unsigned level, const char *label, const char *key,
                  struct value value)
{
    struct item item = {ITEM_FACT, level, outline->is_brief ? NULL : g_strdup(label), key,
                        .value = value};
    g_array_append_val(outline->items, item);
}

void outline_finding(struct outline *outline, const char *id, const char *text)
{
    struct item item = {ITEM_FINDING, 0, g_strdup("Finding"), id,
                        .value = value_text(g_strdup(text))};
    g_array_append_val(outline->items, item);
}

void outline_table(struct outline *outline, const char *label, const char *key, struct table *table)
{
    struct item item = {ITEM_TABLE, 0, g_strdup(label), key, .table = table};
    g_array_append_val(outline->items, item);
}

void outline_note(struct outline *outline, const char *note)
{
    g_array_index(outline->items, struct item, outline->items->len - 1).note = note;
}

void outline_set_brief(struct outline *outline, bool brief)
{
    outline->is_brief = brief;
}
