// Writes thread states in blocks, each with its range of time and its sums. A report of the whole
// run reads only the sums, and one of a moment only the blocks around it.
#pragma once

#include "host/finalize/tables/builder.h"
#include "host/result/thread_states.h"

struct state_blocks;

// `first_metric` is the row of WAIT_METRIC_TIME.
struct state_blocks *state_blocks_new(struct builder *builder, uint32_t first_metric);
void state_blocks_free(struct state_blocks *blocks);

// Rows come roughly in order of their ends.
void state_blocks_add(struct state_blocks *blocks, const struct state_row *row, bool is_bystander);
void state_blocks_flush(struct state_blocks *blocks);
