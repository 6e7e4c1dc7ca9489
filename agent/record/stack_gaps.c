#include "agent/record/stack_gaps.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "agent/os/page.h"
#include "agent/os/process_memory.h"
#include "agent/os/procfs.h"
#include "agent/os/system.h"

enum {
    MAIN_STACK_BYTES = 8 << 20, // what lies further below its start may be another mapping
    MAX_OMITTED_BYTES = 256,    // on ARM a copy ends some words before the page that stopped it
    HIDDEN_ADDR = 1,
    // A new thread's first copies often end early. Reading it then would wait for its siblings'
    // stacks to be mapped.
    DOUBTED_SIGHTINGS = 2,
    MAX_TOUCHES = 32, // in a thread's life, since coroutines change its stack all the time
};

// `rest` begins MAX_OMITTED_BYTES below the gap. Of those, only `before_bytes` are read.
static void read_rest(struct thread *thread, uintptr_t gap_addr, size_t before_bytes)
{
    struct stack_gap *gap = &thread->gap;
    struct procfs_stat stat;
    if (!gap->stack_addr && procfs_read_stat(thread->id.pid, thread->id.tid, &stat))
        gap->stack_addr = stat.stack_addr;
    uintptr_t left_bytes = gap->stack_addr - gap_addr;
    gap->addr = gap_addr;
    gap->rest.size = 0;
    if (gap_addr > gap->stack_addr || left_bytes > MAIN_STACK_BYTES)
        return;
    size_t size = MIN(SNAPSHOT_MAX_STACK_BYTES, left_bytes);
    size_t skip = MAX_OMITTED_BYTES - before_bytes;
    char *room = memset(buffer_reserve(&gap->rest, MAX_OMITTED_BYTES + size), 0, skip);
    gap->rest.size = skip + process_memory_read(thread->id.tid, gap_addr - before_bytes,
                                                room + skip, before_bytes + size);
    gap->read_ns = system_now_ns();
}

// Where such a stack ends is not known. Unlike /proc, this call stops at a guard page or a device.
static void touch_rest(struct thread *thread, uintptr_t gap_addr, void *room, size_t size)
{
    struct stack_gap *gap = &thread->gap;
    if (gap->sightings < DOUBTED_SIGHTINGS) {
        gap->sightings++;
        return;
    }
    if (gap_addr == gap->addr || gap->touches == MAX_TOUCHES)
        return;
    gap->addr = gap_addr;
    gap->touches++;
    process_vm_readv(thread->id.tid, &(struct iovec){room, size}, 1,
                     &(struct iovec){(void *)gap_addr, size}, 1, 0);
}

void stack_gaps_fill(struct thread *thread, const struct sample *sample, struct cursor *stack,
                     size_t missing_bytes, struct batch *batch)
{
    static uint8_t whole[SNAPSHOT_MAX_STACK_BYTES];
    struct stack_gap *gap = &thread->gap;
    uintptr_t sp = sample->user.sp, end_addr = sp + stack->left;
    uintptr_t gap_addr = stack->left ? roundup(end_addr, PAGE_BYTES) : sp & -PAGE_BYTES;
    if (!missing_bytes && end_addr > gap->addr)
        gap->addr = 0;
    if (thread->id.pid != thread->id.tid && missing_bytes)
        touch_rest(thread, gap_addr, whole, MIN(missing_bytes, sizeof whole));
    if (thread->id.pid != thread->id.tid || !missing_bytes)
        return;
    // Copies are also empty during an exec, when the stack's start is not set yet.
    if (gap_addr != gap->addr || !gap->stack_addr)
        read_rest(thread, gap_addr, stack->left ? MAX_OMITTED_BYTES : 0);
    gap->stack_addr = gap->stack_addr ?: HIDDEN_ADDR * !!stack->left;
    size_t offset = gap_addr - sp, copied_bytes = stack->left;
    size_t size = MIN(offset + gap->rest.size - MAX_OMITTED_BYTES, copied_bytes + missing_bytes);
    if (gap->rest.size <= MAX_OMITTED_BYTES || sample->time_ns < gap->read_ns || !copied_bytes ||
        size <= offset || offset - copied_bytes > MAX_OMITTED_BYTES)
        return;
    memcpy(mempcpy(whole, stack->next, copied_bytes),
           gap->rest.bytes + MAX_OMITTED_BYTES - (offset - copied_bytes), size - copied_bytes);
    *stack = cursor_over(whole, size, false);
    batch_add_trace(batch, &(struct trace_record){TRACE_STACK_GAP, thread->id.tid, sample->time_ns,
                                                  2, .values = {offset, copied_bytes}});
}
