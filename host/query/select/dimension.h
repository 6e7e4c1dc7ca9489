// The things by which samples can be grouped and filtered.
#pragma once

#include "host/profile/profile.h"

// Where some weight fell.
struct point {
    uint32_t thread;
    uint32_t cpu;   // plus 1; 0 is unknown
    uint32_t frame; // the innermost one that the query shows
    uint32_t bin;   // of time, if the query has bins
    uint32_t tags;
};

// Which member of a point a dimension reads.
enum point_part {
    POINT_THREAD = 1 << 0,
    POINT_CPU = 1 << 1,
    POINT_FRAME = 1 << 2,
    POINT_TAGS = 1 << 3,
    // No dimension reads these, but a query can want them kept apart.
    POINT_STACK = 1 << 4,
    POINT_CALLS = 1 << 5, // stacks that differ in their functions or modules
    POINT_CYCLE = 1 << 6, // no point has it: filters on it become the query's mask
};

// A fact that all points of a group share.
struct attribute {
    const char *title;
    char *(*text)(const struct profile *profile, const struct point *point);
    bool filters; // a filter's value may be this instead of the label
};

enum {
    DIMENSION_MAX_ATTRIBUTES = 5
};

// What two profiles must agree in for a label to mean the same in both.
enum naming {
    NAMED_ALWAYS,
    NAMED_BY_SYMBOLS,
    NAMED_BY_LINES,
    NAMED_BY_ADDRESS,
};

struct dimension {
    const char *name;
    enum point_part part;
    // Equal for the points of one group.
    uint64_t (*key)(const struct profile *profile, const struct point *point);
    // The first is the group's label. The list ends at the first without a title.
    struct attribute attributes[DIMENSION_MAX_ATTRIBUTES + 1];
    // The same for the same thing in another run or build. NULL if the label is.
    char *(*lasting_name)(const struct profile *profile, const struct point *point);
    enum naming naming;
    bool is_region; // of code, so that calls within it are not calls to it
    // Tells apart two that have the same lasting name. NULL if they should count as one.
    char *(*namesake)(const struct profile *profile, const struct point *point);
    // For where the label stands without its details. NULL if that is enough.
    char *(*whole_label)(const struct profile *profile, const struct point *point);
};

// Ends at the first without a name.
extern const struct dimension dimensions[];
#define DIMENSION_FUNCTION (&dimensions[0])

// Groups by a query's bins of time. It has no attributes.
extern const struct dimension dimension_bin;

char *dimension_label(const struct dimension *dimension, const struct profile *profile,
                      const struct point *point);

// A key that finds the same thing in another profile. No two dimensions share one.
char *dimension_lasting_name(const struct dimension *dimension, const struct profile *profile,
                             const struct point *point);

// By name or by title, as in "source-file" or "Source File".
const struct dimension *dimension_find(const char *name, GError **error);
