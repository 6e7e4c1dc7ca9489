// Reads the files that the host names, again and again, and records the lines that have changed.
#include <string.h>
#include <sys/param.h>

#include "agent/sources/source.h"
#include "proto/clock.h"

enum {
    LINE_BYTES = 4096, // a longer one counts as several
    MAX_LINES = 4096,
};

struct polled_file {
    uint64_t due_ns;      // 0 at first, and never if it was missing then
    uint32_t segment;     // in which the host last had all of it
    struct buffer hashes; // of its lines
};

static uint64_t hash_of(const char *text)
{
    uint64_t hash = 0;
    while (*text)
        hash = (hash + (uint8_t)*text++) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

static bool is_wanted(const Pb__PolledFile *asked, const char *line)
{
    for (size_t i = 0; i < asked->n_prefixes; i++)
        if (strncmp(line, asked->prefixes[i], strlen(asked->prefixes[i])) == 0)
            return true;
    return !asked->n_prefixes;
}

static bool read_file(struct polled_file *polled, const Pb__PolledFile *asked,
                      struct trace_record record, struct recorder *recorder)
{
    FILE *file = fopen(asked->path, "re");
    if (!file)
        return false;
    if (polled->segment != recorder_segment(recorder))
        polled->hashes.size = 0;
    polled->segment = recorder_segment(recorder);
    char line[LINE_BYTES];
    size_t count = 0;
    while (count < MAX_LINES && fgets(line, sizeof line, file)) {
        if (!is_wanted(asked, line))
            continue;
        uint64_t hash = hash_of(line);
        if (count == BUFFER_COUNT(&polled->hashes, uint64_t))
            buffer_append(&polled->hashes, &(uint64_t){~hash}, sizeof hash);
        uint64_t *known = &BUFFER_ITEMS(&polled->hashes, uint64_t)[count];
        record.values[1] = count++;
        record.text = line;
        record.text_bytes = strcspn(line, "\n");
        if (*known != hash)
            recorder_trace(recorder, &record);
        *known = hash;
    }
    file_close(file);
    polled->hashes.size = count * sizeof(uint64_t);
    record.kind = TRACE_FILE_READ;
    record.values[1] = count;
    record.text_bytes = 0;
    recorder_trace(recorder, &record);
    return true;
}

// The state is a buffer of as many as the host named.
static int poll_files(void *state, const struct poll_context *context)
{
    const Pb__Start *start = context->start;
    struct buffer *files = state;
    uint64_t now_ns = system_now_ns(), next_ns = now_ns + POLL_IDLE_MS * NS_PER_MS;
    for (size_t i = 0; i < start->n_polled; i++) {
        if (i == BUFFER_COUNT(files, struct polled_file))
            buffer_append(files, &(struct polled_file){0}, sizeof(struct polled_file));
        struct polled_file *polled = &BUFFER_ITEMS(files, struct polled_file)[i];
        struct trace_record record = {TRACE_FILE_LINE, 0, now_ns, 2, .values = {i}};
        if (polled->due_ns <= now_ns || (context->is_boundary && polled->due_ns != UINT64_MAX))
            polled->due_ns =
                read_file(polled, start->polled[i], record, context->recorder) || polled->due_ns
                    ? now_ns + (start->polled[i]->period_ms ?: 1) * NS_PER_MS
                    : UINT64_MAX;
        next_ns = MIN(next_ns, polled->due_ns);
    }
    return (next_ns - now_ns) / NS_PER_MS + 1;
}

static void release(void *state)
{
    struct buffer *files = state;
    for (size_t i = 0; i < BUFFER_COUNT(files, struct polled_file); i++)
        buffer_release(&BUFFER_ITEMS(files, struct polled_file)[i].hashes);
    buffer_release(files);
}

const struct polled_kind file_source = {sizeof(struct buffer), true, poll_files,
                                        .release = release};
