// One recording's thread states. They stay in the mapped file, in blocks, until a query needs them.
#pragma once

#include "host/profile/profile.h"
#include "host/result/thread_states.h"

struct state_block {
    int64_t begin_ns, end_ns;
    uint64_t offset;
    uint32_t count, frame_bytes;
    uint32_t first_sum, sum_count;
    bool is_of_bystanders;
};

// Where the file's rows lie in a merged table.
struct row_range {
    uint32_t first, count;
};

struct states {
    GMappedFile *file;
    GArray *blocks;
    GArray *sums; // of struct profile_sample
    struct row_range threads, stacks, tags;
    int metrics[WAIT_METRICS];
    bool is_damaged; // as far as the blocks have been read
};

struct states *states_new(void);
void states_free(struct states *states);

// Replaces `rows` with a block's, as struct state_row. A damaged block has none.
void states_read_block(const struct profile *profile, const struct profile_target *target,
                       const struct state_block *block, GArray *rows);

// Fails if a query has met a damaged block, so that its answer is wrong.
bool states_check(const struct profile *profile, GError **error);
