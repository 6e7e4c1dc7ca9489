#include "agent/sources/side/stand_in.h"

#include <sys/param.h>

#include "agent/arch/arch.h"

enum {
    ALL = 256,     // as a share
    SMOOTHING = 8, // readings
};

static struct stand_in_site *slot_of(struct stand_in *stand_in, uintptr_t instruction_addr)
{
    return &stand_in->sites[instruction_addr / 2 % STAND_IN_SITES];
}

void stand_in_read(struct stand_in *stand_in, uintptr_t state_addr, uint64_t period_ns)
{
    struct side_reading reading;
    stand_in->python.state_addr = state_addr;
    python_read(&stand_in->reader, &stand_in->python, &reading);
    if (!reading.frame)
        return;
    struct stand_in_site *site = slot_of(stand_in, reading.instruction_addr);
    if (site->instruction_addr != reading.instruction_addr)
        *site = (struct stand_in_site){.instruction_addr = reading.instruction_addr};
    bool is_native = site->native_ns > period_ns / 2;
    site->native_share = ((SMOOTHING - 1) * site->native_share + is_native * ALL) / SMOOTHING;
    // Where much is native, the rest may be native time without a sample, or a call that has cost
    // the thread its CPU. It counts only once the other readings have run out.
    if (is_native)
        site->native_ns -= MIN(period_ns, site->native_ns);
    else if (stand_in->queue.overdrawn_ns >= (4 * site->native_share + ALL / 2) / ALL * period_ns)
        side_queue_add(&stand_in->queue, &reading, period_ns);
}

// The PC is among the registers that hold no data.
static bool is_in_interpreter(const struct python *python, const struct sample *sample)
{
    bool is_inside = false;
    for (uint64_t left = sample->user.known_registers & arch.registers.kept; left; left &= left - 1)
        is_inside |=
            sample->user.registers[__builtin_ctzll(left)] - python->code_addr < python->code_bytes;
    return is_inside && !sample->kernel_count;
}

// The one whose next instruction that may be, or NULL.
static struct stand_in_site *site_before(struct stand_in *stand_in, uintptr_t next_addr)
{
    for (uintptr_t back = 0; back <= PYTHON_INSTRUCTION_BYTES && back < next_addr; back += 2)
        if (slot_of(stand_in, next_addr - back)->instruction_addr == next_addr - back)
            return slot_of(stand_in, next_addr - back);
    return NULL;
}

// The interpreter's next instruction is still in its register, or a callee has saved it.
static struct stand_in_site *find_site(struct stand_in *stand_in, const struct sample *sample,
                                       struct cursor stack)
{
    struct stand_in_site *site = NULL;
    size_t word = stand_in->reader.word_size;
    for (uint64_t left = sample->user.known_registers; left && !site; left &= left - 1)
        site = site_before(stand_in, sample->user.registers[__builtin_ctzll(left)]);
    for (size_t at = 0; !site && at + word <= stack.left; at += word)
        site = site_before(stand_in, side_word(&stand_in->reader, stack.next, at));
    return site;
}

uint32_t stand_in_charge(struct stand_in *stand_in, const struct sample *sample,
                         struct cursor stack, uint64_t weight_ns, uint64_t reach_ns)
{
    stand_in->sampled_ns = sample->time_ns;
    if (is_in_interpreter(&stand_in->python.python, sample)) {
        const struct side_reading *reading = side_queue_take(&stand_in->queue, weight_ns, reach_ns);
        return reading ? reading->frame : 0;
    }
    struct stand_in_site *site = find_site(stand_in, sample, stack);
    if (site)
        site->native_ns = MIN(site->native_ns + weight_ns, reach_ns);
    return 0;
}
