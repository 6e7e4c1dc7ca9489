#include "host/import/perf_order.h"

#include <string.h>

#include "proto/time_order.h"

enum {
    MAX_WAITING_BYTES = 128 << 20
};

struct copy {
    struct perf_record record;
    uint8_t body[];
};

struct perf_order {
    perf_order_listener *listener;
    void *context;
    struct buffer waiting;
    size_t added_count, waiting_bytes;
    uint64_t latest_ns, settled_ns, forced_ns, late_count;
};

struct perf_order *perf_order_new(perf_order_listener *listener, void *context)
{
    return g_memdup2(&(struct perf_order){listener, .context = context}, sizeof(struct perf_order));
}

void perf_order_free(struct perf_order *order)
{
    if (!order)
        return;
    for (struct timed first; time_order_take(&order->waiting, UINT64_MAX, &first);)
        g_free(first.item);
    buffer_release(&order->waiting);
    g_free(order);
}

// Returns the time of the record that it passed on, or 0.
static uint64_t release_one(struct perf_order *order, uint64_t until_ns)
{
    struct timed first;
    if (!time_order_take(&order->waiting, until_ns, &first))
        return 0;
    g_autofree struct copy *copy = first.item;
    order->waiting_bytes -= sizeof *copy + copy->record.body.left;
    order->listener(order->context, &copy->record, first.time_ns);
    return first.time_ns;
}

void perf_order_add(struct perf_order *order, const struct perf_record *record, uint64_t time_ns)
{
    // The next round may hold records older than this one's, but not than the last one's.
    if (record->type == RECORD_FINISHED_ROUND) {
        while (release_one(order, order->settled_ns))
            continue;
        order->settled_ns = order->latest_ns;
        return;
    }
    if (!time_ns || time_ns == UINT64_MAX) {
        order->listener(order->context, record, 0);
        return;
    }
    struct copy *copy = g_malloc(sizeof *copy + record->body.left);
    copy->record = *record;
    copy->record.body.next = memcpy(copy->body, record->body.next, record->body.left);
    time_order_add(&order->waiting, (struct timed){time_ns, order->added_count++, copy});
    order->waiting_bytes += sizeof *copy + record->body.left;
    order->latest_ns = MAX(order->latest_ns, time_ns);
    order->late_count += time_ns < order->forced_ns;
    while (order->waiting_bytes + order->waiting.size > MAX_WAITING_BYTES) {
        uint64_t released_ns = release_one(order, UINT64_MAX);
        order->forced_ns = MAX(order->forced_ns, released_ns);
    }
}

uint64_t perf_order_finish(struct perf_order *order)
{
    while (release_one(order, UINT64_MAX))
        continue;
    return order->late_count;
}
