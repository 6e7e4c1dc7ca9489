// Counts every block and mapping exactly, and reports a sample of them.
#pragma once

#include "agent/probe/link.h"
#include "agent/probe/next.h"

struct heap;
struct heap_thread;

// NULL if there is no memory.
struct heap *heap_new(struct link *link);

// The calling thread, or NULL if nothing is tracked or it is already inside. Allocators call each
// other, and a signal handler may map memory.
struct heap_thread *heap_enter(void);
void heap_leave(struct heap_thread *thread);

// Says who called an operator new, for the malloc that follows.
void heap_hint(uintptr_t caller);

// `block` may be NULL.
void heap_add(struct heap_thread *thread, void *block, size_t size_bytes, uintptr_t caller);
bool heap_has(const struct heap_thread *thread, const void *block);

// What was counted as freed before a call that may fail. All zeros is nothing.
struct heap_removal {
    size_t size_bytes;
    uint8_t mark;
};

// Before realloc, since another thread may then get the block.
struct heap_removal heap_remove(struct heap_thread *thread, void *block);

// The whole of the two commonest cases: calling an allocator with two arguments, and before free.
void *heap_allocate(next_function *const *function, uintptr_t a, uintptr_t b, size_t size_bytes,
                    uintptr_t caller);
void heap_forget(void *block);

// Takes back a heap_remove, when realloc has failed.
void heap_restore(struct heap_thread *thread, void *block, struct heap_removal removal);

// The same for whole pages of anonymous memory. heap_unmap returns how many bytes it counted, which
// heap_restore_pages can take back if `flags` is HEAP_MAY_BE_UNDONE.
void heap_map(struct heap_thread *thread, uintptr_t addr, size_t size_bytes, uintptr_t caller);
size_t heap_unmap(struct heap_thread *thread, uintptr_t addr, size_t size_bytes, unsigned flags);
void heap_restore_pages(struct heap_thread *thread, uintptr_t addr, size_t size_bytes);
