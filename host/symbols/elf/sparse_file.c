#include "host/symbols/elf/sparse_file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "host/base/memory_limit.h"
#include "proto/cursor.h"

enum {
    BLOCK_BYTES = 256,
    MIN_STEP_BYTES = BLOCK_BYTES,
    MAX_STEP_BYTES = 16 << 10,
};

enum block_state {
    BLOCK_MISSING,
    BLOCK_ASKED,
    BLOCK_HELD,
};

struct sparse_file {
    char *name;
    struct file_version version;
    int fd;
    uint8_t *bytes;
    uint8_t *states; // an enum block_state for each block
    struct sparse_supplier supplier;
    uint64_t step_bytes; // the least that is worth a round trip
    uint64_t misses;
    char *problem;
};

// Blocks from `first` up to `end`.
struct blocks {
    uint64_t first, end;
};

static struct blocks blocks_of(const struct sparse_file *sparse, uint64_t offset,
                               uint64_t size_bytes)
{
    uint64_t file_bytes = sparse->version.size_bytes;
    if (offset >= file_bytes || !size_bytes)
        return (struct blocks){0};
    uint64_t last = offset + MIN(size_bytes, file_bytes - offset) - 1;
    return (struct blocks){offset / BLOCK_BYTES, last / BLOCK_BYTES + 1};
}

// Takes the first run of blocks in that state out of `rest`. Returns its bytes; none at the end.
static struct file_range take_run(const struct sparse_file *sparse, struct blocks *rest,
                                  enum block_state state)
{
    while (rest->first < rest->end && sparse->states[rest->first] != state)
        rest->first++;
    uint64_t offset = rest->first * BLOCK_BYTES;
    while (rest->first < rest->end && sparse->states[rest->first] == state)
        rest->first++;
    uint64_t end = MIN(rest->first * BLOCK_BYTES, sparse->version.size_bytes);
    return (struct file_range){offset, end > offset ? end - offset : 0, 0};
}

static void mark(struct sparse_file *sparse, struct file_range range, enum block_state state)
{
    struct blocks blocks = blocks_of(sparse, range.offset, range.size_bytes);
    memset(sparse->states + blocks.first, state, blocks.end - blocks.first);
}

struct sparse_file *sparse_file_new(const char *name, struct file_version version)
{
    if (!version.size_bytes || version.size_bytes > MIN(FETCH_MAX_FILE_BYTES, memory_limit_bytes()))
        return NULL;
    owned(sparse_file) sparse = g_rc_box_new0(struct sparse_file);
    sparse->name = g_strdup(name);
    sparse->version = version;
    sparse->states = g_malloc0(blocks_of(sparse, 0, UINT64_MAX).end);
    sparse->step_bytes = MIN_STEP_BYTES;
    sparse->fd = memfd_create("sonde-parts", MFD_CLOEXEC);
    sparse->bytes =
        ftruncate(sparse->fd, version.size_bytes) == 0
            ? mmap(NULL, version.size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, sparse->fd, 0)
            : MAP_FAILED;
    return sparse->bytes == MAP_FAILED ? NULL : g_steal_pointer(&sparse);
}

struct sparse_file *sparse_file_share(struct sparse_file *sparse)
{
    return g_rc_box_acquire(sparse);
}

static void release(void *pointer)
{
    struct sparse_file *sparse = pointer;
    if (sparse->bytes != MAP_FAILED)
        munmap(sparse->bytes, sparse->version.size_bytes);
    if (sparse->fd >= 0)
        close(sparse->fd);
    g_free(sparse->name);
    g_free(sparse->states);
    g_free(sparse->problem);
}

void sparse_file_free(struct sparse_file *sparse)
{
    if (sparse)
        g_rc_box_release_full(sparse, release);
}

void sparse_file_connect(struct sparse_file *sparse, const struct sparse_supplier *supplier)
{
    sparse->supplier = *supplier;
    double round_trip_bytes = supplier->speed.bytes_per_s * supplier->speed.round_trip_s;
    while (2 * sparse->step_bytes <= MIN(round_trip_bytes, MAX_STEP_BYTES))
        sparse->step_bytes *= 2;
}

static bool fetch(struct sparse_file *sparse, const GArray *runs)
{
    if (!sparse->supplier.fetch || sparse->problem)
        return false;
    struct parts_request request = {
        .ranges = (struct file_range *)runs->data, .count = runs->len, .fd = sparse->fd};
    g_autoptr(GError) error = NULL;
    if (!sparse->supplier.fetch(sparse->supplier.context, &request, &error))
        sparse->problem = g_strdup(error->message);
    return !sparse->problem;
}

bool sparse_file_need_all(struct sparse_file *sparse, const struct file_range *ranges, size_t count)
{
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct file_range));
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct blocks rest = blocks_of(sparse, ranges[i].offset, ranges[i].size_bytes);
        for (struct file_range run; (run = take_run(sparse, &rest, BLOCK_MISSING)).size_bytes;) {
            run.record_bytes = ranges[i].record_bytes;
            g_array_append_val(runs, run);
            mark(sparse, run, BLOCK_ASKED);
            total_bytes += run.size_bytes;
        }
    }
    if (!runs->len)
        return true;
    bool arrived = fetch(sparse, runs);
    for (size_t i = 0; i < runs->len; i++)
        mark(sparse, g_array_index(runs, struct file_range, i),
             arrived ? BLOCK_HELD : BLOCK_MISSING);
    if (arrived)
        sparse->supplier.grown(sparse->supplier.context, total_bytes);
    sparse->misses += !arrived;
    return arrived;
}

// The round trip may have been timed behind a queue of samples, which has since drained.
static void review_step(struct sparse_file *sparse, uint64_t fetched_bytes, gint64 taken_us)
{
    double idle_bytes = sparse->supplier.speed.bytes_per_s * taken_us / 1e6 - fetched_bytes;
    if (sparse->step_bytes > MIN_STEP_BYTES && 2 * idle_bytes < sparse->step_bytes)
        sparse->step_bytes /= 2;
}

bool sparse_file_need(struct sparse_file *sparse, uint64_t offset, uint64_t size_bytes)
{
    if (!sparse_file_lacking(sparse, offset, size_bytes))
        return true;
    uint64_t mask = sparse->step_bytes - 1;
    uint64_t end = (offset + MIN(size_bytes, sparse->version.size_bytes) + mask) & ~mask;
    struct file_range range = {offset & ~mask, end - (offset & ~mask), 0};
    uint64_t lacking_bytes = sparse_file_lacking(sparse, range.offset, range.size_bytes);
    gint64 began_us = g_get_monotonic_time();
    if (!sparse_file_need_all(sparse, &range, 1))
        return false;
    review_step(sparse, lacking_bytes, g_get_monotonic_time() - began_us);
    return true;
}

uint64_t sparse_file_lacking(const struct sparse_file *sparse, uint64_t offset, uint64_t size_bytes)
{
    if (!sparse)
        return 0;
    uint64_t total_bytes = 0;
    for (struct blocks rest = blocks_of(sparse, offset, size_bytes); rest.first < rest.end;)
        total_bytes += take_run(sparse, &rest, BLOCK_MISSING).size_bytes;
    return total_bytes;
}

uint64_t sparse_file_misses(const struct sparse_file *sparse)
{
    return sparse ? sparse->misses : 0;
}

const char *sparse_file_problem(const struct sparse_file *sparse)
{
    return sparse->problem;
}

const char *sparse_file_name(const struct sparse_file *sparse)
{
    return sparse->name;
}

struct file_version sparse_file_version(const struct sparse_file *sparse)
{
    return sparse->version;
}

int sparse_file_fd(const struct sparse_file *sparse)
{
    return sparse->fd;
}

const uint8_t *sparse_file_bytes(const struct sparse_file *sparse)
{
    return sparse->bytes;
}

// docs/formats.md describes the saved form.
static const char magic[] = "sonde parts 1\n";

static void append_number(GByteArray *out, uint64_t value)
{
    value = GUINT64_TO_LE(value);
    g_byte_array_append(out, (const uint8_t *)&value, sizeof value);
}

static GByteArray *begin_saved(const char *name)
{
    GByteArray *out = g_byte_array_append(g_byte_array_new(), (uint8_t *)magic, strlen(magic));
    return g_byte_array_append(out, (const uint8_t *)name, strlen(name) + 1);
}

GBytes *sparse_file_save(const struct sparse_file *sparse)
{
    GByteArray *out = begin_saved(sparse->name);
    append_number(out, sparse->version.size_bytes);
    append_number(out, sparse->version.modified_ns);
    struct blocks rest = blocks_of(sparse, 0, UINT64_MAX);
    for (struct file_range run; (run = take_run(sparse, &rest, BLOCK_HELD)).size_bytes;) {
        append_number(out, run.offset);
        append_number(out, run.size_bytes);
        g_byte_array_append(out, sparse->bytes + run.offset, run.size_bytes);
    }
    append_number(out, crc32(0, out->data, out->len));
    return g_byte_array_free_to_bytes(out);
}

static void load_runs(struct sparse_file *sparse, struct cursor in)
{
    uint64_t file_bytes = sparse->version.size_bytes;
    while (in.left) {
        struct file_range run = {.offset = cursor_uint(&in, 8)};
        run.size_bytes = cursor_uint(&in, 8);
        const uint8_t *bytes = cursor_take(&in, run.size_bytes);
        if (in.failed || run.offset % BLOCK_BYTES || run.offset > file_bytes ||
            run.size_bytes > file_bytes - run.offset ||
            (run.size_bytes % BLOCK_BYTES && run.offset + run.size_bytes != file_bytes))
            return;
        // What is held may be in use, and must not change.
        struct blocks rest = blocks_of(sparse, run.offset, run.size_bytes);
        for (struct file_range gap; (gap = take_run(sparse, &rest, BLOCK_MISSING)).size_bytes;) {
            memcpy(sparse->bytes + gap.offset, bytes + (gap.offset - run.offset), gap.size_bytes);
            mark(sparse, gap, BLOCK_HELD);
        }
    }
}

void sparse_file_load(struct sparse_file **sparse, const char *path, const char *name)
{
    g_autoptr(GByteArray) start = begin_saved(name);
    g_autofree uint8_t *saved = NULL;
    size_t size;
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
        !g_file_get_contents(path, (char **)&saved, &size, NULL) || size < start->len + 24 ||
        memcmp(saved, start->data, start->len) != 0)
        return;
    struct cursor checksum = cursor_over(saved + size - 8, 8, false);
    if (cursor_uint(&checksum, 8) != crc32_z(0, saved, size - 8))
        return;
    struct cursor in = cursor_over(saved + start->len, size - 8 - start->len, false);
    struct file_version version = {.size_bytes = cursor_uint(&in, 8)};
    version.modified_ns = cursor_uint(&in, 8);
    *sparse = *sparse ?: sparse_file_new(name, version);
    if (*sparse && file_version_equal((*sparse)->version, version))
        load_runs(*sparse, in);
}
