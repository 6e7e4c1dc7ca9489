// pprof's profile.proto, gzipped. Its few messages are written by hand, by their field numbers.
#include <zlib.h>

#include "host/base/text.h"
#include "host/export/export.h"
#include "proto/buffer.h"
#include "proto/format.h"

struct writer {
    const struct profile *profile;
    uint32_t lead;
    struct buffer out;
    GHashTable *strings;                          // to their index
    GHashTable *locations, *functions, *mappings; // those written
};

static void put_number(struct buffer *out, unsigned field, uint64_t number)
{
    buffer_append_varint(out, field << 3);
    buffer_append_varint(out, number);
}

static void put_bytes(struct buffer *out, unsigned field, const void *bytes, size_t size)
{
    buffer_append_varint(out, field << 3 | 2);
    buffer_append_varint(out, size);
    buffer_append(out, bytes, size);
}

// Releases `message`.
static void put_message(struct buffer *out, unsigned field, struct buffer *message)
{
    put_bytes(out, field, message->bytes, message->size);
    buffer_release(message);
}

// pprof prints names as they are, so they are made printable here.
static void put_string(struct writer *writer, struct buffer *out, unsigned field, const char *text)
{
    void *index;
    if (!g_hash_table_lookup_extended(writer->strings, text, NULL, &index)) {
        g_autofree char *shown = text_printable(text);
        put_bytes(&writer->out, 6, shown, strlen(shown));
        index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
        g_hash_table_insert(writer->strings, g_strdup(text), index);
    }
    put_number(out, field, GPOINTER_TO_UINT(index));
}

static void put_pair(struct writer *writer, struct buffer *out, unsigned field, const char *first,
                     const char *second)
{
    struct buffer pair = {0};
    put_string(writer, &pair, 1, first);
    put_string(writer, &pair, 2, second);
    put_message(out, field, &pair);
}

// IDs are a row's index plus 1.
static uint32_t write_mapping(struct writer *writer, uint32_t index)
{
    const struct profile_module *module = profile_module(writer->profile, index);
    if (g_hash_table_add(writer->mappings, GUINT_TO_POINTER(index))) {
        struct buffer mapping = {0};
        put_number(&mapping, 1, index + 1);
        put_string(writer, &mapping, 5, *module->path ? module->path : module->name);
        put_string(writer, &mapping, 6, module->identity_is_hash ? "" : module->identity);
        for (unsigned has = 7; has <= 10;
             has++) // functions, files, lines and inlines: look for no more
            put_number(&mapping, has, true);
        put_message(&writer->out, 3, &mapping);
    }
    return index + 1;
}

// pprof's line has no file of its own, so a function is written once for each file that it has
// lines in.
static uint64_t write_function(struct writer *writer, const struct profile_frame *frame)
{
    uint64_t id = (uint64_t)frame->source_file << 32 | (frame->function + 1);
    if (g_hash_table_add(writer->functions, g_memdup2(&id, sizeof id))) {
        struct buffer function = {0};
        put_number(&function, 1, id);
        put_string(writer, &function, 2,
                   profile_function(writer->profile, frame->function)->full_name);
        put_string(writer, &function, 4, writer->profile->source_files->pdata[frame->source_file]);
        put_message(&writer->out, 5, &function);
    }
    return id;
}

// From this frame out to the real function that holds it.
static uint32_t write_location(struct writer *writer, uint32_t index)
{
    const struct profile_frame *frame = profile_frame(writer->profile, index);
    if (!g_hash_table_add(writer->locations, GUINT_TO_POINTER(index)))
        return index + 1;
    struct buffer location = {0};
    put_number(&location, 1, index + 1);
    put_number(&location, 2, write_mapping(writer, frame->module));
    put_number(&location, 3, frame->addr);
    do {
        struct buffer line = {0};
        put_number(&line, 1, write_function(writer, frame));
        put_number(&line, 2, frame->line);
        put_message(&location, 4, &line);
    } while (frame++->is_inlined);
    put_message(&writer->out, 4, &location);
    return index + 1;
}

static void write_sample(struct writer *writer, const struct cell *cell, const GArray *frames)
{
    const struct profile *profile = writer->profile;
    struct buffer sample = {0};
    for (size_t i = 0; i < frames->len; i++)
        if (!i || !profile_frame(profile, g_array_index(frames, uint32_t, i - 1))->is_inlined)
            put_number(&sample, 1, write_location(writer, g_array_index(frames, uint32_t, i)));
    // Waits come summed, so each counts as a sample.
    bool is_of_waits = g_str_equal(profile_metric(profile, writer->lead)->name, METRIC_WAIT_TIME);
    bool is_count = g_str_equal(profile_metric(profile, cell->metric)->name, METRIC_WAIT_COUNT);
    put_number(&sample, 2,
               is_of_waits ? is_count * cell->weight
                           : (cell->metric == writer->lead) * cell->count);
    for (size_t i = 0; i < profile->metrics->len; i++)
        if (!profile_metric(profile, i)->unavailable)
            put_number(&sample, 2, i == cell->metric ? cell->weight : 0);
    for (const struct dimension *dimension = dimensions; dimension->name; dimension++) {
        g_autofree char *label = dimension->part & (POINT_THREAD | POINT_TAGS)
                                     ? dimension->attributes[0].text(profile, &cell->point)
                                     : NULL;
        if (label && !g_str_equal(label, "[none]"))
            put_pair(writer, &sample, 3, dimension->name, label);
    }
    put_message(&writer->out, 2, &sample);
}

static void write_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    struct buffer *out = &writer->out;
    put_string(writer, out, 7, ""); // string 0 must be the empty one
    put_pair(writer, out, 1, "samples", "count");
    for (size_t i = 0; i < profile->metrics->len; i++) {
        const struct metric *metric = profile_metric(profile, i);
        const char *name = g_str_equal(metric->name, METRIC_CPU_TIME) ? "cpu" : metric->name;
        if (!metric->unavailable)
            put_pair(writer, out, 1, name, metric_unit_name(metric));
        if (i == writer->lead)
            put_string(writer, out, 14, name);
    }
    put_number(out, 9, profile->start_wall_ns);
    put_number(out, 10, profile_end_ns(profile));
    put_pair(writer, out, 11, "cpu", "nanoseconds");
    put_number(out, 12, profile_target(profile, 0)->facts->interval_ns);
}

// pprof takes the first mapping for the program.
static void write_program(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    for (uint32_t i = 0; i < profile->modules->len; i++) {
        const struct profile_module *module = profile_module(profile, i);
        if (!module->is_system && module->symbols && !strstr(module->name, ".so")) {
            write_mapping(writer, i);
            return;
        }
    }
}

// Empties `bytes` into the stream. `flush` is zlib's.
static bool append_gzipped(GString *out, z_stream *stream, struct buffer *bytes, int flush)
{
    stream->next_in = bytes->bytes;
    stream->avail_in = bytes->size;
    bytes->size = 0;
    int state;
    do {
        size_t length = out->len;
        stream->next_out = (uint8_t *)g_string_set_size(out, length + SPILL_BYTES)->str + length;
        stream->avail_out = SPILL_BYTES;
        state = deflate(stream, flush);
        g_string_truncate(out, out->len - stream->avail_out);
    } while (state == Z_OK && !stream->avail_out);
    return flush == Z_FINISH ? state == Z_STREAM_END : !stream->avail_in;
}

static bool write_pprof(const struct query *query, GString *out, const struct spillway *spillway,
                        GError **error)
{
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) functions =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) locations = g_hash_table_new(NULL, NULL),
                          mappings = g_hash_table_new(NULL, NULL);
    struct writer writer = {query->profile, query_lead(query), {0},     strings,
                            locations,      functions,         mappings};
    z_stream stream = {0};
    bool written = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, 8,
                                Z_DEFAULT_STRATEGY) == Z_OK;
    write_header(&writer);
    write_program(&writer);
    g_autoptr(GArray) cells = query_cells(query, POINT_STACK | POINT_THREAD | POINT_TAGS),
                      frames = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < cells->len && written; i++) {
        spillway_drain(spillway, out);
        if (writer.out.size >= SPILL_BYTES)
            written = append_gzipped(out, &stream, &writer.out, Z_NO_FLUSH);
        query_frames(query, g_array_index(cells, struct cell, i).stack, frames);
        write_sample(&writer, &g_array_index(cells, struct cell, i), frames);
    }
    written = written && append_gzipped(out, &stream, &writer.out, Z_FINISH);
    deflateEnd(&stream);
    buffer_release(&writer.out);
    return written || error_fail(error, "cannot compress the profile, for want of memory.");
}

const struct export_format export_pprof = {
    "pprof", "A gzipped profile for go tool pprof, with lines, inlines and labels", true,
    .write = write_pprof};
