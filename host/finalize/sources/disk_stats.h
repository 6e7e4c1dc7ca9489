// The lines of /proc/diskstats.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define DISK_STATS "/proc/diskstats"

enum disk_count {
    DISK_READS,
    DISK_READ_SECTORS = 2,
    DISK_READ_MS,
    DISK_WRITES,
    DISK_WRITTEN_SECTORS = 6,
    DISK_WRITE_MS,
    DISK_BUSY_MS = 9,
    DISK_QUEUE_MS,
    DISK_COUNTS,
};

struct disk_line {
    uint32_t device; // as the kernel's tracepoints number it
    char disk[32];   // its own name, or that of the disk of which it is a partition
    bool is_partition;
    uint64_t counts[DISK_COUNTS];
};

// An array of struct disk_line.
GArray *disk_stats_parse(char *const *lines);
