#include "agent/sources/perf/rings.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/sources/perf/open.h"
#include "agent/sources/perf/ring.h"
#include "proto/time_order.h"

enum {
    MIN_STACK_RING_BYTES = 32 << 10,
    WHOLE_STACK_RING_BYTES = PERF_MIN_SAMPLES_IN_RING << 16,
    MAX_HALVINGS = 3, // of the other rings, before these give up whole stacks
    MAX_RECORD_BYTES = UINT16_MAX,
};

struct queue {
    struct perf_ring ring;
    int cpu;
    unsigned source;
    bool has_next;
    struct perf_event_header next;
    uint32_t old_tail;   // before the last drain, during which the ring can have filled too
    uint32_t used_bytes; // at most, when it was last written to
};

struct perf_rings {
    struct buffer cpus;
    unsigned source_count;
    struct queue *queues; // by CPU number, then by source
    struct queue **mapped;
    struct buffer pending; // those with a record, in order of time
    size_t mapped_count;
    uint8_t scratch[MAX_RECORD_BYTES];
};

static struct queue *queue_of(const struct perf_rings *rings, unsigned source, int cpu)
{
    return &rings->queues[rings->source_count * cpu + source];
}

size_t perf_rings_bytes(const struct perf_rings *rings, unsigned source)
{
    return rings->mapped[source]->ring.size_bytes;
}

const struct buffer *perf_rings_cpus(const struct perf_rings *rings)
{
    return &rings->cpus;
}

// Wakes the agent.
static size_t mark_bytes(size_t size_bytes)
{
    return MIN(size_bytes, PERF_RING_BYTES) / 4;
}

// Sets `*opened` to tell a refused event from a refused mapping.
static bool map_ring(struct perf_rings *rings, unsigned source, int cpu, size_t size_bytes,
                     bool *opened)
{
    size_bytes = MAX(size_bytes, (size_t)getpagesize());
    struct perf_event_attr attr = perf_software_attr(PERF_COUNT_SW_DUMMY);
    attr.watermark = 1;
    attr.wakeup_watermark = mark_bytes(size_bytes);
    struct queue *queue = queue_of(rings, source, cpu);
    queue->cpu = cpu;
    queue->source = source;
    int fd = perf_open(&attr, 0, cpu);
    *opened = fd >= 0;
    if (fd < 0 || !perf_ring_map(&queue->ring, fd, size_bytes))
        return false;
    rings->mapped[rings->mapped_count++] = queue;
    return true;
}

static void unmap_rings(struct perf_rings *rings)
{
    while (rings->mapped_count)
        perf_ring_unmap(&rings->mapped[--rings->mapped_count]->ring);
}

static bool map_rings(struct perf_rings *rings, const struct perf_ring_plan *plan,
                      size_t stack_bytes, unsigned halvings, bool *opened)
{
    unmap_rings(rings);
    for (size_t i = 0; i < BUFFER_COUNT(&rings->cpus, int); i++)
        for (unsigned source = 0; source < rings->source_count; source++)
            if (!map_ring(rings, source, BUFFER_ITEMS(&rings->cpus, int)[i],
                          plan->bytes[source]
                              ? MIN(plan->bytes[source], stack_bytes / 2) >> halvings
                              : stack_bytes,
                          opened))
                return false;
    return true;
}

struct perf_rings *perf_rings_new(const struct perf_ring_plan *plan, struct problem *problem)
{
    struct perf_rings *rings = must_alloc(sizeof *rings);
    // Offline CPUs too: a task's event on one starts working when it comes online.
    rings->cpus = system_list_cpus(SYSTEM_PRESENT_CPUS);
    size_t cpu_count = BUFFER_COUNT(&rings->cpus, int),
           count = (BUFFER_ITEMS(&rings->cpus, int)[cpu_count - 1] + 1) * plan->source_count;
    rings->source_count = plan->source_count;
    rings->queues = must_alloc(count * sizeof *rings->queues);
    rings->mapped = must_alloc(count * sizeof *rings->mapped);

    size_t stack_bytes = plan->stack_bytes;
    size_t stack_rings = 0;
    for (unsigned source = 0; source < plan->source_count; source++)
        stack_rings += !plan->bytes[source];
    uint64_t affordable_bytes =
        system_memory_bytes() / 32 /
        MAX(cpu_count * MAX(plan->agents_sharing, 1) * ((stack_rings + 1) / 2), 1);
    while (stack_bytes > MIN_STACK_RING_BYTES && stack_bytes > affordable_bytes)
        stack_bytes /= 2;
    bool opened = true;
    for (; opened && stack_bytes >= MIN_STACK_RING_BYTES; stack_bytes /= 2)
        for (unsigned halvings = 0;
             opened && halvings <= (stack_bytes > WHOLE_STACK_RING_BYTES ? 0 : MAX_HALVINGS);
             halvings++)
            if (map_rings(rings, plan, stack_bytes, halvings, &opened))
                return rings;
    if (opened)
        problem_set(problem, "there is no locked memory left for the kernel's buffers. Raise "
                             "ulimit -l or kernel.perf_event_mlock_kb, or use -sudo.");
    else
        perf_explain(errno, 2, problem);
    perf_rings_free(rings);
    return NULL;
}

void perf_rings_free(struct perf_rings *rings)
{
    if (!rings)
        return;
    unmap_rings(rings);
    free(rings->queues);
    free(rings->mapped);
    buffer_release(&rings->pending);
    buffer_release(&rings->cpus);
    free(rings);
}

bool perf_rings_connect(const struct perf_rings *rings, unsigned source, int cpu, int fd)
{
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, queue_of(rings, source, cpu)->ring.fd) == 0;
}

void perf_rings_watch(const struct perf_rings *rings, struct poll_set *set)
{
    for (size_t i = 0; i < rings->mapped_count; i++)
        poll_set_add(set, rings->mapped[i]->ring.fd, POLLIN);
}

static void refresh(struct queue *queue)
{
    struct perf_ring *ring = &queue->ring;
    uint32_t old_head = ring->head;
    perf_ring_refresh(ring);
    if ((uint32_t)ring->head != old_head)
        queue->used_bytes = (uint32_t)ring->head - queue->old_tail;
    queue->old_tail = ring->tail;
}

bool perf_rings_is_losing(const struct perf_rings *rings, unsigned source, int cpu,
                          size_t record_bytes)
{
    const struct queue *queue = queue_of(rings, source, cpu);
    return queue->has_next ? queue->next.type == PERF_RECORD_LOST
                           : queue->used_bytes + record_bytes > queue->ring.size_bytes;
}

static void look_ahead(struct perf_rings *rings, struct queue *queue,
                       const struct perf_ring_reader *reader)
{
    uint64_t time_ns;
    queue->has_next = perf_ring_peek(&queue->ring, &queue->next, &time_ns);
    if (queue->ring.damaged_bytes)
        reader->take_damage(reader->context, queue->source, queue->cpu, queue->ring.damaged_bytes);
    queue->ring.damaged_bytes = 0;
    if (queue->has_next)
        time_order_add(&rings->pending, (struct timed){time_ns, (uintptr_t)queue, queue});
}

// A record that causes another, such as a mapping and a sample in it, is complete before the other
// gets its time. So if the clock is read before the rings' heads, every record up to that time
// has its causes in view, and merging by time gives an order that the host need not sort.
bool perf_rings_drain(struct perf_rings *rings, uint64_t until_ns,
                      const struct perf_ring_reader *reader)
{
    rings->pending.size = 0;
    bool is_late = false;
    for (size_t i = 0; i < rings->mapped_count; i++) {
        struct queue *queue = rings->mapped[i];
        refresh(queue);
        is_late |= (size_t)(queue->ring.head - queue->ring.tail) >
                   mark_bytes(queue->ring.size_bytes) / 2 * 3;
        look_ahead(rings, queue, reader);
    }
    for (struct timed first; time_order_take(&rings->pending, until_ns, &first);) {
        struct queue *queue = first.item;
        size_t size = queue->next.size;
        reader->take(reader->context, queue->source, queue->cpu, first.time_ns,
                     cursor_over(perf_ring_record(&queue->ring, size, rings->scratch), size,
                                 __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__));
        perf_ring_consume(&queue->ring, size);
        look_ahead(rings, queue, reader);
    }
    return is_late;
}
