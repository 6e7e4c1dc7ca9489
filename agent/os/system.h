// Small readers for /proc and /sys, and descriptor housekeeping.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "proto/buffer.h"

// Reads the rest of the first line that starts with `key` ("" for the first line), less the
// separators after the key. Leaves "" and fails if there is none.
bool system_read_field(const char *path, const char *key, char *text, size_t size);

// The same, as a decimal number.
long long system_read_number(const char *path, const char *key, long long fallback);

uint64_t system_memory_bytes(void);

// The monotonic clock as perf stamps it, which a time namespace does not shift.
uint64_t system_now_ns(void);

#define SYSTEM_PRESENT_CPUS "/sys/devices/system/cpu/present"
#define SYSTEM_ONLINE_CPUS "/sys/devices/system/cpu/online"

// The numbers, as ints, in a file that reads like "0-3,6". Without /sys, the CPUs that the C
// library counts.
struct buffer system_list_cpus(const char *path);

// Closes `*fd` unless it is -1, and makes it so.
void fd_close(int *fd);
void fd_set_nonblocking(int fd);

// For a file that was only read.
void file_close(FILE *file);

// The descriptors of one round of the main loop.
struct poll_set {
    struct buffer fds;
};

// A negative `fd` is ignored.
void poll_set_add(struct poll_set *set, int fd, short events);
void poll_set_wait(struct poll_set *set, int timeout_ms);

// Whether `fd` became ready for one of `events`, or was closed by its peer.
bool poll_set_ready(const struct poll_set *set, int fd, short events);
