// One figure or name in a report, and how each format spells it.
#pragma once

#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <stdbool.h>

#include "host/profile/profile.h"

enum value_kind {
    VALUE_TEXT,
    VALUE_SECONDS,
    VALUE_BYTES,
    VALUE_COUNT,
    VALUE_PERCENT,
    VALUE_RATIO,
    VALUE_BOOL,
};

// NAN alone is a float, and would round the other branch of a conditional to one.
#define VALUE_UNKNOWN ((double)NAN)

// All zeros is an empty text. A number that is not known is never shown as zero.
struct value {
    enum value_kind kind;
    bool is_borrowed; // its text, which is otherwise owned
    bool is_precise;  // seconds that people need to the microsecond
    double number;
    char *text; // any bytes
};

static inline struct value value_number(enum value_kind kind, double number)
{
    return (struct value){kind, .number = number};
}

// Takes over `text`.
static inline struct value value_text(char *text)
{
    return (struct value){VALUE_TEXT, .text = text};
}

// `text` must outlast the value.
static inline struct value value_borrow(const char *text)
{
    return (struct value){VALUE_TEXT, true, .text = (char *)text};
}

static inline struct value value_of_ns(double time_ns)
{
    return value_number(VALUE_SECONDS, time_ns / 1e9);
}

static inline struct value value_of_precise_ns(double time_ns)
{
    return (struct value){VALUE_SECONDS, .is_precise = true, .number = time_ns / 1e9};
}

struct value value_of_metric(const struct metric *metric, double weight);
struct value value_percent(double part, double whole);

// Printable, with its unit.
char *value_for_people(const struct value *value);

// Without a unit, quoted where needed, and never a formula.
void value_append_csv(GString *out, const struct value *value, const char *delimiter);

json_t *value_to_json(const struct value *value);

// Appends the document and a newline, and releases it. Indenting a deep tree would square its size.
void value_append_json(GString *out, json_t *document, bool indented);

// Appends one key or value of a document, as that would.
void value_append_json_part(GString *out, const json_t *part);

// Orders numbers, and texts as people would: "f2" before "f10". Unknown numbers come first.
int value_compare(const struct value *a, const struct value *b);
