#include "host/finalize/sources/heap/process_heap.h"

#include <math.h>

#include "host/finalize/tables/estimate.h"

struct block {
    uint64_t addr, size_bytes, weight_bytes;
    uint64_t sequence;
    struct sample_row place;
};

// A block that was given to realloc or mremap, which may have failed.
struct doubtful_free {
    struct block block;
    uint64_t time_ns;
};

// Each block is in one of the first four, at the time of its allocation. The metrics of sizes are
// sums of those, so none can exceed another that holds it.
enum account {
    FREED_OFF_PEAK,
    FREED_AFTER_PEAK,
    KEPT_SINCE_PEAK,
    KEPT_OFF_PEAK,
    FREEING, // the first two again, at the time when they were freed
    COUNT,
    ACCOUNT_COUNT,
};

#define METRIC(name) (1u << MEMORY_##name)

static const unsigned metrics[ACCOUNT_COUNT] = {
    [FREED_OFF_PEAK] = METRIC(ALLOCATED),
    [FREED_AFTER_PEAK] = METRIC(ALLOCATED) | METRIC(LIVE_AT_PEAK),
    [KEPT_SINCE_PEAK] = METRIC(ALLOCATED) | METRIC(LIVE_AT_PEAK) | METRIC(LIVE_AT_EXIT),
    [KEPT_OFF_PEAK] = METRIC(ALLOCATED) | METRIC(LIVE_AT_EXIT),
    [FREEING] = METRIC(FREED),
    [COUNT] = METRIC(ALLOCATIONS),
};

// What the probe counted.
struct totals {
    uint64_t allocated_bytes, freed_bytes, kept_bytes, peak_bytes, allocations;
};

struct process_heap {
    struct builder *builder;
    uint32_t first_metric, thread, unsampled;
    GTree *live[2];             // blocks and mappings, by address; each is its own key
    GArray *freed_since_peak;   // that were live then
    GHashTable *doubtful_frees; // an array for each thread ID
    uint64_t start_ns;
    uint64_t sequence, peak_sequence; // blocks before that were there at the peak
    uint64_t allocated_bytes, freed_bytes, allocations, peak_bytes, drops;
    bool has_just_peaked; // after the last record, by the last totals
    struct estimate accounts[ACCOUNT_COUNT];
    bool leaves_out_past, knows_past;
    double seen_bytes;                                     // that the samples stand for
    uint64_t past_allocated, past_freed, past_allocations; // before them
};

static int compare_blocks(const void *a, const void *b, void *unused)
{
    (void)unused;
    const struct block *first = a, *second = b;
    return (first->addr < second->addr) - (first->addr > second->addr);
}

struct process_heap *process_heap_new(struct builder *builder, uint32_t first_metric,
                                      uint32_t thread, uint32_t unsampled, uint64_t start_ns)
{
    struct process_heap *heap = g_new0(struct process_heap, 1);
    *heap = (struct process_heap){
        builder,
        first_metric,
        thread,
        unsampled,
        .start_ns = start_ns,
        .doubtful_frees = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .freed_since_peak = g_array_new(false, false, sizeof(struct block))};
    for (size_t i = 0; i < G_N_ELEMENTS(heap->live); i++)
        heap->live[i] = g_tree_new_full(compare_blocks, NULL, g_free, NULL);
    return heap;
}

void process_heap_free(struct process_heap *heap)
{
    if (!heap)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(heap->live); i++)
        g_tree_unref(heap->live[i]);
    for (enum account account = 0; account < ACCOUNT_COUNT; account++)
        estimate_release(&heap->accounts[account]);
    g_array_unref(heap->freed_since_peak);
    g_hash_table_unref(heap->doubtful_frees);
    g_free(heap);
}

void process_heap_leave_out_past(struct process_heap *heap)
{
    heap->leaves_out_past = true;
}

static void post(struct process_heap *heap, enum account account, const struct block *block,
                 uint64_t time_ns)
{
    struct sample_row sample = block->place;
    sample.time_ns = time_ns;
    // The probe samples an empty block as if it had a byte.
    double stands_for = (double)block->weight_bytes / MAX(block->size_bytes, 1);
    double each = account == COUNT ? 1 : block->size_bytes;
    estimate_add(&heap->accounts[account], &sample, each, each * stands_for);
}

static void post_freed_since_peak(struct process_heap *heap, enum account account)
{
    for (size_t i = 0; i < heap->freed_since_peak->len; i++) {
        const struct block *block = &g_array_index(heap->freed_since_peak, struct block, i);
        post(heap, account, block, block->place.time_ns);
    }
    g_array_set_size(heap->freed_since_peak, 0);
}

static void post_free(struct process_heap *heap, const struct block *block, uint64_t time_ns)
{
    post(heap, FREEING, block, time_ns);
    if (block->sequence < heap->peak_sequence)
        g_array_append_vals(heap->freed_since_peak, block, 1);
    else
        post(heap, FREED_OFF_PEAK, block, block->place.time_ns);
}

static void take_free(struct process_heap *heap, const struct block *block,
                      const struct trace_record *record)
{
    if (!(record->values[2] & HEAP_MAY_BE_UNDONE)) {
        post_free(heap, block, record->time_ns);
        return;
    }
    GArray *doubts = g_hash_table_lookup(heap->doubtful_frees, GUINT_TO_POINTER(record->tid));
    if (!doubts)
        g_hash_table_insert(heap->doubtful_frees, GUINT_TO_POINTER(record->tid),
                            doubts = g_array_new(false, false, sizeof(struct doubtful_free)));
    g_array_append_vals(doubts, &(struct doubtful_free){*block, record->time_ns}, 1);
}

// `flags` are those of their thread's next record.
static void settle_doubts(struct process_heap *heap, const GArray *doubts, uint64_t flags)
{
    for (size_t i = 0; doubts && i < doubts->len; i++) {
        const struct doubtful_free *doubt = &g_array_index(doubts, struct doubtful_free, i);
        if (flags & HEAP_UNDOES)
            g_tree_replace(heap->live[!!(flags & HEAP_IS_MAPPING)],
                           g_memdup2(&doubt->block, sizeof doubt->block), NULL);
        else
            post_free(heap, &doubt->block, doubt->time_ns);
    }
}

static void settle_all_doubts(struct process_heap *heap)
{
    GHashTableIter all;
    g_hash_table_iter_init(&all, heap->doubtful_frees);
    for (void *doubts; g_hash_table_iter_next(&all, NULL, &doubts);)
        settle_doubts(heap, doubts, 0);
    g_hash_table_remove_all(heap->doubtful_frees);
}

static void note_peak(struct process_heap *heap)
{
    settle_all_doubts(heap);
    heap->peak_sequence = heap->sequence;
    post_freed_since_peak(heap, FREED_OFF_PEAK);
}

static void insert_part(GTree *tree, const struct block *whole, uint64_t addr, uint64_t end_addr)
{
    struct block *part = g_memdup2(whole, sizeof *whole);
    part->addr = addr;
    part->size_bytes = part->weight_bytes = end_addr - addr;
    g_tree_replace(tree, part, NULL);
}

// The tree is in falling order, so its lower bound is the last block at or below an address.
static void free_pages(struct process_heap *heap, const struct trace_record *record)
{
    GTree *tree = heap->live[true];
    uint64_t addr = record->values[1], end_addr = addr + record->values[3];
    for (GTreeNode *node; end_addr > addr && (node = g_tree_lower_bound(
                                                  tree, &(struct block){.addr = end_addr - 1}));) {
        struct block whole = *(struct block *)g_tree_node_key(node), cut = whole;
        uint64_t whole_end_addr = whole.addr + whole.size_bytes;
        if (whole_end_addr <= addr)
            return;
        g_tree_remove(tree, &whole);
        if (whole.addr < addr)
            insert_part(tree, &whole, whole.addr, addr);
        if (whole_end_addr > end_addr)
            insert_part(tree, &whole, end_addr, whole_end_addr);
        cut.addr = MAX(whole.addr, addr);
        cut.size_bytes = cut.weight_bytes = MIN(whole_end_addr, end_addr) - cut.addr;
        take_free(heap, &cut, record);
    }
}

static void free_at(struct process_heap *heap, const struct trace_record *record)
{
    void *block;
    if (record->values[2] & HEAP_IS_MAPPING) {
        free_pages(heap, record);
    } else if (g_tree_lookup_extended(heap->live[false], &(struct block){.addr = record->values[1]},
                                      &block, NULL)) {
        take_free(heap, block, record);
        g_tree_remove(heap->live[false], block);
    }
}

void process_heap_free_block(struct process_heap *heap, const struct trace_record *record)
{
    void *tid = GUINT_TO_POINTER(record->tid);
    settle_doubts(heap, g_hash_table_lookup(heap->doubtful_frees, tid), record->values[2]);
    g_hash_table_remove(heap->doubtful_frees, tid);
    if (record->values[2] & HEAP_PEAKED_BEFORE)
        note_peak(heap);
    if (!(record->values[2] & HEAP_UNDOES))
        free_at(heap, record);
}

void process_heap_allocate(struct process_heap *heap, const struct trace_record *record,
                           const struct sample_row *place)
{
    // If something is there, its freeing went unreported.
    process_heap_free_block(heap, record);
    struct block block = {record->values[1], record->values[3], record->values[4], heap->sequence++,
                          *place};
    g_tree_replace(heap->live[!!(record->values[2] & HEAP_IS_MAPPING)],
                   g_memdup2(&block, sizeof block), NULL);
    post(heap, COUNT, &block, place->time_ns);
    heap->seen_bytes += block.size_bytes ? block.weight_bytes : 0;
    if (record->values[2] & HEAP_PEAKS_NOW)
        note_peak(heap);
}

static uint64_t live_bytes(const struct process_heap *heap)
{
    return heap->allocated_bytes - MIN(heap->freed_bytes, heap->allocated_bytes);
}

static void add_level(const struct process_heap *heap, uint64_t time_ns, uint64_t bytes)
{
    builder_add_entry(heap->builder, PB__JOURNAL__KIND__HEAP_BYTES, time_ns, heap->thread, 0,
                      bytes);
}

static uint64_t less(uint64_t total, double part)
{
    return part < total ? total - (uint64_t)part : 0;
}

static double sampled(const struct process_heap *heap, enum account account)
{
    return estimate_sum(&heap->accounts[account]).weight;
}

// The first totals already hold the samples that came before them.
static void settle_past(struct process_heap *heap)
{
    heap->past_allocated = less(heap->allocated_bytes, heap->seen_bytes);
    heap->past_freed = less(heap->freed_bytes, sampled(heap, FREEING));
    heap->past_allocations = less(heap->allocations, sampled(heap, COUNT));
    heap->knows_past = true;
}

void process_heap_take_totals(struct process_heap *heap, const struct trace_record *record)
{
    heap->allocated_bytes = record->values[1];
    heap->freed_bytes = record->values[2];
    heap->allocations = record->values[3];
    heap->has_just_peaked = record->values[5] & HEAP_PEAKED_BEFORE;
    heap->drops = MAX(heap->drops, record->values[6]);
    if (heap->leaves_out_past && !heap->knows_past)
        settle_past(heap);
    // A peak between two readings would not show otherwise.
    if (record->values[4] > heap->peak_bytes) {
        heap->peak_bytes = record->values[4];
        add_level(heap, record->time_ns - 1, heap->peak_bytes);
    }
    add_level(heap, record->time_ns, live_bytes(heap));
}

// Older blocks are freed too, so only the samples tell how much of the new ones was kept.
static struct totals totals_without_past(const struct process_heap *heap)
{
    uint64_t allocated_bytes = less(heap->allocated_bytes, heap->past_allocated),
             freed_bytes = less(heap->freed_bytes, heap->past_freed);
    uint64_t kept_bytes = allocated_bytes - less(allocated_bytes, sampled(heap, KEPT_SINCE_PEAK) +
                                                                      sampled(heap, KEPT_OFF_PEAK));
    uint64_t peak_bytes =
        heap->peak_bytes -
        less(heap->peak_bytes, sampled(heap, KEPT_SINCE_PEAK) + sampled(heap, FREED_AFTER_PEAK));
    return (struct totals){allocated_bytes, freed_bytes,
                           MAX(kept_bytes, less(allocated_bytes, freed_bytes)), peak_bytes,
                           less(heap->allocations, heap->past_allocations)};
}

// The totals leave one figure open: how much of the peak was kept. Each of the four accounts gives
// an estimate of it, and the two kinds of bound are those that leave each account what its samples
// stand for, give or take their noise, and what they hold for certain.
static uint64_t estimate_kept_since_peak(const struct process_heap *heap, uint64_t freed_bytes,
                                         uint64_t kept_bytes, uint64_t peak_bytes)
{
    const double bases[] = {(double)peak_bytes - freed_bytes, peak_bytes, 0, kept_bytes};
    double mean = 0, precision = 0, likely[2] = {0, INFINITY}, certain[2] = {0, INFINITY};
    for (enum account account = 0; account < FREEING; account++) {
        struct estimate_sums sums = estimate_sum(&heap->accounts[account]);
        bool is_upper = account == FREED_AFTER_PEAK || account == KEPT_OFF_PEAK;
        double (*tighter)(double, double) = is_upper ? fmin : fmax, sign = is_upper ? -1 : 1;
        double bytes = bases[account] + sign * sums.weight;
        likely[is_upper] = tighter(likely[is_upper], bytes - sign * 3 * sqrt(sums.variance));
        certain[is_upper] = tighter(certain[is_upper], bases[account] + sign * sums.certain);
        mean += bytes / (sums.variance + 1);
        precision += 1 / (sums.variance + 1);
    }
    double bytes = CLAMP(mean / precision, fmin(likely[0], likely[1]), fmax(likely[0], likely[1]));
    bytes = CLAMP(bytes, certain[0], certain[1]);
    uint64_t most_bytes = MIN(peak_bytes, kept_bytes);
    uint64_t chosen_bytes = most_bytes - less(most_bytes, fmax(bytes + 0.5, 0));
    return MAX(chosen_bytes, peak_bytes - MIN(peak_bytes, freed_bytes));
}

static void write_account(const struct process_heap *heap, enum account account, uint64_t rest,
                          uint64_t end_ns)
{
    for (enum memory_metric metric = 0; metric < MEMORY_PAGE_FAULTS; metric++) {
        if (!(metrics[account] & 1u << metric))
            continue;
        estimate_write(&heap->accounts[account], heap->first_metric + metric, heap->builder);
        if (rest)
            builder_add_sample(heap->builder,
                               &(struct sample_row){.time_ns = end_ns,
                                                    .span_ns = end_ns - MIN(heap->start_ns, end_ns),
                                                    .weight = rest,
                                                    .thread = heap->thread,
                                                    .stack = heap->unsampled,
                                                    .metric = heap->first_metric + metric});
    }
}

static void write_accounts(struct process_heap *heap, struct totals totals, uint64_t end_ns)
{
    uint64_t freed_bytes = totals.allocated_bytes - totals.kept_bytes;
    uint64_t peak_bytes = MIN(totals.peak_bytes, totals.allocated_bytes);
    uint64_t both_bytes =
        estimate_kept_since_peak(heap, freed_bytes, totals.kept_bytes, peak_bytes);
    const uint64_t sums[ACCOUNT_COUNT] = {
        [FREED_OFF_PEAK] = freed_bytes - (peak_bytes - both_bytes),
        [FREED_AFTER_PEAK] = peak_bytes - both_bytes,
        [KEPT_SINCE_PEAK] = both_bytes,
        [KEPT_OFF_PEAK] = totals.kept_bytes - both_bytes,
        [FREEING] = MAX(totals.freed_bytes, freed_bytes),
        [COUNT] = totals.allocations,
    };
    for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
        struct estimate *estimate = &heap->accounts[account];
        uint64_t rest =
            account == FREEING
                ? sums[account] - estimate_follow(estimate, heap->accounts, KEPT_SINCE_PEAK)
                : estimate_settle(estimate, sums[account]);
        write_account(heap, account, rest, end_ns);
    }
}

void process_heap_close(struct process_heap *heap, uint64_t end_ns, Pb__Memory *facts)
{
    settle_all_doubts(heap);
    // With several threads the probe's peak can fall a little short.
    if (heap->has_just_peaked || live_bytes(heap) > heap->peak_bytes)
        note_peak(heap);
    heap->peak_bytes = MAX(heap->peak_bytes, live_bytes(heap));
    for (size_t i = 0; i < G_N_ELEMENTS(heap->live); i++)
        for (GTreeNode *node = g_tree_node_first(heap->live[i]); node;
             node = g_tree_node_next(node)) {
            const struct block *block = g_tree_node_key(node);
            post(heap, block->sequence < heap->peak_sequence ? KEPT_SINCE_PEAK : KEPT_OFF_PEAK,
                 block, block->place.time_ns);
        }
    post_freed_since_peak(heap, FREED_AFTER_PEAK);
    struct totals whole = {heap->allocated_bytes, heap->allocated_bytes - live_bytes(heap),
                           live_bytes(heap), heap->peak_bytes, heap->allocations};
    write_accounts(heap, heap->leaves_out_past ? totals_without_past(heap) : whole, end_ns);
    add_level(heap, end_ns + 1, 0);
    facts->peak_heap_bytes = MAX(facts->peak_heap_bytes, heap->peak_bytes);
    facts->drops += heap->drops;
}
