// Reads what a JIT compiler writes about its code: /tmp/perf-PID.map, and a jitdump.
#pragma once

#include "agent/record/jit_names.h"

struct code_file {
    int fd; // 0: not found yet
    uint32_t offset;
    uint16_t last_line_bytes; // at `offset`: it has no end yet, and has been taken
    bool is_in_line;          // that was too long
};

// One process's. All zeros, but for `removes_map`, until it has code that no file backs.
struct jit_files {
    struct code_file map, dump;
    struct jit_names *names; // from these, or from the probe
    uint64_t read_ns, search_ns;
    uint8_t searches;
    bool is_wanted, has_own_clock;
    bool removes_map; // if it is Python's, which would otherwise stay in /tmp for ever
};

// The process has mapped code from `path`, which is NULL for anonymous memory.
void jit_files_notice(struct jit_files *files, uint32_t pid, const char *path, struct batch *batch);

// Records what is new in them.
void jit_files_follow(struct jit_files *files, uint32_t pid, bool is_last, struct batch *batch);
void jit_files_close(struct jit_files *files, uint32_t pid);
