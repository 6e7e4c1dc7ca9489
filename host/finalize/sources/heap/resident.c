#include "host/finalize/sources/heap/resident.h"

enum {
    YOUNG_NS = 200000000
};

struct process_size {
    uint32_t thread;
    uint64_t size_bytes, inherited_bytes; // the second is 0 once it counts
    uint64_t first_bytes;                 // 0 if it was started during the run
    uint64_t earlier_peak_bytes;          // from before the collection
};

struct resident {
    const struct finalize_context *context;
    GHashTable *by_process;
    uint64_t growth_bytes, peak_bytes;
};

struct resident *resident_new(const struct finalize_context *context)
{
    struct resident resident = {context, g_hash_table_new_full(NULL, NULL, NULL, g_free), 0, 0};
    return g_memdup2(&resident, sizeof resident);
}

void resident_free(struct resident *resident)
{
    if (resident)
        g_hash_table_unref(resident->by_process);
    g_free(resident);
}

static const Pb__Thread *row_of(const struct resident *resident, uint32_t thread)
{
    return builder_row(resident->context->builder, TABLE_THREADS, thread);
}

// NULL before its first reading.
static struct process_size *size_of(const struct resident *resident, uint32_t thread)
{
    return g_hash_table_lookup(resident->by_process,
                               GUINT_TO_POINTER(row_of(resident, thread)->process));
}

static void add_level(const struct resident *resident, const struct process_size *size,
                      uint64_t time_ns)
{
    builder_add_entry(resident->context->builder, PB__JOURNAL__KIND__RSS_BYTES, time_ns,
                      size->thread, 0,
                      size->size_bytes - MIN(size->inherited_bytes, size->size_bytes));
}

// A size is sent only when it changes, so this comes with the next reading, or at the end.
static void come_of_age(const struct resident *resident, struct process_size *size, uint64_t now_ns)
{
    uint64_t grown_ns = row_of(resident, size->thread)->start_ns + YOUNG_NS;
    if (!size->inherited_bytes || now_ns < grown_ns)
        return;
    size->inherited_bytes = 0;
    add_level(resident, size, grown_ns);
}

// The ptrace sampler does not tell of forks, and sees no other processes beside a launched one's.
static bool is_launched(const struct resident *resident, const struct thread *thread)
{
    const Pb__Started *started = resident->context->account->started;
    return started && started->pid &&
           (started->pid == threads_process(resident->context->threads, thread)->pid ||
            g_str_equal(started->sampler, "ptrace"));
}

void resident_add(struct resident *resident, const struct thread *thread, uint64_t time_ns,
                  uint64_t size_bytes, uint64_t peak_bytes)
{
    uint32_t row = threads_row_at(resident->context->threads, thread, time_ns);
    struct process_size *size = size_of(resident, row);
    if (!size) {
        const struct process_size *parent = thread->parent && !row_of(resident, row)->continues
                                                ? size_of(resident, thread->parent->row)
                                                : NULL;
        bool is_new = thread->parent || row_of(resident, row)->continues;
        size = g_memdup2(
            &(struct process_size){
                row, size_bytes, parent ? MIN(parent->size_bytes, size_bytes) : 0,
                is_new ? 0 : size_bytes, is_new || is_launched(resident, thread) ? 0 : peak_bytes},
            sizeof *size);
        g_hash_table_insert(resident->by_process, GUINT_TO_POINTER(row_of(resident, row)->process),
                            size);
    }
    come_of_age(resident, size, time_ns);
    size->size_bytes = size_bytes;
    resident->peak_bytes =
        MAX(resident->peak_bytes, peak_bytes > size->earlier_peak_bytes ? peak_bytes : size_bytes);
    if (size->first_bytes && size_bytes > size->first_bytes)
        resident->growth_bytes = MAX(resident->growth_bytes, size_bytes - size->first_bytes);
    add_level(resident, size, time_ns);
}

void resident_finish(struct resident *resident, uint64_t end_ns)
{
    GHashTableIter all;
    g_hash_table_iter_init(&all, resident->by_process);
    for (struct process_size *size; g_hash_table_iter_next(&all, NULL, (void **)&size);)
        come_of_age(resident, size, row_of(resident, size->thread)->end_ns ?: end_ns);
}

uint64_t resident_growth(const struct resident *resident)
{
    return resident->growth_bytes;
}

uint64_t resident_peak(const struct resident *resident)
{
    return resident->peak_bytes;
}
