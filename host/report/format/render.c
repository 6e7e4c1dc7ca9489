#include "host/report/format/render.h"

#include "host/base/text.h"
#include "host/report/format/nested.h"
#include "host/report/format/page.h"
#include "host/report/format/xml.h"

enum {
    GAP = 2,
    MIN_SHORTENED = 16,
    MAX_ALIGNED = 100, // off a terminal, one long C++ name would otherwise pad every row
};

// A column as text lays it out. A width of 0 hides it.
struct lane {
    size_t width;
    bool right_aligned;
};

struct cell_text {
    const char *text;     // printable
    size_t indent, width; // the width is without the indent
    char *made;           // the text, if that is not the value's own
};

// A large report has millions of cells, nearly all plain names or zeros.
static struct cell_text cell_text(const struct table *table, const struct row *row, size_t column)
{
    const struct value *value = &row->values[column];
    struct cell_text cell = {value->text ?: "", column || !table->indents ? 0 : row->depth, 0,
                             NULL};
    // A stack's figures stand on its first row, and zeros below would hide where the next begins.
    if (table->is_tree && !table->indents && row->depth > 1 && value->kind != VALUE_BOOL &&
        value->kind != VALUE_TEXT)
        return cell;
    if (value->kind == VALUE_TEXT && !cell.text[cell.width = text_plain_length(cell.text)])
        return cell;
    cell.text = cell.made = value_for_people(value);
    cell.width = text_width(cell.text);
    return cell;
}

struct measuring {
    const struct table *table;
    struct lane *lanes;
    GArray *is_measured; // by likeness
};

static void measure_row(void *context, const struct row *row)
{
    const struct measuring *measuring = context;
    if (row->likeness >= measuring->is_measured->len)
        g_array_set_size(measuring->is_measured, row->likeness + 1);
    bool *is_measured = &g_array_index(measuring->is_measured, bool, row->likeness);
    for (size_t i = 0; i < row->count && !*is_measured; i++) {
        if (table_column(measuring->table, i)->hidden)
            continue;
        struct lane *lane = &measuring->lanes[i];
        struct cell_text cell = cell_text(measuring->table, row, i);
        lane->width = MAX(lane->width, cell.indent + cell.width);
        lane->right_aligned |= row->values[i].kind != VALUE_TEXT;
        g_free(cell.made);
    }
    *is_measured = row->likeness;
}

static struct lane *measure(const struct table *table)
{
    struct lane *lanes = g_new0(struct lane, table->columns->len);
    for (size_t i = 0; i < table->columns->len; i++)
        lanes[i].width =
            table_column(table, i)->hidden ? 0 : text_width(table_column(table, i)->title);
    g_autoptr(GArray) is_measured = g_array_new(false, true, sizeof(bool));
    table_each_row(table, measure_row, &(struct measuring){table, lanes, is_measured});
    return lanes;
}

static size_t total_width(const struct lane *lanes, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += lanes[i].width ? lanes[i].width + GAP : 0;
    return total - MIN(total, GAP);
}

// Gives up details, widest first, then shortens the longest texts, then gives up the last columns.
static void fit(const struct table *table, struct lane *lanes, size_t width)
{
    size_t count = table->columns->len;
    while (total_width(lanes, count) > width) {
        struct lane *detail = NULL, *text = NULL, *last = NULL;
        for (size_t i = 0; i < count; i++) {
            struct lane *lane = &lanes[i];
            enum column_role role = table_column(table, i)->role;
            if (role == COLUMN_DETAIL && lane->width > (detail ? detail->width : 0))
                detail = lane;
            if (!lane->right_aligned && lane->width > (text ? text->width : MIN_SHORTENED))
                text = lane;
            if (role != COLUMN_KEY && lane->width)
                last = lane;
        }
        if (detail)
            detail->width = 0;
        else if (text)
            text->width = MIN(text->width - 1, width);
        else if (last)
            last->width = 0;
        else
            return;
    }
}

static void append_spaces(GString *out, size_t count)
{
    g_string_set_size(out, out->len + count);
    memset(out->str + out->len - count, ' ', count);
}

// Takes over the cell. Unless it `shortens`, one that is too wide pushes the rest of its row along.
static void append_cell(GString *out, struct cell_text cell, const struct lane *lane, bool shortens)
{
    if (shortens && cell.indent + cell.width > lane->width) {
        // In a deep tree the indentation gives way before the name does.
        cell.indent -= MIN(cell.indent + cell.width - lane->width,
                           cell.indent - MIN(cell.indent, lane->width / 2));
        char *shortened = text_shorten(cell.text, lane->width - cell.indent);
        g_free(cell.made);
        cell.text = cell.made = shortened;
        cell.width = text_width(cell.text);
    }
    size_t padding = lane->width - MIN(lane->width, cell.indent + cell.width);
    append_spaces(out, cell.indent + (lane->right_aligned ? padding : 0));
    g_string_append(out, cell.text);
    append_spaces(out, (lane->right_aligned ? 0 : padding) + GAP);
    g_free(cell.made);
}

static void end_line(GString *out, const char *ending)
{
    size_t length = out->len;
    while (length && out->str[length - 1] == ' ')
        length--;
    g_string_append_c(g_string_append(g_string_truncate(out, length), ending), '\n');
}

struct printing {
    GString *out;
    const struct table *table;
    const struct style *style;
    const struct spillway *spillway;
    void (*write_line)(const struct printing *printing, const struct row *row);
    const struct lane *lanes;
    GPtrArray *lines; // by likeness
};

static void print_row(void *context, const struct row *row)
{
    const struct printing *printing = context;
    spillway_drain(printing->spillway, printing->out);
    if (row->likeness >= printing->lines->len)
        g_ptr_array_set_size(printing->lines, row->likeness + 1);
    void **line = &printing->lines->pdata[row->likeness];
    size_t start = printing->out->len;
    if (*line)
        g_string_append(printing->out, *line);
    else
        printing->write_line(printing, row);
    if (!*line && row->likeness)
        *line = g_strdup(printing->out->str + start);
}

static void print_rows(struct printing printing)
{
    g_autoptr(GPtrArray) lines = printing.lines = g_ptr_array_new_with_free_func(g_free);
    table_each_row(printing.table, print_row, &printing);
}

static void write_text_line(const struct printing *printing, const struct row *row)
{
    for (size_t i = 0; i < row->count; i++)
        if (printing->lanes[i].width)
            append_cell(printing->out, cell_text(printing->table, row, i), &printing->lanes[i],
                        printing->style->width);
    end_line(printing->out, "");
}

static void render_text(GString *out, const struct table *table, const struct style *style,
                        const struct spillway *spillway)
{
    g_autofree struct lane *lanes = measure(table);
    size_t count = table->columns->len;
    if (style->width)
        fit(table, lanes, style->width);
    for (size_t i = 0; i < count && !style->width; i++)
        lanes[i].width = MIN(lanes[i].width, MAX_ALIGNED);
    g_string_append(out, STYLE_BOLD(style));
    for (size_t i = 0; i < count; i++) {
        const char *title = table_column(table, i)->title;
        if (lanes[i].width)
            append_cell(out, (struct cell_text){title, 0, text_width(title), NULL}, &lanes[i],
                        style->width);
    }
    end_line(out, STYLE_PLAIN(style));
    for (size_t i = 0; i < count; i++) {
        g_autofree char *rule = g_strnfill(lanes[i].width, '-');
        if (lanes[i].width)
            append_cell(out, (struct cell_text){rule, 0, lanes[i].width, NULL}, &lanes[i], false);
    }
    end_line(out, "");
    print_rows((struct printing){out, table, style, spillway, write_text_line, .lanes = lanes});
}

// `row` is NULL for the titles.
static void write_csv_line(const struct printing *printing, const struct row *row)
{
    GString *out = printing->out;
    const struct table *table = printing->table;
    const char *delimiter = printing->style->delimiter;
    append_spaces(out, row && table->indents ? row->depth : 0);
    const char *before = "";
    for (size_t i = 0; i < table->columns->len; i++) {
        struct value title = value_text(table_column(table, i)->title);
        if (table_column(table, i)->hidden)
            continue;
        g_string_append(out, before);
        value_append_csv(out, row ? &row->values[i] : &title, delimiter);
        before = delimiter;
    }
    g_string_append_c(out, '\n');
}

json_t *render_json(const struct table *table)
{
    json_t *rows = json_array();
    g_autoptr(GPtrArray) levels = g_ptr_array_new();
    g_ptr_array_add(levels, rows);
    for (size_t j = 0; j < table->rows->len; j++) {
        const struct row *row = table_row(table, j);
        json_t *object = table_row_to_json(table, row);
        g_ptr_array_set_size(levels, MIN(levels->len, table_nesting(table, row) + 1));
        json_array_append_new(levels->pdata[levels->len - 1], object);
        if (table->is_tree) {
            g_ptr_array_add(levels, json_array());
            json_object_set_new(object, "children", levels->pdata[levels->len - 1]);
        }
    }
    return rows;
}

void render_long_table(GString *out, const struct table *table, const struct style *style,
                       const struct spillway *spillway)
{
    if (table->descendants.each && (style->format == FORMAT_JSON || style->format == FORMAT_XML)) {
        nested_write(out, table, style->format, spillway);
    } else if (style->format == FORMAT_JSON) {
        value_append_json(out, render_json(table), !table->indents);
    } else if (style->format == FORMAT_XML) {
        xml_append(out, render_json(table));
    } else if (style->format == FORMAT_PAGE) {
        value_append_json(out, page_of_table(table), false);
    } else if (style->format == FORMAT_CSV) {
        struct printing printing = {out, table, style, spillway, .write_line = write_csv_line};
        write_csv_line(&printing, NULL);
        print_rows(printing);
    } else {
        render_text(out, table, style, spillway);
    }
}

void render_table(GString *out, const struct table *table, const struct style *style)
{
    render_long_table(out, table, style, &(struct spillway){0});
}
