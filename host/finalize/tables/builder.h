// Writes a profile: samples as they come, and the tables that they refer to at the end.
#pragma once

#include "host/base/error.h"
#include "host/finalize/tables/rows.h"
#include "host/symbols/binary.h"
#include "proto/profile.pb-c.h"

struct builder;

enum {
    BUILDER_TAG_KINDS = PB__TAGS__KIND__INTERRUPT + 1
};

// Writes to `fd`, which stays the caller's.
struct builder *builder_new(int fd);
void builder_free(struct builder *builder);

// The tables whose rows are messages.
enum builder_table {
    TABLE_METRICS,
    TABLE_MODULES,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_FUNCTIONS,
    TABLE_LOCATIONS,
    TABLE_LABELS,
    TABLE_TAGS,
    TABLE_COUNT,
};

// Copies a row and returns its index. What the row points to must last as long as the builder.
uint32_t builder_add(struct builder *builder, enum builder_table table,
                     const ProtobufCMessage *row);

uint32_t builder_count(const struct builder *builder, enum builder_table table);

// A row, which may be changed until builder_finish.
void *builder_row(const struct builder *builder, enum builder_table table, uint32_t index);

// Copies that last as long as the builder.
char *builder_text(struct builder *builder, const char *text);
void *builder_bytes(struct builder *builder, const void *bytes, size_t size);

// Says which functions a location lies in, innermost first.
void builder_name_location(struct builder *builder, uint32_t location, uint32_t module,
                           const struct source_frame *frames, unsigned count);

// Adds the stack in which `caller` (0: nothing) calls `location`.
uint32_t builder_add_stack(struct builder *builder, uint32_t caller, uint32_t location);

// The function that a stack ends in, once that is named. Moves `stack` on to its caller.
const char *builder_pop_function(const struct builder *builder, uint32_t *stack);

// Returns a new row, whose texts may be set later, or the one row for a name.
uint32_t builder_add_label(struct builder *builder);
uint32_t builder_label(struct builder *builder, const char *name, size_t size);
uint32_t builder_detailed_label(struct builder *builder, const char *name, const char *detail);

// Returns the row for these labels, by Pb__Tags__Kind.
uint32_t builder_tags(struct builder *builder, uint32_t sync_object, uint32_t waker, uint32_t task);

// The same for a task and one label of a later kind. Either may be 0.
uint32_t builder_tag(struct builder *builder, Pb__Tags__Kind kind, uint32_t label, uint32_t task);

// The same for any labels, by their kind.
uint32_t builder_all_tags(struct builder *builder, const uint32_t labels[BUILDER_TAG_KINDS]);

void builder_add_entry(struct builder *builder, Pb__Journal__Kind kind, uint64_t time_ns,
                       uint32_t thread, uint32_t label, uint64_t value);
void builder_add_row(struct builder *builder, const struct entry_row *entry); // of the journal too

void builder_add_sample(struct builder *builder, const struct sample_row *sample);

// Writes a part, and after it frames that it describes.
void builder_write(struct builder *builder, const Pb__ProfilePart *part, const void *frames,
                   size_t size);

// About what the rows so far will take while the profile is drafted and read.
uint64_t builder_memory_bytes(const struct builder *builder);

// Fails with the errno of the first write that failed.
bool builder_finish(struct builder *builder, Pb__Target *target);
