// What a run leaves on the target, and its removal: by the run itself or, if that is killed, by the
// next. Each run keeps a locked list of what it has made or may have changed.
//
//     run-ID/                  the uploads, and the application's own files, which stay
//     sonde-run-ID.list        the list
//     sonde-run-ID.out[.old]   the output of an application that runs on
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "proto/buffer.h"
#include "proto/frame.h"

enum {
    LEFTOVERS_MAX_USERS = 18
};

struct leftovers {
    char dir[PATH_MAX], list_path[PATH_MAX], output_path[PATH_MAX];
    int list_fd;
    bool has_dir;
    unsigned user_count;
    struct leftovers_head {
        uint32_t max_sample_rate;
        struct {
            uint32_t pid, start_ticks;
        } users[LEFTOVERS_MAX_USERS];
    } head;
    struct buffer uploads;
    struct framer *framer; // for its checksum
};

// Also clears what earlier runs have left in `parent_dir`, unless it is still in use.
void leftovers_open(struct leftovers *leftovers, const char *parent_dir);

// While the application `runs_on`, its uploads are left to a later run.
void leftovers_close(struct leftovers *leftovers, bool runs_on);

// Creates an upload. Returns its descriptor, or -1 with errno.
int leftovers_add_upload(struct leftovers *leftovers, const char *name, unsigned mode);

// After each write to it. Only the contents show every change that the application may make.
void leftovers_extend_upload(struct leftovers *leftovers, const void *bytes, size_t size,
                             bool is_last);

// The uploads stay for as long as this process runs.
void leftovers_add_user(struct leftovers *leftovers, uint32_t pid);

// Whether the directory holds more than unchanged uploads, once the application has ended.
bool leftovers_has_work(struct leftovers *leftovers);

// Before sampling by hardware counters. If their interrupts are slow, the kernel lowers
// perf_event_max_sample_rate for good, so it is put back at the end. That takes root.
void leftovers_keep_sample_rate(struct leftovers *leftovers);
