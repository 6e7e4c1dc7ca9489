// What each descriptor and mapping of a process stands for.
#pragma once

#include "agent/os/procfs.h"
#include "agent/sources/io/file.h"

struct io_slot {
    struct io_file *file; // NULL: none is known
    bool survives_exec;   // as far as is known
};

struct io_process {
    struct io_process *next;
    uint32_t pid;
    struct buffer slots;    // by descriptor, after that of the working directory
    struct buffer mappings; // the latest last
    struct buffer threads;  // see io.h
    int cpu;                // of its last record
};

// Reads what it has open and mapped now. Returns whether it has the agent's root directory.
bool io_process_read(struct io_process *process);

void io_process_copy(struct io_process *child, const struct io_process *parent);
void io_process_exec(struct io_process *process, uint64_t time_ns);
void io_process_release(struct io_process *process, uint64_t time_ns); // all but its threads

// The slot of a descriptor or of AT_FDCWD, with a file that may have no name yet. NULL for a number
// that no descriptor has. It lasts until the next call.
struct io_slot *io_process_slot(struct io_process *process, int fd);

// Takes over the slot's reference.
void io_process_set(struct io_process *process, int fd, struct io_slot new, uint64_t time_ns);

void io_process_close(struct io_process *process, uint32_t first, uint32_t last, uint64_t time_ns);

// `mapped->device` has the major number in its upper half.
void io_process_map(struct io_process *process, const struct mapped_file *mapped);
void io_process_remap(struct io_process *process, uint64_t old_addr, uint64_t addr,
                      uint64_t size_bytes);

// NULL if it is not known.
struct io_file *io_process_mapped_at(const struct io_process *process, uint64_t addr);
