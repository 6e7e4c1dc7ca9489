#include "agent/sources/heap/calls.h"

#include <sys/param.h>

#include "proto/clock.h"

#define LONGEST_CALL_NS (100 * NS_PER_MS)

enum {
    INTERVAL_SHIFT = 9, // from a site's total
    MAX_INTERVAL_BYTES = 256 << 10,
    // Of the calls that an allocator makes to itself: the stack above them, and their number.
    MAX_INNER_BYTES = 2048,
    MAX_INNER_CALLS = 8,
};

static uint64_t size_of(const struct uprobe_hit *hit)
{
    static const uint8_t arguments[] = {
        [HEAP_AT_REALLOC] = 1, [HEAP_AT_MEMALIGN] = 1, [HEAP_AT_POSIX_MEMALIGN] = 2};
    return hit->kind == HEAP_AT_CALLOC ? hit->values[0] * hit->values[1]
                                       : hit->values[arguments[hit->kind]];
}

static struct heap_site *site_of(struct heap_calls *calls, const struct heap_call *call)
{
    uint64_t mixed = (call->entry.caller * 64 + __builtin_clzll(call->allocation.size_bytes | 1)) ^
                     call->entry.sp << 24;
    uint32_t key = mixed * 0x9e3779b97f4a7c15 >> 32;
    struct heap_site *site = &calls->sites[key % HEAP_SITES];
    if (site->key != key)
        *site = (struct heap_site){.key = key};
    return site;
}

// A sampled block stands for all that its site has allocated since the last one. So the stacks that
// are lost in a burst cost detail, but no bytes.
static void weigh(struct heap_calls *calls, struct heap_call *call)
{
    struct heap_site *site = site_of(calls, call);
    uint64_t size_bytes = call->allocation.size_bytes ?: 1;
    if (site->unsampled_bytes < site->due_bytes && size_bytes < calls->exact_bytes)
        return;
    call->allocation.weight_bytes = MAX(site->unsampled_bytes, size_bytes);
    site->unsampled_bytes = 0;
    calls->random = calls->random * 69069 + 1;
    site->due_bytes =
        2 * MIN(site->total_bytes >> INTERVAL_SHIFT, MAX_INTERVAL_BYTES) * calls->random >> 32;
}

// The block that realloc was given, unless another thread has got its address in the meantime.
static void remove_moved(struct heap_calls *calls, const struct heap_call *call,
                         struct blocks *blocks, struct trace_record moment)
{
    if (call->entry.kind == HEAP_AT_REALLOC && blocks_is_moving(blocks, call->entry.values[0]))
        blocks_remove(blocks, call->entry.values[0], moment, calls->recorder);
}

// Its return was not seen, so what seemed to be calls within it were the application's own.
static void abandon(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                    struct trace_record moment)
{
    if (!call->is_open)
        return;
    call->is_open = false;
    blocks->missed += call->has_record + call->inner_calls;
    remove_moved(calls, call, blocks, moment);
}

// One entry point may call another, or jump to it. The calls are counted in the ring without
// stacks.
static bool is_inner(const struct heap_call *call, const struct uprobe_hit *hit, bool has_stack)
{
    return hit->sp == call->entry.sp ? hit->caller == call->entry.caller
                                     : call->entry.sp - hit->sp < MAX_INNER_BYTES &&
                                           (has_stack || call->inner_calls < MAX_INNER_CALLS);
}

static struct trace_record moment_of(const struct ring_record *record)
{
    return (struct trace_record){.tid = record->id.tid, .time_ns = record->time_ns};
}

static void take_entry(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                       const struct uprobe_hit *hit, const struct ring_record *record,
                       bool has_stack)
{
    bool is_same = call->is_open && hit->sp == call->entry.sp && hit->offset == call->entry.offset;
    bool reallocates = !has_stack && hit->kind == HEAP_AT_REALLOC;
    if (call->is_open && !is_same && is_inner(call, hit, has_stack)) {
        call->inner_calls += !has_stack && hit->sp != call->entry.sp;
        if (reallocates && !blocks_is_moving(blocks, hit->values[0]))
            blocks_remove(blocks, hit->values[0], moment_of(record), calls->recorder);
        return;
    }
    if (!is_same || (has_stack ? call->has_stack : call->has_record)) {
        abandon(calls, call, blocks, moment_of(record));
        call->entry = *hit;
        call->inner_block = call->stored_block = call->inner_calls = 0;
        call->has_record = call->has_stack = false;
        call->is_open = true;
        call->allocation = (struct allocation){0, size_of(hit), hit->caller, 0};
        struct heap_site *site = site_of(calls, call);
        site->total_bytes += call->allocation.size_bytes ?: 1;
        site->unsampled_bytes += call->allocation.size_bytes ?: 1;
    }
    if (reallocates)
        blocks_set_moving(blocks, hit->values[0], true);
    call->entry_ns = record->time_ns;
    call->has_record |= !has_stack;
    call->has_stack |= has_stack;
    if (has_stack)
        weigh(calls, call);
    if (has_stack && call->allocation.weight_bytes) {
        call->sample = record->sample;
        call->stack.size = 0;
        buffer_append(&call->stack, record->fields.stack.next, record->fields.stack.left);
    }
}

// The quickest calls take next to no time themselves, so they show what a probe costs.
static void note_cost(struct heap_calls *calls, uint64_t taken_ns)
{
    calls->hit_ns = !calls->hit_ns             ? taken_ns
                    : taken_ns < calls->hit_ns ? (3 * calls->hit_ns + taken_ns) / 4
                                               : calls->hit_ns + calls->hit_ns / 64 + 1;
}

static bool take_return(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                        const struct uprobe_hit *hit, const struct ring_record *record)
{
    if (call->is_open && hit->sp < call->entry.sp)
        call->inner_block = hit->values[0];
    if (!call->is_open || hit->sp != call->entry.sp)
        return true;
    call->is_open = false;
    note_cost(calls, record->time_ns - call->entry_ns);
    bool gives_status = call->entry.kind == HEAP_AT_POSIX_MEMALIGN;
    bool has_worked = gives_status ? !(uint32_t)hit->values[0] : hit->values[0] != 0;
    call->allocation.addr = gives_status ? call->stored_block ?: call->inner_block : hit->values[0];
    blocks->missed += has_worked && !call->allocation.addr;
    // A realloc that fails leaves the block alone, but one to no bytes frees it.
    if (has_worked || !call->allocation.size_bytes)
        remove_moved(calls, call, blocks, moment_of(record));
    else if (call->entry.kind == HEAP_AT_REALLOC)
        blocks_set_moving(blocks, call->entry.values[0], false);
    if (!has_worked || !call->allocation.addr) {
        // A size that nothing could hold must not fall to the site's next block.
        *site_of(calls, call) = (struct heap_site){0};
        return true;
    }
    struct trace_record moment = {TRACE_STACK, record->id.tid, record->time_ns, 1,
                                  .values = {STACK_OF_ALLOCATOR}};
    blocks_remove(blocks, call->allocation.addr, moment, calls->recorder);
    if (call->allocation.weight_bytes) {
        call->sample.tid = record->id.tid;
        call->sample.time_ns = record->time_ns;
        call->sample.kernel_count = 0;
        recorder_stack(calls->recorder, &moment, record->id.pid, &call->sample,
                       cursor_over(call->stack.bytes, call->stack.size, false), 0);
    } else if (!call->has_stack &&
               call->allocation.size_bytes >= MIN(calls->exact_bytes, MAX_INTERVAL_BYTES)) {
        weigh(calls, call);
    }
    return blocks_add(blocks, &call->allocation, moment, calls->recorder);
}

bool heap_call_take(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                    const struct uprobe_hit *hit, const struct ring_record *record, bool has_stack)
{
    if (hit->kind < HEAP_AT_FREE) {
        take_entry(calls, call, blocks, hit, record, has_stack);
        return true;
    }
    if (hit->sp > call->entry.sp)
        abandon(calls, call, blocks, moment_of(record));
    if (hit->kind == HEAP_AT_FREE)
        blocks_remove(blocks, hit->values[0], moment_of(record), calls->recorder);
    if (hit->kind == HEAP_AT_STORE && hit->values[0] == call->entry.values[0])
        call->stored_block = hit->values[1];
    return hit->kind < HEAP_AT_RETURN || take_return(calls, call, blocks, hit, record);
}

void heap_call_end(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                   struct trace_record moment)
{
    if (moment.time_ns > call->entry_ns + LONGEST_CALL_NS)
        abandon(calls, call, blocks, moment);
}
