#include "host/report/format/page.h"

#include "host/base/text.h"

json_t *page_text(const char *text)
{
    g_autofree char *shown = text_printable(text ?: "");
    return json_string(shown);
}

static json_t *json_of_value(const struct value *value)
{
    return value->kind == VALUE_TEXT ? page_text(value->text) : value_to_json(value);
}

const char *page_kind(const struct value *value)
{
    static const char *const names[] = {
        [VALUE_TEXT] = "text",   [VALUE_SECONDS] = "seconds", [VALUE_BYTES] = "bytes",
        [VALUE_COUNT] = "count", [VALUE_PERCENT] = "percent", [VALUE_RATIO] = "ratio",
        [VALUE_BOOL] = "bool",
    };
    return names[value->kind];
}

struct listing {
    const struct table *table;
    json_t *rows;
    struct value *typicals; // by column: only their kinds
};

static bool is_listed(const struct column *column)
{
    return !column->hidden || column->role == COLUMN_DETAIL;
}

static void list_row(void *context, const struct row *row)
{
    const struct listing *listing = context;
    json_t *values = json_array();
    for (size_t i = 0; i < row->count; i++) {
        listing->typicals[i].kind = row->values[i].kind ?: listing->typicals[i].kind;
        if (is_listed(table_column(listing->table, i)))
            json_array_append_new(values, json_of_value(&row->values[i]));
    }
    json_array_append_new(listing->rows, values);
}

json_t *page_of_table(const struct table *table)
{
    json_t *columns = json_array(), *rows = json_array();
    json_auto_t *sums = json_array();
    g_autofree struct value *typicals = g_new0(struct value, table->columns->len);
    size_t rest_count = table->rest_count +
                        table_each_row(table, list_row, &(struct listing){table, rows, typicals});
    for (size_t i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);
        const struct value *typical = &typicals[i];
        if (!is_listed(column))
            continue;
        if (table->rest && column->adds_up && !table->is_tree)
            json_array_append_new(sums, json_of_value(typical = &table->rest->values[i]));
        else
            json_array_append_new(sums, json_null());
        json_array_append_new(columns, json_pack("{so ss sb}", "title", page_text(column->title),
                                                 "kind", page_kind(typical), "detail",
                                                 column->role == COLUMN_DETAIL));
    }
    return json_pack("{so so s{sI sO} sb}", "columns", columns, "rows", rows, "more", "count",
                     (json_int_t)rest_count, "values", sums, "user_only", table->is_user_only);
}

json_t *page_of_outline(const struct outline *outline)
{
    static const char *const types[] = {[ITEM_HEADING] = "heading",
                                        [ITEM_SECTION] = "heading",
                                        [ITEM_FACT] = "fact",
                                        [ITEM_FINDING] = "finding",
                                        [ITEM_TABLE] = "table"};
    json_t *items = json_array();
    for (size_t i = 0; i < outline->items->len; i++) {
        const struct item *item = &g_array_index(outline->items, struct item, i);
        if (item->label)
            json_array_append_new(
                items,
                json_pack("{ss si so ss so ss* so*}", "type", types[item->kind], "level",
                          item->level, "label", page_text(item->label), "kind",
                          page_kind(&item->value), "value", json_of_value(&item->value), "note",
                          item->note, "table", item->table ? page_of_table(item->table) : NULL));
    }
    return json_pack("{so}", "items", items);
}
