#include "agent/probe/heap.h"

#include "agent/probe/reserve.h"
#include "agent/probe/shadow.h"
#include "agent/probe/sites.h"

enum {
    THREAD_SLOTS = 2 * PROBE_MAX_THREADS,
    // The peak can be off by this much for each other thread.
    UNSETTLED_BYTES = 8 << 10,
    GRANULE_BITS = 3,
    PAGE_BITS = 12,
    // A block's first shadow byte is its size plus 1, or LARGE with the size in the bytes after it,
    // which a block that large owns too.
    MARK_LARGE = 127,
    MARK_REPORTED = 128,
};

// A later thread may get the same thread pointer, and then takes this over.
struct heap_thread {
    uintptr_t pointer, hint;
    volatile bool is_inside;
    struct heap *heap;
    struct probe_totals *totals;
    long unsettled_bytes; // not yet in the heap's `live_bytes`
    struct sites sites;
};

struct heap {
    struct link *link;
    struct probe_shared *shared;
    uint32_t seed;
    _Alignas(64) volatile long live_bytes, peak_bytes;
    volatile uint32_t samples;
    _Alignas(64) struct heap_thread *volatile threads[THREAD_SLOTS];
    struct shadow blocks, pages;
};

struct heap *heap_new(struct link *link)
{
    struct heap *heap = system_map(sizeof *heap, -1);
    if (heap) {
        heap->link = link;
        heap->shared = link->shared;
        heap->seed = system_now_ns();
        reserve_fill(RESERVE_SMALL);
    }
    return heap;
}

__attribute__((noinline)) static struct heap_thread *add_thread(struct heap *heap, size_t slot,
                                                                uintptr_t pointer)
{
    struct probe_shared *shared = heap->shared;
    uint32_t count = shared->thread_count < PROBE_MAX_THREADS
                         ? MACHINE_ADD(&shared->thread_count, 1)
                         : UINT32_MAX;
    struct heap_thread *thread =
        count <= PROBE_MAX_THREADS ? reserve_take(heap->link, sizeof *thread, false) : NULL;
    if (!thread) {
        MACHINE_ADD(&shared->drops, 1);
        return NULL;
    }
    thread->pointer = pointer;
    thread->heap = heap;
    thread->totals = &shared->totals[count - 1];
    thread->sites.random = (heap->seed + count * 0x9e3779b1u) | 1;
    link_own(heap->link, sizeof *thread);
    while (!MACHINE_SWAP(&heap->threads[slot], NULL, thread))
        slot = (slot + 1) % THREAD_SLOTS;
    return thread;
}

static inline struct heap_thread *find_thread(void)
{
    struct link *link = link_get();
    struct heap *heap = link ? link->heap : NULL;
    if (!heap)
        return NULL;
    uintptr_t pointer = machine_thread();
    size_t slot = ((uint32_t)(pointer >> 6) * 0x9e3779b1u >> 16) % THREAD_SLOTS;
    struct heap_thread *thread;
    while ((thread = heap->threads[slot]) && thread->pointer != pointer)
        slot = (slot + 1) % THREAD_SLOTS;
    return thread ?: add_thread(heap, slot, pointer);
}

struct heap_thread *heap_enter(void)
{
    struct heap_thread *thread = find_thread();
    if (!thread || thread->is_inside)
        return NULL;
    thread->is_inside = true;
    return thread;
}

void heap_leave(struct heap_thread *thread)
{
    if (thread)
        thread->is_inside = false;
}

void heap_hint(uintptr_t caller)
{
    struct heap_thread *thread = find_thread();
    if (thread && !thread->hint)
        thread->hint = caller;
}

// Returns whether the heap is now larger than ever.
static inline bool count_change(struct heap_thread *thread, long change_bytes)
{
    struct heap *heap = thread->heap;
    thread->unsettled_bytes += change_bytes;
    if ((unsigned long)(thread->unsettled_bytes + UNSETTLED_BYTES) > 2ul * UNSETTLED_BYTES) {
        MACHINE_ADD(&heap->live_bytes, thread->unsettled_bytes);
        thread->unsettled_bytes = 0;
    }
    long live_bytes = heap->live_bytes + thread->unsettled_bytes;
    // Unsigned for a heap above 2 GiB in 32 bits, where only a small number is really negative.
    if (change_bytes <= 0 || (unsigned long)live_bytes <= (unsigned long)heap->peak_bytes ||
        (live_bytes < 0 && live_bytes > -(long)UNSETTLED_BYTES * PROBE_MAX_THREADS))
        return false;
    heap->shared->peak_bytes = (unsigned long)(heap->peak_bytes = live_bytes);
    heap->shared->own_kib_at_peak = heap->shared->own_kib;
    heap->shared->has_peaked = HEAP_PEAKED_BEFORE;
    return true;
}

static inline bool count_allocation(struct heap_thread *thread, size_t size_bytes)
{
    thread->totals->allocated_bytes += size_bytes;
    thread->totals->allocations++;
    return count_change(thread, size_bytes);
}

static inline void count_free(struct heap_thread *thread, size_t size_bytes)
{
    thread->totals->freed_bytes += size_bytes;
    count_change(thread, -size_bytes);
}

// Where the peak lies among the records tells the host which blocks were live then.
static void report(struct heap *heap, struct message *message)
{
    message->values[1] |= heap->shared->has_peaked;
    heap->shared->has_peaked = 0;
    link_send(heap->link, message);
}

__attribute__((noinline)) static void report_allocation(struct heap *heap, uintptr_t addr,
                                                        unsigned flags, size_t size_bytes,
                                                        size_t weight_bytes, uintptr_t caller)
{
    report(heap, &(struct message){TRACE_ALLOCATE,
                                   5,
                                   {addr, flags, size_bytes, weight_bytes, caller},
                                   .with_stack = heap->shared->stack_bytes});
}

__attribute__((noinline)) static void report_free(struct heap *heap, uintptr_t addr, unsigned flags,
                                                  size_t size_bytes)
{
    report(heap, &(struct message){TRACE_FREE, 3, .values = {addr, flags, size_bytes}});
}

static inline uint8_t *mark_for(struct heap *heap, struct shadow *shadow, uintptr_t index)
{
    uint8_t *mark = shadow_find(shadow, index) ?: shadow_add(shadow, index, heap->link);
    if (!mark)
        MACHINE_ADD(&heap->shared->drops, 1);
    return mark;
}

void heap_add(struct heap_thread *thread, void *block, size_t size_bytes, uintptr_t caller)
{
    struct heap *heap = thread->heap;
    caller = thread->hint ?: caller;
    thread->hint = 0;
    uint8_t *mark = block && !(heap->shared->mode & PROBE_PAUSED)
                        ? mark_for(heap, &heap->blocks, (uintptr_t)block >> GRANULE_BITS)
                        : NULL;
    if (!mark)
        return;
    *mark = size_bytes < MARK_LARGE - 1 ? size_bytes + 1 : MARK_LARGE;
    if (*mark == MARK_LARGE)
        __builtin_memcpy(mark + 1, &size_bytes, sizeof size_bytes);
    bool peaks = count_allocation(thread, size_bytes);
    struct site *site = sites_find(&thread->sites, caller, size_bytes ?: 1, heap->link);
    if (sites_pass(site, size_bytes ?: 1))
        return;
    size_t weight_bytes = sites_weigh(&thread->sites, site, size_bytes ?: 1, heap->samples++,
                                      heap->shared->exact_bytes);
    *mark |= MARK_REPORTED;
    report_allocation(heap, (uintptr_t)block, peaks ? HEAP_PEAKS_NOW : 0, size_bytes, weight_bytes,
                      caller);
}

bool heap_has(const struct heap_thread *thread, const void *block)
{
    const uint8_t *mark = shadow_find(&thread->heap->blocks, (uintptr_t)block >> GRANULE_BITS);
    return mark && *mark;
}

static struct heap_removal remove_block(struct heap_thread *thread, void *block, unsigned flags)
{
    uint8_t *mark = shadow_find(&thread->heap->blocks, (uintptr_t)block >> GRANULE_BITS);
    unsigned old = mark ? *mark : 0;
    if (!old)
        return (struct heap_removal){0};
    size_t size_bytes = (old & ~MARK_REPORTED) - 1;
    if (size_bytes == MARK_LARGE - 1) {
        __builtin_memcpy(&size_bytes, mark + 1, sizeof size_bytes);
        __builtin_memcpy(mark + 1, &(size_t){0}, sizeof size_bytes);
    }
    *mark = 0;
    count_free(thread, size_bytes);
    if (old & MARK_REPORTED)
        report_free(thread->heap, (uintptr_t)block, flags, 0);
    return (struct heap_removal){size_bytes, old};
}

struct heap_removal heap_remove(struct heap_thread *thread, void *block)
{
    return remove_block(thread, block, HEAP_MAY_BE_UNDONE);
}

// `function` is read after entering, which is what finds it.
__attribute__((flatten)) void *heap_allocate(next_function *const *function, uintptr_t a,
                                             uintptr_t b, size_t size_bytes, uintptr_t caller)
{
    struct heap_thread *thread = heap_enter();
    void *block = *function ? (*function)(a, b, 0) : NULL;
    if (thread)
        heap_add(thread, block, size_bytes, caller);
    heap_leave(thread);
    return block;
}

__attribute__((flatten)) void heap_forget(void *block)
{
    struct heap_thread *thread = heap_enter();
    if (thread)
        remove_block(thread, block, 0);
    heap_leave(thread);
}

static void uncount_free(struct heap_thread *thread, size_t size_bytes)
{
    thread->totals->freed_bytes -= size_bytes;
    count_change(thread, size_bytes);
}

void heap_restore(struct heap_thread *thread, void *block, struct heap_removal removal)
{
    uint8_t *mark = shadow_find(&thread->heap->blocks, (uintptr_t)block >> GRANULE_BITS);
    if (!mark)
        return;
    *mark = removal.mark;
    if ((removal.mark & ~MARK_REPORTED) == MARK_LARGE)
        __builtin_memcpy(mark + 1, &removal.size_bytes, sizeof removal.size_bytes);
    if (removal.mark & MARK_REPORTED)
        report_free(thread->heap, (uintptr_t)block, HEAP_UNDOES, 0);
    uncount_free(thread, removal.size_bytes);
}

static size_t in_pages(size_t size_bytes)
{
    return (size_bytes + system_page_bytes - 1) & -system_page_bytes;
}

// Returns the bytes that it had room for.
static size_t mark_pages(struct heap *heap, uintptr_t addr, size_t size_bytes)
{
    size_t count = 0;
    for (uint8_t *mark; count < in_pages(size_bytes) >> PAGE_BITS &&
                        (mark = mark_for(heap, &heap->pages, (addr >> PAGE_BITS) + count));
         count++)
        *mark = 1;
    return count << PAGE_BITS;
}

void heap_map(struct heap_thread *thread, uintptr_t addr, size_t size_bytes, uintptr_t caller)
{
    struct heap *heap = thread->heap;
    if (heap->shared->mode & PROBE_PAUSED)
        return;
    size_bytes = mark_pages(heap, addr, size_bytes);
    bool peaks = count_allocation(thread, size_bytes);
    report_allocation(heap, addr, HEAP_IS_MAPPING | (peaks ? HEAP_PEAKS_NOW : 0), size_bytes,
                      size_bytes, caller);
}

void heap_restore_pages(struct heap_thread *thread, uintptr_t addr, size_t size_bytes)
{
    report_free(thread->heap, addr, HEAP_IS_MAPPING | HEAP_UNDOES, 0);
    uncount_free(thread, mark_pages(thread->heap, addr, size_bytes));
}

size_t heap_unmap(struct heap_thread *thread, uintptr_t addr, size_t size_bytes, unsigned flags)
{
    struct heap *heap = thread->heap;
    size_bytes = in_pages(size_bytes);
    size_t known_bytes = 0;
    // The kernel refuses these.
    if (addr & (system_page_bytes - 1) || addr + size_bytes < addr || (uint64_t)size_bytes >> 48)
        return 0;
    for (uintptr_t page = addr >> PAGE_BITS; page < (addr + size_bytes) >> PAGE_BITS; page++) {
        uint8_t *mark = shadow_find(&heap->pages, page);
        if (!mark) {
            page |=
                (1 << (shadow_leaf(&heap->pages, page) ? SHADOW_PAGE_BITS : SHADOW_LEAF_BITS)) - 1;
        } else if (*mark) {
            *mark = 0;
            known_bytes += 1 << PAGE_BITS;
        }
    }
    count_free(thread, known_bytes);
    if (known_bytes)
        report_free(heap, addr, HEAP_IS_MAPPING | flags, size_bytes);
    return known_bytes;
}
