#include "host/finalize/tables/state_blocks.h"

#include "host/base/message.h"
#include "host/base/pair_map.h"
#include "proto/clock.h"
#include "proto/frame.h"

// A long row would make its block overlap many others, so those have blocks of their own.
#define LONG_NS (20 * NS_PER_MS)

enum {
    // A block grows until it has this many rows for each of its sums.
    ROWS_PER_SUM = 32,
    MIN_ROWS = 4096,
    MAX_ROWS = 32768,
    // Blocks are written in runs, which a reader skips in one step.
    RUN_BYTES = 4 << 20,
    RUN_SUMS = 32768,
};

struct block {
    size_t count;
    int64_t begin_ns, end_ns, last_ns;
    int64_t end_steps[MAX_ROWS];
    uint64_t lengths[MAX_ROWS], idles[MAX_ROWS];
    uint32_t threads[MAX_ROWS], states[MAX_ROWS], stacks[MAX_ROWS], tags[MAX_ROWS],
        wakers[MAX_ROWS], priorities[MAX_ROWS], timers_us[MAX_ROWS];
    protobuf_c_boolean forced[MAX_ROWS];
    bool has_priorities, has_timers, has_forced;
    struct pair_map sum_rows;
    GArray *sums; // of struct sample_row
};

struct state_blocks {
    struct builder *builder;
    uint32_t first_metric;
    struct framer *framer;
    struct block open[4]; // for brief rows and for long ones, then the same for bystanders
    GPtrArray *run;
    struct buffer run_frames;
    size_t run_sums;
};

struct state_blocks *state_blocks_new(struct builder *builder, uint32_t first_metric)
{
    struct state_blocks *blocks = g_new0(struct state_blocks, 1);
    blocks->builder = builder;
    blocks->first_metric = first_metric;
    blocks->framer = framer_new();
    blocks->run = g_ptr_array_new_with_free_func(message_free);
    for (size_t i = 0; i < G_N_ELEMENTS(blocks->open); i++)
        blocks->open[i].sums = g_array_new(false, false, sizeof(struct sample_row));
    return blocks;
}

void state_blocks_free(struct state_blocks *blocks)
{
    if (!blocks)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(blocks->open); i++) {
        pair_map_release(&blocks->open[i].sum_rows);
        g_array_unref(blocks->open[i].sums);
    }
    framer_free(blocks->framer);
    g_ptr_array_unref(blocks->run);
    buffer_release(&blocks->run_frames);
    g_free(blocks);
}

static void write_run(struct state_blocks *blocks)
{
    Pb__ProfilePart part = PB__PROFILE_PART__INIT;
    part.state_blocks = (Pb__StateBlock **)blocks->run->pdata;
    part.n_state_blocks = blocks->run->len;
    builder_write(blocks->builder, &part, blocks->run_frames.bytes, blocks->run_frames.size);
    g_ptr_array_set_size(blocks->run, 0);
    blocks->run_frames.size = blocks->run_sums = 0;
}

static void pack_rows(struct state_blocks *blocks, struct block *block)
{
    Pb__States states = PB__STATES__INIT;
    states.n_end_step = states.n_length = states.n_thread = states.n_state = states.n_stack =
        states.n_tags = states.n_idle = states.n_waker = block->count;
    states.end_step = block->end_steps;
    states.length = block->lengths;
    states.thread = block->threads;
    states.state = block->states;
    states.stack = block->stacks;
    states.tags = block->tags;
    states.idle = block->idles;
    states.waker = block->wakers;
    states.priority = block->priorities;
    states.timer_us = block->timers_us;
    states.forced = block->forced;
    states.n_priority = block->has_priorities ? block->count : 0;
    states.n_timer_us = block->has_timers ? block->count : 0;
    states.n_forced = block->has_forced ? block->count : 0;
    block->has_priorities = block->has_timers = block->has_forced = false;
    framer_pack(blocks->framer, 0, 0, &states.base, &blocks->run_frames);
}

static void close_block(struct state_blocks *blocks, struct block *block)
{
    if (!block->count)
        return;
    size_t before_bytes = blocks->run_frames.size;
    pack_rows(blocks, block);
    Pb__Samples sums;
    g_autofree void *columns =
        rows_to_columns((struct sample_row *)(void *)block->sums->data, block->sums->len, &sums);
    Pb__StateBlock row = PB__STATE_BLOCK__INIT;
    row.begin_ns = block->begin_ns;
    row.end_ns = block->end_ns;
    row.count = block->count;
    row.frame_bytes = blocks->run_frames.size - before_bytes;
    row.sums = &sums;
    row.is_of_bystanders = block >= &blocks->open[2];
    g_ptr_array_add(blocks->run, message_copy(&row.base));
    blocks->run_sums += block->sums->len;
    block->count = block->last_ns = 0;
    g_array_set_size(block->sums, 0);
    pair_map_release(&block->sum_rows);
    if (blocks->run_frames.size >= RUN_BYTES || blocks->run_sums >= RUN_SUMS)
        write_run(blocks);
}

// Counts stay points, since they cannot be divided.
static void add_to_sum(struct block *block, const struct state_row *row, uint32_t metric,
                       uint64_t weight, bool is_point)
{
    bool added;
    uint32_t *index = pair_map_slot(&block->sum_rows, (uint64_t)row->thread << 32 | row->stack,
                                    (uint64_t)row->tags << 32 | metric, &added);
    if (added) {
        struct sample_row first = {row->end_ns, 0,      row->thread,
                                   row->stack,  metric, .tags = row->tags};
        *index = g_array_append_val(block->sums, first)->len - 1;
    }
    struct sample_row *sum = &g_array_index(block->sums, struct sample_row, *index);
    uint64_t begin_ns = MIN(sum->time_ns - sum->span_ns, (uint64_t)row->begin_ns);
    sum->time_ns = MAX(sum->time_ns, (uint64_t)row->end_ns);
    sum->span_ns = is_point ? 0 : sum->time_ns - begin_ns;
    sum->weight += weight;
}

void state_blocks_add(struct state_blocks *blocks, const struct state_row *row, bool is_bystander)
{
    struct block *block = &blocks->open[2 * is_bystander + (row->length_ns > LONG_NS)];
    size_t i = block->count++;
    block->begin_ns = i ? MIN(block->begin_ns, row->begin_ns) : row->begin_ns;
    block->end_ns = i ? MAX(block->end_ns, row->end_ns) : row->end_ns;
    block->end_steps[i] = state_time_pack((uint64_t)row->end_ns - block->last_ns);
    block->last_ns = row->end_ns;
    block->lengths[i] = state_time_pack(row->length_ns);
    block->idles[i] = state_time_pack(row->idle_ns);
    block->threads[i] = row->thread;
    block->states[i] = (row->cpu ?: row->other_cpu) << 2 | row->state;
    block->stacks[i] = row->stack;
    block->tags[i] = row->tags;
    block->wakers[i] = row->waker;
    block->has_priorities |= (block->priorities[i] = row->priority) != 0;
    block->has_timers |= (block->timers_us[i] = row->timer_us) != 0;
    block->has_forced |= block->forced[i] = row->is_forced;
    for (enum wait_metric metric = 0; metric < WAIT_METRICS; metric++)
        if (state_row_weight(row, metric))
            add_to_sum(block, row, blocks->first_metric + metric, state_row_weight(row, metric),
                       metric == WAIT_METRIC_COUNT);
    if (block->count >= CLAMP(ROWS_PER_SUM * block->sums->len, MIN_ROWS, MAX_ROWS))
        close_block(blocks, block);
}

void state_blocks_flush(struct state_blocks *blocks)
{
    for (size_t i = 0; i < G_N_ELEMENTS(blocks->open); i++)
        close_block(blocks, &blocks->open[i]);
    write_run(blocks);
}
