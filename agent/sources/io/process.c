#include "agent/sources/io/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DELETED " (deleted)"
#define ANONYMOUS "[anonymous memory]"

enum {
    MAX_DESCRIPTORS = 1 << 20,
    MAX_MAPPINGS = 4096, // the oldest are forgotten
};

struct io_mapping {
    uint64_t addr, size_bytes;
    struct io_file *file; // or NULL
};

#define SLOTS(process) BUFFER_COUNT(&(process)->slots, struct io_slot)
#define MAPPINGS(process) BUFFER_COUNT(&(process)->mappings, struct io_mapping)

static int fd_of(size_t index)
{
    return index ? (int)index - 1 : AT_FDCWD;
}

static struct io_slot *find_slot(struct io_process *process, int fd)
{
    if (fd != AT_FDCWD && (fd < 0 || fd >= MAX_DESCRIPTORS))
        return NULL;
    size_t index = fd == AT_FDCWD ? 0 : fd + 1;
    while (SLOTS(process) <= index)
        buffer_append(&process->slots, &(struct io_slot){0}, sizeof(struct io_slot));
    return &BUFFER_ITEMS(&process->slots, struct io_slot)[index];
}

struct io_slot *io_process_slot(struct io_process *process, int fd)
{
    struct io_slot *slot = find_slot(process, fd);
    if (slot)
        io_file_meet(slot->file = slot->file ?: io_file_new(NULL, IO_OF_UNKNOWN), process->pid, fd);
    return slot;
}

void io_process_set(struct io_process *process, int fd, struct io_slot new, uint64_t time_ns)
{
    struct io_slot *slot = find_slot(process, fd);
    if (slot && slot->file)
        io_file_leave(slot->file, process->pid, fd, time_ns);
    io_file_unref(slot ? slot->file : new.file);
    if (slot)
        *slot = new;
}

void io_process_close(struct io_process *process, uint32_t first, uint32_t last, uint64_t time_ns)
{
    for (uint64_t fd = first; fd <= last && fd + 1 < SLOTS(process); fd++)
        io_process_set(process, fd, (struct io_slot){0}, time_ns);
}

static void drop_mapping(struct io_process *process, size_t index)
{
    io_file_unref(BUFFER_ITEMS(&process->mappings, struct io_mapping)[index].file);
    buffer_splice(&process->mappings, index * sizeof(struct io_mapping), sizeof(struct io_mapping),
                  0);
}

// Takes over the reference.
static void add_mapping(struct io_process *process, struct io_mapping new)
{
    for (size_t i = MAPPINGS(process); i-- > 0;) {
        const struct io_mapping *old = &BUFFER_ITEMS(&process->mappings, struct io_mapping)[i];
        if ((old->addr >= new.addr && old->addr + old->size_bytes <= new.addr + new.size_bytes) ||
            (!i && MAPPINGS(process) == MAX_MAPPINGS))
            drop_mapping(process, i);
    }
    buffer_append(&process->mappings, &new, sizeof new);
}

// The kernel calls anonymous memory "//anon", "[heap]" and the like, or nothing.
void io_process_map(struct io_process *process, const struct mapped_file *mapped)
{
    bool is_file = mapped->path[0] == '/' && mapped->path[1] != '/';
    struct io_file *file =
        io_file_new(is_file ? mapped->path : ANONYMOUS, is_file ? IO_OF_UNKNOWN : IO_OF_OTHER);
    size_t length = strlen(file->name), kept = length - strlen(DELETED);
    if (kept < length && strcmp(file->name + kept, DELETED) == 0)
        file->name[kept] = '\0';
    if (mapped->device >> 32)
        file->device = mapped->device >> 32 << MINOR_BITS | (uint32_t)mapped->device;
    add_mapping(process, (struct io_mapping){mapped->runtime_addr, mapped->size_bytes, file});
}

void io_process_remap(struct io_process *process, uint64_t old_addr, uint64_t addr,
                      uint64_t size_bytes)
{
    add_mapping(process, (struct io_mapping){addr, size_bytes,
                                             io_file_ref(io_process_mapped_at(process, old_addr))});
}

struct io_file *io_process_mapped_at(const struct io_process *process, uint64_t addr)
{
    for (size_t i = MAPPINGS(process); i-- > 0;) {
        const struct io_mapping *mapping = &BUFFER_ITEMS(&process->mappings, struct io_mapping)[i];
        if (addr - mapping->addr < mapping->size_bytes)
            return mapping->file;
    }
    return NULL;
}

static void take_mapping(void *process, const struct mapped_file *mapped, uint64_t file_offset)
{
    (void)file_offset;
    io_process_map(process, mapped);
}

static void read_slot(struct io_process *process, int fd)
{
    struct io_slot *slot = io_process_slot(process, fd);
    if (!slot)
        return;
    io_file_ask(slot->file);
    slot->survives_exec = slot->file->asked_flags >= 0 && !(slot->file->asked_flags & O_CLOEXEC);
}

bool io_process_read(struct io_process *process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/fd", process->pid);
    DIR *dir = opendir(path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (*entry->d_name != '.')
            read_slot(process, strtol(entry->d_name, NULL, 10));
    if (dir)
        closedir(dir);
    read_slot(process, AT_FDCWD);
    procfs_each_mapping(process->pid, true, take_mapping, process);
    struct stat own, other;
    snprintf(path, sizeof path, "/proc/%u/root", process->pid);
    return stat("/", &own) != 0 || stat(path, &other) != 0 ||
           (own.st_dev == other.st_dev && own.st_ino == other.st_ino);
}

void io_process_copy(struct io_process *child, const struct io_process *parent)
{
    for (size_t i = 0; i < SLOTS(parent); i++) {
        struct io_slot slot = BUFFER_ITEMS(&parent->slots, struct io_slot)[i];
        io_file_ref(slot.file);
        buffer_append(&child->slots, &slot, sizeof slot);
    }
    for (size_t i = 0; i < MAPPINGS(parent); i++) {
        struct io_mapping mapping = BUFFER_ITEMS(&parent->mappings, struct io_mapping)[i];
        io_file_ref(mapping.file);
        buffer_append(&child->mappings, &mapping, sizeof mapping);
    }
}

void io_process_exec(struct io_process *process, uint64_t time_ns)
{
    for (size_t i = 1; i < SLOTS(process); i++)
        if (!BUFFER_ITEMS(&process->slots, struct io_slot)[i].survives_exec)
            io_process_set(process, fd_of(i), (struct io_slot){0}, time_ns);
    while (MAPPINGS(process))
        drop_mapping(process, MAPPINGS(process) - 1);
}

void io_process_release(struct io_process *process, uint64_t time_ns)
{
    for (size_t i = 0; i < SLOTS(process); i++)
        io_process_set(process, fd_of(i), (struct io_slot){0}, time_ns);
    io_process_exec(process, time_ns);
    buffer_release(&process->slots);
    buffer_release(&process->mappings);
}
