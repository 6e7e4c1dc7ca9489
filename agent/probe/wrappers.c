// The allocation functions of C and C++, as the application sees them.
#include <linux/mman.h>

#include "agent/probe/heap.h"
#include "agent/probe/next.h"

WRAPPER(void *, aligned_alloc, "aligned_alloc", size_t alignment, size_t size)
{
    return heap_allocate(&next.aligned_alloc, alignment, size, size, CALLER);
}

WRAPPER(void *, valloc, "valloc", size_t size)
{
    return heap_allocate(&next.valloc, size, 0, size, CALLER);
}

WRAPPER(void *, pvalloc, "pvalloc", size_t size)
{
    return heap_allocate(&next.pvalloc, size, 0, size, CALLER);
}

WRAPPER(int, posix_memalign, "posix_memalign", void **block, size_t alignment, size_t size)
{
    struct heap_thread *thread = heap_enter();
    int failure = (intptr_t)next.posix_memalign((uintptr_t)block, alignment, size);
    if (thread)
        heap_add(thread, failure ? NULL : *block, size, CALLER);
    heap_leave(thread);
    return failure;
}

static void *reallocate(next_function *const *function, void *old, size_t size, uintptr_t caller)
{
    struct heap_thread *thread = heap_enter();
    struct heap_removal removal = thread ? heap_remove(thread, old) : (struct heap_removal){0};
    void *block = (*function)((uintptr_t)old, size, 0);
    if (removal.mark && !block && size)
        heap_restore(thread, old, removal);
    else if (thread)
        heap_add(thread, block, size, caller);
    heap_leave(thread);
    return block;
}

// glibc has a second name for these.
#define WRAP_BASICS(member, prefix)                                                                \
    WRAPPER(void *, member##malloc, prefix "malloc", size_t size)                                  \
    {                                                                                              \
        return heap_allocate(&next.member##malloc, size, 0, size, CALLER);                         \
    }                                                                                              \
    WRAPPER(void *, member##calloc, prefix "calloc", size_t count, size_t size)                    \
    {                                                                                              \
        return heap_allocate(&next.member##calloc, count, size, count * size, CALLER);             \
    }                                                                                              \
    WRAPPER(void *, member##memalign, prefix "memalign", size_t alignment, size_t size)            \
    {                                                                                              \
        return heap_allocate(&next.member##memalign, alignment, size, size, CALLER);               \
    }                                                                                              \
    WRAPPER(void *, member##realloc, prefix "realloc", void *old, size_t size)                     \
    {                                                                                              \
        return reallocate(&next.member##realloc, old, size, CALLER);                               \
    }                                                                                              \
    WRAPPER(void, member##free, prefix "free", void *block)                                        \
    {                                                                                              \
        heap_forget(block);                                                                        \
        next.member##free((uintptr_t)block, 0, 0);                                                 \
    }

WRAP_BASICS(, "")
WRAP_BASICS(libc_, "__libc_")

// An exception may pass through here, so the thread is not inside during the call.
static void *operate_new(next_function *const *function, size_t size, uintptr_t b, uintptr_t c,
                         uintptr_t caller)
{
    heap_hint(caller);
    // Only a weak reference can have bound to an operator that nothing else defines.
    if (!*function)
        return wrap_malloc(size);
    if (!next.new_skips_malloc)
        return (*function)(size, b, c);
    void *block = (*function)(size, b, c);
    struct heap_thread *thread = heap_enter();
    if (thread)
        heap_add(thread, heap_has(thread, block) ? NULL : block, size, caller);
    heap_leave(thread);
    return block;
}

static void operate_delete(next_function *const *function, void *block, uintptr_t b, uintptr_t c)
{
    next_find();
    if (next.new_skips_malloc)
        heap_forget(block);
    if (*function)
        (*function)((uintptr_t)block, b, c);
    else
        wrap_free(block);
}

#define WRAP_NEW(name, symbol)                                                                     \
    WRAPPER(void *, name, symbol, size_t size, uintptr_t b, uintptr_t c)                           \
    {                                                                                              \
        return operate_new(&next.name, size, b, c, CALLER);                                        \
    }

#define WRAP_DELETE(name, symbol)                                                                  \
    WRAPPER(void, name, symbol, void *block, uintptr_t b, uintptr_t c)                             \
    {                                                                                              \
        operate_delete(&next.name, block, b, c);                                                   \
    }

EACH_NEW(WRAP_NEW)
EACH_DELETE(WRAP_DELETE)

// What the allocator maps is counted as the blocks that it makes of it.
static struct heap_thread *enter_unless_allocator(uintptr_t caller)
{
    next_find();
    return caller - next.allocator_addr < next.allocator_bytes ? NULL : heap_enter();
}

// Address space that is only reserved does not count.
#define WRAP_MMAP(name, symbol)                                                                    \
    WRAPPER(void *, name, symbol, uintptr_t addr, size_t size, long protection, long flags,        \
            long fd, long x, long y, long z)                                                       \
    {                                                                                              \
        struct heap_thread *thread = enter_unless_allocator(CALLER);                               \
        void *got = (next.name ?: next.mmap)(addr, size, protection, flags, fd, x, y, z);          \
        if (thread && got != (void *)-1 && flags & MAP_FIXED)                                      \
            heap_unmap(thread, addr, size, 0);                                                     \
        if (thread && got != (void *)-1 && flags & MAP_ANONYMOUS && (int)protection)               \
            heap_map(thread, (uintptr_t)got, size, CALLER);                                        \
        heap_leave(thread);                                                                        \
        return got;                                                                                \
    }

// NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): every C library has mmap
WRAP_MMAP(mmap, "mmap")
WRAP_MMAP(mmap_wide, "mmap64")

WRAPPER(int, munmap, "munmap", uintptr_t addr, size_t size)
{
    struct heap_thread *thread = enter_unless_allocator(CALLER);
    if (thread)
        heap_unmap(thread, addr, size, 0);
    heap_leave(thread);
    return (intptr_t)next.munmap(addr, size, 0);
}

WRAPPER(void *, mremap, "mremap", uintptr_t addr, size_t size, size_t new_size, long flags, long to)
{
    struct heap_thread *thread = enter_unless_allocator(CALLER);
    size_t known_bytes = thread ? heap_unmap(thread, addr, size, HEAP_MAY_BE_UNDONE) : 0;
    void *got = next.mremap(addr, size, new_size, flags, to, 0, 0, 0);
    bool moved = got != (void *)-1;
    if (thread && moved && flags & MREMAP_FIXED)
        heap_unmap(thread, to, new_size, 0);
    if (known_bytes && moved)
        heap_map(thread, (uintptr_t)got, new_size, CALLER);
    else if (known_bytes)
        heap_restore_pages(thread, addr, known_bytes);
    heap_leave(thread);
    return got;
}
