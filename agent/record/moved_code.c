#include "agent/record/moved_code.h"

#include <elf.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/elf_layout.h"
#include "agent/os/process_memory.h"
#include "agent/os/system.h"

enum {
    COMPARED_PLACES = 4,
    COMPARED_BYTES = 256,
    MAX_DISTANCE_BYTES = 256 << 20, // between a file's code and its data
    NO_BIAS = 1,                    // a real one is a multiple of the page size
};

struct search {
    struct files *files;
    const struct mapped_file *moved;
    struct mapping *mapping;
    bool is_found;
    // A file's mappings follow each other, and most give the same bias.
    int fd;
    uint64_t inode, tried_bias;
    struct elf_layout layout;
};

// Zeros pass too, since the copy may be under way.
static bool has_same_code(int fd, uint32_t pid, const struct mapping *mapping)
{
    static const uint8_t zeros[COMPARED_BYTES];
    size_t size = MIN(COMPARED_BYTES, mapping->size_bytes);
    for (unsigned i = 0; i < COMPARED_PLACES; i++) {
        uint8_t stored[COMPARED_BYTES], running[COMPARED_BYTES];
        uint64_t at = (mapping->size_bytes - size) / (COMPARED_PLACES - 1) * i;
        if (pread(fd, stored, size, mapping->file_offset + at) != (ssize_t)size ||
            process_memory_read(procfs_living_thread(pid), mapping->runtime_addr + at, running,
                                size) != size ||
            (memcmp(stored, running, size) != 0 && memcmp(zeros, running, size) != 0))
            return false;
    }
    return true;
}

static bool try_bias(struct search *search, uint64_t bias)
{
    if (bias == search->tried_bias)
        return false;
    search->tried_bias = bias;
    const struct elf_layout *layout = &search->layout;
    const struct mapped_file *moved = search->moved;
    for (const struct elf_segment *at = layout->segments; at < layout->segments + layout->count;
         at++) {
        uint64_t addr = MAX(bias + at->addr, moved->runtime_addr);
        uint64_t end_addr =
            MIN(bias + at->addr + at->size_bytes, moved->runtime_addr + moved->size_bytes);
        *search->mapping =
            (struct mapping){addr, end_addr - addr, at->offset + addr - bias - at->addr, 0};
        if (at->is_code && addr < end_addr &&
            has_same_code(search->fd, moved->pid, search->mapping))
            return true;
    }
    return false;
}

static void try_neighbour(void *context, const struct mapped_file *mapped, uint64_t file_offset)
{
    struct search *search = context;
    uint64_t addr = search->moved->runtime_addr;
    if (search->is_found || mapped->path[0] != '/' ||
        MAX(addr, mapped->runtime_addr) - MIN(addr, mapped->runtime_addr) > MAX_DISTANCE_BYTES)
        return;
    const struct elf_layout *layout = &search->layout;
    if (mapped->inode != search->inode || search->fd < 0) {
        fd_close(&search->fd);
        search->fd = files_open_mapped(mapped);
        search->inode = mapped->inode;
        search->tried_bias = NO_BIAS;
        elf_layout_read(search->fd, 0, &search->layout);
    }
    // Two segments can share a page of the file, so either may be what is mapped.
    for (const struct elf_segment *at = layout->segments; at < layout->segments + layout->count;
         at++)
        if (!search->is_found && at->type == PT_LOAD &&
            at->offset < file_offset + mapped->size_bytes &&
            file_offset < at->offset + at->size_bytes)
            search->is_found =
                try_bias(search, mapped->runtime_addr - file_offset + at->offset - at->addr);
    if (search->is_found)
        search->mapping->file = files_intern(search->files, mapped, &(uint64_t){0});
}

bool moved_code_find(struct files *files, const struct mapped_file *moved, struct mapping *mapping)
{
    struct search search = {.files = files, .moved = moved, .mapping = mapping, .fd = -1};
    procfs_each_mapping(moved->pid, true, try_neighbour, &search);
    fd_close(&search.fd);
    return search.is_found;
}
