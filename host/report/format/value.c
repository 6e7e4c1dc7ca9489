#include "host/report/format/value.h"

#include <string.h>

#include "host/base/text.h"

struct value value_of_metric(const struct metric *metric, double weight)
{
    weight = metric->unavailable ? VALUE_UNKNOWN : weight;
    if (metric->unit == PB__METRIC__UNIT__NANOSECONDS)
        return value_number(VALUE_SECONDS, weight / 1e9);
    return value_number(metric->unit == PB__METRIC__UNIT__BYTES ? VALUE_BYTES : VALUE_COUNT,
                        weight);
}

struct value value_percent(double part, double whole)
{
    return value_number(VALUE_PERCENT, whole ? 100 * part / whole : 0);
}

char *value_for_people(const struct value *value)
{
    double number = value->number;
    if (isnan(number))
        return g_strdup("unknown");
    switch (value->kind) {
    case VALUE_TEXT:
        return text_printable(value->text ?: "");
    case VALUE_SECONDS:
        return number ? g_strdup_printf("%.*fs", value->is_precise || fabs(number) < 0.001 ? 6 : 3,
                                        number)
                      : g_strdup("0s");
    case VALUE_BYTES:
        return text_of_bytes(number);
    case VALUE_PERCENT:
        return g_strdup_printf("%.1f%%", number);
    case VALUE_RATIO:
        return g_strdup_printf("%.2f", number);
    case VALUE_BOOL:
        return g_strdup(number ? "yes" : "no");
    default:
        return g_strdup_printf("%.0f", number);
    }
}

static bool is_whole(const struct value *value)
{
    return value->kind == VALUE_BYTES || value->kind == VALUE_COUNT;
}

static char *for_csv(const struct value *value)
{
    if (isnan(value->number))
        return g_strdup("");
    if (value->kind == VALUE_BOOL)
        return g_strdup(value->number ? "true" : "false");
    if (value->kind != VALUE_TEXT)
        return g_strdup_printf("%.*f", is_whole(value) ? 0 : 6, value->number);
    g_autofree char *text = text_printable(value->text ?: "");
    char first = text[strspn(text, " ")];
    return g_strconcat(first && strchr("=+-@", first) ? "'" : "", text, NULL);
}

void value_append_csv(GString *out, const struct value *value, const char *delimiter)
{
    g_autofree char *text = for_csv(value);
    // A spreadsheet may split at a comma or a semicolon, whichever we meant.
    if (!strpbrk(text, "\",;") && !strstr(text, delimiter) && *text != ' ') {
        g_string_append(out, text);
        return;
    }
    g_autoptr(GString) doubled = g_string_new(text);
    g_string_replace(doubled, "\"", "\"\"", 0);
    g_string_append_printf(out, "\"%s\"", doubled->str);
}

json_t *value_to_json(const struct value *value)
{
    if (value->kind == VALUE_TEXT) {
        g_autofree char *valid = g_utf8_make_valid(value->text ?: "", -1);
        return json_string(valid);
    }
    if (!isfinite(value->number))
        return json_null();
    if (value->kind == VALUE_BOOL)
        return json_boolean(value->number);
    return is_whole(value) && fabs(value->number) < 9e18 ? json_integer(llround(value->number))
                                                         : json_real(value->number);
}

static int append_bytes(const char *bytes, size_t size, void *out)
{
    g_string_append_len(out, bytes, size);
    return 0;
}

#define JSON_SPELLING (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

void value_append_json_part(GString *out, const json_t *part)
{
    json_dump_callback(part, append_bytes, out, JSON_ENCODE_ANY | JSON_SPELLING);
}

void value_append_json(GString *out, json_t *document, bool indented)
{
    json_dump_callback(document, append_bytes, out, JSON_INDENT(2 * indented) | JSON_SPELLING);
    g_string_append_c(out, '\n');
    json_decref(document);
}

static int compare_texts(const char *a, const char *b)
{
    bool are_addresses = g_str_has_prefix(a, "0x") && g_str_has_prefix(b, "0x");
    return are_addresses ? (int)strlen(a) - (int)strlen(b) ?: strcmp(a, b) : strverscmp(a, b);
}

int value_compare(const struct value *a, const struct value *b)
{
    if (a->kind == VALUE_TEXT && b->kind == VALUE_TEXT)
        return compare_texts(a->text ?: "", b->text ?: "");
    if (isnan(a->number) || isnan(b->number))
        return !isnan(a->number) - !isnan(b->number);
    return (a->number > b->number) - (a->number < b->number);
}
