#include "host/profile/states.h"

#include "host/profile/time_axis.h"
#include "proto/frame.h"

struct states *states_new(void)
{
    struct states *states = g_new0(struct states, 1);
    states->blocks = g_array_new(false, false, sizeof(struct state_block));
    states->sums = g_array_new(false, false, sizeof(struct profile_sample));
    return states;
}

void states_free(struct states *states)
{
    if (!states)
        return;
    g_clear_pointer(&states->file, g_mapped_file_unref);
    g_array_unref(states->blocks);
    g_array_unref(states->sums);
    g_free(states);
}

static const Pb__States *unpack(struct framer *framer, const struct states *states,
                                const struct state_block *block)
{
    struct frame frame;
    const uint8_t *bytes = (uint8_t *)g_mapped_file_get_contents(states->file) + block->offset;
    const Pb__States *rows = framer_parse(framer, bytes, block->frame_bytes, &frame) == FRAME_WHOLE
                                 ? framer_unpack(framer, &frame, &pb__states__descriptor)
                                 : NULL;
    size_t count = block->count;
    return rows && rows->n_end_step == count && rows->n_length == count &&
                   rows->n_thread == count && rows->n_state == count && rows->n_stack == count &&
                   rows->n_tags == count && rows->n_idle == count && rows->n_waker == count &&
                   (!rows->n_priority || rows->n_priority == count) &&
                   (!rows->n_timer_us || rows->n_timer_us == count) &&
                   (!rows->n_forced || rows->n_forced == count)
               ? rows
               : NULL;
}

static bool renumber(const struct states *states, struct state_row *row)
{
    bool is_valid = row->thread < states->threads.count && row->waker <= states->threads.count &&
                    row->stack <= states->stacks.count && row->tags < MAX(states->tags.count, 1) &&
                    row->state && (row->stack || row->state == STATE_RUNNING);
    row->thread += states->threads.first;
    row->waker += row->waker ? states->threads.first : 0;
    // The empty stack is shared, so the file's row 0 was not appended.
    row->stack += row->stack ? states->stacks.first - 1 : 0;
    row->tags += row->tags ? states->tags.first : 0;
    return is_valid;
}

void states_read_block(const struct profile *profile, const struct profile_target *target,
                       const struct state_block *block, GArray *rows)
{
    struct states *states = target->states;
    struct framer *framer = framer_new();
    const Pb__States *stored = unpack(framer, states, block);
    bool is_valid = stored;
    g_array_set_size(rows, stored ? block->count : 0);
    // The sums are known not to overflow any total, so the rows may weigh no more.
    uint64_t end_ns = 0, left_ns = 0;
    for (size_t i = block->first_sum; i < block->first_sum + block->sum_count; i++)
        left_ns = MIN(left_ns + g_array_index(states->sums, struct profile_sample, i).weight,
                      (uint64_t)MAX_TIME_NS);
    for (size_t i = 0, anchor = 0; i < rows->len; i++) {
        struct state_row *row = &g_array_index(rows, struct state_row, i);
        end_ns += state_time_unpack(stored->end_step[i]);
        uint64_t length_ns = MIN(state_time_unpack(stored->length[i]), (uint64_t)MAX_TIME_NS);
        int64_t first_ns = time_axis_ns(profile, target->facts, end_ns - length_ns, &anchor),
                last_ns = time_axis_ns(profile, target->facts, end_ns, &anchor);
        bool runs = (stored->state[i] & 3) == STATE_RUNNING;
        uint16_t cpu = MIN(stored->state[i] >> 2, UINT16_MAX);
        if (!runs)
            left_ns -= length_ns = MIN(length_ns, left_ns);
        last_ns = CLAMP(last_ns, block->begin_ns, block->end_ns);
        *row = (struct state_row){
            .begin_ns = CLAMP(first_ns, block->begin_ns, last_ns),
            .end_ns = last_ns,
            .length_ns = length_ns,
            .idle_ns = MIN(state_time_unpack(stored->idle[i]), length_ns),
            .thread = stored->thread[i],
            .stack = stored->stack[i],
            .tags = stored->tags[i],
            .waker = stored->waker[i],
            .cpu = runs ? cpu : 0,
            .other_cpu = runs ? 0 : cpu,
            .timer_us = stored->n_timer_us ? stored->timer_us[i] : 0,
            .priority = stored->n_priority ? MIN(stored->priority[i], PRIORITY_LAST) : 0,
            .is_forced = stored->n_forced && stored->forced[i],
            .state = stored->state[i] & 3,
        };
        is_valid &= renumber(states, row);
    }
    framer_free(framer);
    states->is_damaged |= !is_valid;
    if (!is_valid)
        g_array_set_size(rows, 0);
}

bool states_check(const struct profile *profile, GError **error)
{
    for (size_t i = 0; i < profile->targets->len; i++)
        if (profile_target(profile, i)->states && profile_target(profile, i)->states->is_damaged)
            return error_fail(error, "cannot read the thread states: the profile is damaged. Make "
                                     "it again with sonde finalize.");
    return true;
}
