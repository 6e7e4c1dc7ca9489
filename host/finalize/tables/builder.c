#include "host/finalize/tables/builder.h"

#include <errno.h>
#include <string.h>

#include "host/base/pair_map.h"
#include "host/base/prefix_tree.h"
#include "host/result/frame_file.h"
#include "proto/arena.h"

enum {
    ROW_BYTES = 64, // of memory, for each sample of a profile that is being reported
    PART_STACKS = 65536,
    PART_BYTES = 256 << 10,
    MAX_TEXT_BYTES = 64 << 10, // so that any row fits in a frame
};

struct builder {
    int fd, write_error;
    struct framer *framer;
    struct arena arena;
    GStringChunk *texts;
    GPtrArray *tables[TABLE_COUNT], *source_files;
    GHashTable *source_file_rows; // by interned text
    struct pair_map function_rows;
    struct prefix_tree stacks; // whose items are locations
    struct pair_map label_rows, tags_rows, tag_prefixes;
    struct rows *rows;
    uint64_t row_count, extra_bytes;
};

char *builder_text(struct builder *builder, const char *text)
{
    g_autofree char *cut = strlen(text) > MAX_TEXT_BYTES ? g_strndup(text, MAX_TEXT_BYTES) : NULL;
    return g_string_chunk_insert_const(builder->texts, cut ?: text);
}

void *builder_bytes(struct builder *builder, const void *bytes, size_t size)
{
    return arena_copy(&builder->arena, bytes, size);
}

static uint32_t intern_source_file(struct builder *builder, const char *path)
{
    char *text = builder_text(builder, path ?: "");
    void *row;
    if (!g_hash_table_lookup_extended(builder->source_file_rows, text, NULL, &row)) {
        row = GUINT_TO_POINTER(builder->source_files->len);
        g_hash_table_insert(builder->source_file_rows, text, row);
        g_ptr_array_add(builder->source_files, text);
    }
    return GPOINTER_TO_UINT(row);
}

static void write_part(void *context, const Pb__ProfilePart *part)
{
    struct builder *builder = context;
    if (!builder->write_error && !frame_file_append(builder->fd, builder->framer, &part->base))
        builder->write_error = errno;
}

void builder_write(struct builder *builder, const Pb__ProfilePart *part, const void *frames,
                   size_t size)
{
    write_part(builder, part);
    if (!builder->write_error && !frame_file_write(builder->fd, frames, size))
        builder->write_error = errno;
    builder->extra_bytes += size + protobuf_c_message_get_packed_size(&part->base);
}

struct builder *builder_new(int fd)
{
    struct builder *builder = g_new0(struct builder, 1);
    builder->fd = fd;
    builder->framer = framer_new();
    builder->texts = g_string_chunk_new(64 << 10);
    for (enum builder_table table = 0; table < TABLE_COUNT; table++)
        builder->tables[table] = g_ptr_array_new();
    builder->source_files = g_ptr_array_new();
    builder->source_file_rows = g_hash_table_new(NULL, NULL);
    intern_source_file(builder, "");
    builder_add_label(builder);
    builder_tags(builder, 0, 0, 0);
    builder->rows = rows_new(write_part, builder);
    return builder;
}

void builder_free(struct builder *builder)
{
    if (!builder)
        return;
    framer_free(builder->framer);
    arena_release(&builder->arena);
    g_string_chunk_free(builder->texts);
    for (enum builder_table table = 0; table < TABLE_COUNT; table++)
        g_ptr_array_unref(builder->tables[table]);
    g_ptr_array_unref(builder->source_files);
    g_hash_table_unref(builder->source_file_rows);
    pair_map_release(&builder->function_rows);
    pair_map_release(&builder->label_rows);
    pair_map_release(&builder->tags_rows);
    pair_map_release(&builder->tag_prefixes);
    g_free(builder->rows);
    prefix_tree_release(&builder->stacks);
    g_free(builder);
}

uint32_t builder_add(struct builder *builder, enum builder_table table, const ProtobufCMessage *row)
{
    g_ptr_array_add(builder->tables[table],
                    builder_bytes(builder, row, row->descriptor->sizeof_message));
    return builder->tables[table]->len - 1;
}

uint32_t builder_count(const struct builder *builder, enum builder_table table)
{
    return builder->tables[table]->len;
}

void *builder_row(const struct builder *builder, enum builder_table table, uint32_t index)
{
    return builder->tables[table]->pdata[index];
}

// A function's inlined copies and its real one share a row. Without a source file, only the
// address tells two static functions of one name apart.
static uint32_t intern_function(struct builder *builder, uint32_t module,
                                const struct source_frame *frame)
{
    Pb__Function function = PB__FUNCTION__INIT;
    function.name = builder_text(builder, frame->name);
    function.full_name = builder_text(builder, frame->full_name);
    function.module = module;
    function.source_file = intern_source_file(builder, frame->decl_file);
    function.start_addr = frame->start_addr;
    uint32_t place = function.source_file ?: (uint32_t)frame->start_addr | 1u << 31;
    bool added;
    uint32_t *row = pair_map_slot(&builder->function_rows, (uintptr_t)function.full_name,
                                  (uint64_t)module << 32 | place, &added);
    if (added)
        *row = builder_add(builder, TABLE_FUNCTIONS, &function.base);
    Pb__Function *known = builder_row(builder, TABLE_FUNCTIONS, *row);
    known->start_addr = known->start_addr ?: frame->start_addr;
    return *row;
}

void builder_name_location(struct builder *builder, uint32_t location, uint32_t module,
                           const struct source_frame *frames, unsigned count)
{
    Pb__Location *row = builder_row(builder, TABLE_LOCATIONS, location);
    row->n_function = row->n_source_file = row->n_line = count;
    row->function = arena_alloc(&builder->arena, 3 * count * sizeof(uint32_t));
    row->source_file = row->function + count;
    row->line = row->source_file + count;
    for (unsigned i = 0; i < count; i++) {
        row->function[i] = intern_function(builder, module, &frames[i]);
        row->source_file[i] = intern_source_file(builder, frames[i].file);
        row->line[i] = frames[i].line;
    }
}

uint32_t builder_add_stack(struct builder *builder, uint32_t caller, uint32_t location)
{
    return prefix_tree_child(&builder->stacks, caller, location);
}

static struct prefix_node stack_at(const struct builder *builder, uint32_t stack)
{
    return stack ? builder->stacks.nodes[stack] : (struct prefix_node){0};
}

const char *builder_pop_function(const struct builder *builder, uint32_t *stack)
{
    struct prefix_node node = stack_at(builder, *stack);
    const Pb__Location *location = builder_row(builder, TABLE_LOCATIONS, node.item);
    *stack = node.parent;
    return ((Pb__Function *)builder_row(builder, TABLE_FUNCTIONS,
                                        location->function[location->n_function - 1]))
        ->name;
}

uint32_t builder_add_label(struct builder *builder)
{
    return builder_add(builder, TABLE_LABELS, &((Pb__Label)PB__LABEL__INIT).base);
}

uint32_t builder_detailed_label(struct builder *builder, const char *name, const char *detail)
{
    Pb__Label label = PB__LABEL__INIT;
    label.name = builder_text(builder, name);
    label.detail = builder_text(builder, detail);
    bool added;
    uint32_t *row =
        pair_map_slot(&builder->label_rows, (uintptr_t)label.name, (uintptr_t)label.detail, &added);
    return *row = added ? builder_add(builder, TABLE_LABELS, &label.base) : *row;
}

uint32_t builder_label(struct builder *builder, const char *name, size_t size)
{
    g_autofree char *terminated = g_strndup(name, size);
    return builder_detailed_label(builder, terminated, "");
}

static uint32_t intern_tags(struct builder *builder, uint64_t key, const uint32_t *labels,
                            size_t count)
{
    bool added;
    uint32_t *row = pair_map_slot(&builder->tags_rows, key,
                                  (uint64_t)count << 32 | labels[PB__TAGS__KIND__TASK], &added);
    if (added) {
        Pb__Tags tags = PB__TAGS__INIT;
        tags.label = builder_bytes(builder, labels, count * sizeof *labels);
        tags.n_label = count;
        *row = builder_add(builder, TABLE_TAGS, &tags.base);
    }
    return *row;
}

uint32_t builder_tags(struct builder *builder, uint32_t sync_object, uint32_t waker, uint32_t task)
{
    return intern_tags(builder, (uint64_t)sync_object << 32 | waker,
                       (uint32_t[]){sync_object, waker, task}, 3);
}

uint32_t builder_tag(struct builder *builder, Pb__Tags__Kind kind, uint32_t label, uint32_t task)
{
    uint32_t labels[PB__TAGS__KIND__EVENT_FIELDS + 1] = {[PB__TAGS__KIND__TASK] = task};
    labels[kind] = label;
    return label  ? intern_tags(builder, label, labels, kind + 1)
           : task ? builder_tags(builder, 0, 0, task)
                  : 0;
}

// Each label in turn extends a numbered prefix of them.
uint32_t builder_all_tags(struct builder *builder, const uint32_t labels[BUILDER_TAG_KINDS])
{
    uint32_t prefix = 0;
    for (uint64_t kind = 0; kind < BUILDER_TAG_KINDS; kind++) {
        bool added = false;
        uint32_t *next = labels[kind] ? pair_map_slot(&builder->tag_prefixes, prefix,
                                                      kind << 32 | labels[kind], &added)
                                      : &prefix;
        prefix = *next = added ? builder->tag_prefixes.count : *next;
    }
    return prefix ? intern_tags(builder, prefix, labels, BUILDER_TAG_KINDS) : 0;
}

void builder_add_entry(struct builder *builder, Pb__Journal__Kind kind, uint64_t time_ns,
                       uint32_t thread, uint32_t label, uint64_t value)
{
    builder_add_row(builder, &(struct entry_row){kind, time_ns, thread, label, .value = value});
}

void builder_add_row(struct builder *builder, const struct entry_row *entry)
{
    builder->row_count++;
    rows_add_entry(builder->rows, entry);
}

void builder_add_sample(struct builder *builder, const struct sample_row *sample)
{
    builder->row_count++;
    rows_add_sample(builder->rows, sample);
}

uint64_t builder_memory_bytes(const struct builder *builder)
{
    return builder->row_count * ROW_BYTES + builder->extra_bytes;
}

static void write_stacks(struct builder *builder)
{
    size_t count = (size_t)builder->stacks.count + 1;
    g_autofree uint32_t *callers = g_new(uint32_t, PART_STACKS),
                        *locations = g_new(uint32_t, PART_STACKS);
    for (size_t done = 0; done < count; done += PART_STACKS) {
        Pb__Stacks stacks = PB__STACKS__INIT;
        stacks.n_caller = stacks.n_location = MIN(count - done, PART_STACKS);
        stacks.caller = callers;
        stacks.location = locations;
        for (size_t i = 0; i < stacks.n_caller; i++) {
            callers[i] = stack_at(builder, done + i).parent;
            locations[i] = stack_at(builder, done + i).item;
        }
        Pb__ProfilePart part = PB__PROFILE_PART__INIT;
        part.stacks = &stacks;
        write_part(builder, &part);
    }
}

// Spreads the messages or strings of one repeated field over as many parts as they need.
static void write_rows(struct builder *builder, const char *field_name, const GPtrArray *rows)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(&pb__profile_part__descriptor, field_name);
    for (size_t first = 0, end; first < rows->len; first = end) {
        size_t size = 0;
        for (end = first; end < rows->len && size < PART_BYTES; end++)
            size += 2 + (field->type == PROTOBUF_C_TYPE_STRING
                             ? strlen(rows->pdata[end])
                             : protobuf_c_message_get_packed_size(rows->pdata[end]));
        Pb__ProfilePart part = PB__PROFILE_PART__INIT;
        G_STRUCT_MEMBER(void **, &part, field->offset) = rows->pdata + first;
        G_STRUCT_MEMBER(size_t, &part, field->quantifier_offset) = end - first;
        write_part(builder, &part);
    }
}

bool builder_finish(struct builder *builder, Pb__Target *target)
{
    static const char *const fields[TABLE_COUNT] = {
        [TABLE_METRICS] = "metrics",     [TABLE_MODULES] = "modules",
        [TABLE_PROCESSES] = "processes", [TABLE_THREADS] = "threads",
        [TABLE_FUNCTIONS] = "functions", [TABLE_LOCATIONS] = "locations",
        [TABLE_LABELS] = "labels",       [TABLE_TAGS] = "tags",
    };
    rows_flush(builder->rows);
    write_rows(builder, "source_files", builder->source_files);
    for (enum builder_table table = 0; table < TABLE_COUNT; table++)
        write_rows(builder, fields[table], builder->tables[table]);
    write_stacks(builder);
    Pb__ProfilePart part = PB__PROFILE_PART__INIT;
    part.target = target;
    write_part(builder, &part);
    errno = builder->write_error;
    return !builder->write_error;
}
