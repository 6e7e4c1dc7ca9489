#include "host/arch/arm/scan.h"

#include "host/arch/arm/trace.h"

#include <string.h>

enum {
    MAX_FUNCTION_BYTES = 1 << 14,
    MAX_PROLOGUES = 8, // a function that sets up its frame only where it needs one has several
    MAX_LITERAL_BYTES = 4096,
    MAX_LEAD_BYTES = 12
};

// The caller's registers, in terms of those at the PC. Its PC is the return address.
struct caller {
    bool found, passed_call;
    struct arm_value registers[ARM_REGISTERS];
};

struct epilogue {
    struct caller returned;
    struct caller frameless; // all that can be said when there is no return
    bool saw_call;
};

struct prologue {
    uint32_t goal_addr;            // the PC, or the call that returns there
    struct arm_path path;          // on arriving there
    bool may_dispatch, dispatched; // failing that, at a computed jump that may lead there
};

static void take(struct caller *caller, const struct arm_path *path, struct arm_value return_addr)
{
    caller->found = true;
    caller->passed_call = path->passed_call;
    memcpy(caller->registers, path->registers, sizeof caller->registers);
    caller->registers[ARM_PC] = return_addr;
}

static bool was_popped(const struct arm_path *path, struct arm_value value)
{
    struct arm_value sp = path->registers[ARM_SP];
    return value.loaded && (sp.loaded || (value.base == sp.base && value.offset < sp.offset));
}

// Where the function that the path began in has put the value that `reg` then had.
static const struct arm_store *find_saved(const struct arm_path *path, unsigned reg)
{
    for (unsigned i = 0; i < path->store_count; i++)
        if (arm_value_is(path->stores[i].value, reg) && path->stores[i].addr.base == ARM_SP)
            return &path->stores[i];
    return NULL;
}

// Code that is yet to save the link register has its return address there.
static bool watch_link(void *context, const struct arm_path *path)
{
    struct epilogue *epilogue = context;
    epilogue->saw_call |= path->passed_call;
    const struct arm_store *saved = epilogue->frameless.found ? NULL : find_saved(path, ARM_LR);
    if (saved && saved->addr.offset < 0) {
        epilogue->frameless.found = true;
        for (unsigned reg = 0; reg < ARM_REGISTERS; reg++)
            epilogue->frameless.registers[reg].base = reg == ARM_PC ? ARM_LR : reg;
    }
    return false;
}

static bool judge_exit(void *context, const struct arm_path *path,
                       const struct arm_instruction *instruction)
{
    struct epilogue *epilogue = context;
    struct arm_value sp = path->registers[ARM_SP], target = path->registers[ARM_PC];
    struct arm_value link = path->registers[ARM_LR];
    if (!arm_is_stack_register(sp.base) || (sp.base == ARM_SP && sp.offset < 0))
        return false;
    bool is_stub = instruction->flow == ARM_FLOW_STUB ||
                   (instruction->sum == ARM_PC && instruction->term == ARM_IP);
    bool pops_pc = instruction->moved_count && was_popped(path, target);
    if (!pops_pc && (was_popped(path, link) || (is_stub && arm_value_is(link, ARM_LR))))
        take(&epilogue->returned, path, link);
    else if (was_popped(path, target) || arm_value_is(target, ARM_LR))
        take(&epilogue->returned, path, target);
    else if (arm_value_is(link, ARM_LR) && !epilogue->saw_call && !epilogue->frameless.found)
        take(&epilogue->frameless, path, link); // a tail call, unless it is a switch
    return epilogue->returned.found;
}

static bool arrive_at_pc(void *context, const struct arm_path *path)
{
    struct prologue *prologue = context;
    if (path->addr != prologue->goal_addr)
        return false;
    prologue->path = *path;
    return true;
}

static bool note_dispatch(void *context, const struct arm_path *path,
                          const struct arm_instruction *instruction)
{
    struct prologue *prologue = context;
    struct arm_value sp = path->registers[ARM_SP];
    if (prologue->may_dispatch && !prologue->dispatched && instruction->flow == ARM_FLOW_NEXT &&
        path->registers[ARM_PC].base == ARM_NONE && sp.base == ARM_SP && sp.offset < 0) {
        prologue->dispatched = true;
        prologue->path = *path;
    }
    return false;
}

// The registers that an instruction pushes.
static unsigned pushed_by(const struct arm_instruction *instruction)
{
    unsigned list = 0;
    if (instruction->flow != ARM_FLOW_NEXT || instruction->condition != ARM_ALWAYS ||
        instruction->loads || instruction->sum != ARM_SP || instruction->addend >= 0)
        return 0;
    for (unsigned i = 0; i < instruction->moved_count; i++)
        list |= 1U << instruction->moved[i];
    return list;
}

// A function may move SP before it saves the link register: to put its arguments next to those on
// the stack, or to save the other registers in pairs. Returns where the prologue really begins.
static uint32_t find_lead(const struct code *code, uint32_t push_addr, uint32_t floor_addr)
{
    uint32_t step = push_addr & ARM_THUMB ? 2 : 4, start_addr = push_addr;
    for (uint32_t addr = push_addr - step;
         addr >= floor_addr && addr < start_addr && start_addr - addr <= MAX_LEAD_BYTES;
         addr -= step) {
        struct arm_instruction first = arm_decode(code, addr);
        unsigned list = pushed_by(&first);
        bool reserves = first.sum == ARM_SP && first.term == ARM_SP && first.addend < 0 &&
                        first.addend >= -16 && !first.moved_count;
        if (!reserves && (!list || arm_flag(list, ARM_LR)))
            continue;
        uint32_t next = addr;
        while (next < start_addr) {
            struct arm_instruction between = arm_decode(code, next);
            if (between.flow != ARM_FLOW_NEXT || between.sum == ARM_PC ||
                (next != addr && between.sum == ARM_SP))
                break;
            next += between.size_bytes;
        }
        start_addr = next == start_addr ? addr : start_addr;
    }
    return start_addr;
}

static bool points_into_frame(const struct arm_path *path, unsigned reg)
{
    return path->registers[reg].base == ARM_SP && !path->registers[reg].loaded;
}

// Turns what the function has done since its entry into how to undo that.
static bool invert(const struct arm_path *path, struct caller *caller)
{
    unsigned base = points_into_frame(path, ARM_SP)   ? ARM_SP
                    : points_into_frame(path, ARM_FP) ? ARM_FP
                                                      : ARM_THUMB_FP;
    int32_t depth = path->registers[base].offset;
    if (!points_into_frame(path, base) || depth > 0 || depth == INT32_MIN)
        return false;
    for (unsigned reg = 0; reg < ARM_PC; reg++) {
        const struct arm_store *saved = find_saved(path, reg);
        if (saved && saved->addr.offset < 0 && (base != ARM_SP || saved->addr.offset >= depth))
            caller->registers[reg] = (struct arm_value){base, true, saved->addr.offset - depth};
        else
            caller->registers[reg].base = arm_value_is(path->registers[reg], reg) ? reg : ARM_NONE;
    }
    caller->registers[ARM_SP] = (struct arm_value){base, false, -depth};
    caller->registers[ARM_PC] = caller->registers[ARM_LR];
    return caller->found = caller->registers[ARM_PC].base != ARM_NONE;
}

// Whether the epilogue takes the return address from where the prologue put it.
static bool agree(const struct arm_path *path, const struct caller *returned)
{
    struct arm_value slot = returned->registers[ARM_PC];
    return slot.loaded && points_into_frame(path, slot.base) &&
           (int64_t)path->registers[slot.base].offset + slot.offset ==
               find_saved(path, ARM_LR)->addr.offset;
}

// One halfword in 256 reads as a Thumb push, so the constants among the code hold many.
static bool is_literal(const struct code *code, uint32_t addr, uint32_t floor_addr)
{
    uint32_t reach = addr & ARM_THUMB ? MIN(MAX_LITERAL_BYTES, addr - floor_addr) : 0;
    for (uint32_t back = 2; back <= reach; back += 2)
        if (arm_decode(code, addr - back).literal_addr == (addr & ~3U))
            return true;
    return false;
}

// A push belongs to this function only if the code leads from it to the PC. Data among the code can
// pass for one too, so the nearest gives way to any that agrees with the epilogue. Returns whether
// one does.
static bool read_prologues(const struct code *code, uint32_t goal_addr, uint32_t floor_addr,
                           const struct epilogue *epilogue, struct caller *entered)
{
    const struct caller *returned = &epilogue->returned;
    uint32_t step = goal_addr & ARM_THUMB ? 2 : 4, tried = 0;
    uint32_t reach = MIN(MAX_FUNCTION_BYTES, goal_addr - MIN(floor_addr, goal_addr));
    for (uint32_t back = step; back <= reach && tried < MAX_PROLOGUES; back += step) {
        struct arm_instruction instruction = arm_decode(code, goal_addr - back);
        if (!arm_flag(pushed_by(&instruction), ARM_LR) ||
            is_literal(code, goal_addr - back, floor_addr))
            continue;
        struct prologue prologue = {.goal_addr = goal_addr,
                                    .may_dispatch =
                                        !tried && !returned->found && epilogue->saw_call};
        tried++;
        uint32_t start_addr = find_lead(code, goal_addr - back, floor_addr);
        struct arm_observer observer = {arrive_at_pc, note_dispatch, &prologue, start_addr,
                                        goal_addr + MAX_FUNCTION_BYTES};
        if (!(arm_trace(code, start_addr, false, &observer) || prologue.dispatched) ||
            !find_saved(&prologue.path, ARM_LR))
            continue;
        if (returned->found && agree(&prologue.path, returned))
            return true;
        if (!entered->found)
            invert(&prologue.path, entered);
        if (!returned->found)
            break;
    }
    return false;
}

static struct recipe to_recipe(struct arm_value value)
{
    return (struct recipe){.base = value.base == ARM_NONE ? REGISTER_NONE : value.base,
                           .offset = value.offset,
                           .load = value.loaded};
}

static void make_rule(const struct caller *caller, struct rule *rule)
{
    rule->kind = RULE_CALL;
    rule->inferred = true;
    rule->cfa = to_recipe(caller->registers[ARM_SP]);
    rule->return_addr = to_recipe(caller->registers[ARM_PC]);
    for (unsigned reg = 0; reg < ARM_REGISTERS; reg++) {
        if (!arm_flag(ARM_CALLEE_SAVED, reg) || caller->registers[reg].base == ARM_NONE)
            continue;
        if (arm_value_is(caller->registers[reg], reg))
            rule->kept |= REGISTER_BIT(reg);
        else
            rule_save(rule, reg, to_recipe(caller->registers[reg]));
    }
}

enum arm_evidence arm_scan(const struct code *code, uint32_t pc, bool is_return,
                           uint32_t floor_addr, struct rule *rule)
{
    struct epilogue epilogue = {0};
    struct arm_observer observer = {watch_link, judge_exit, &epilogue, 0, UINT32_MAX};
    arm_trace(code, pc, is_return, &observer);
    const struct caller *best = &epilogue.returned;
    if (best->found && !best->passed_call) {
        make_rule(best, rule);
        return ARM_EVIDENCE_SURE;
    }

    // The prologue cannot be misled by a call that never returns, so it has the last word.
    uint32_t goal_addr = is_return ? arm_find_call(code, pc) ?: pc : pc;
    struct caller entered = {0};
    bool before_push = best->found ? !best->registers[ARM_PC].loaded
                                   : epilogue.frameless.found && epilogue.saw_call;
    if (!before_push && read_prologues(code, goal_addr, floor_addr, &epilogue, &entered)) {
        make_rule(best, rule);
        return ARM_EVIDENCE_SURE;
    }
    if (entered.found)
        best = &entered;
    if (!best->found)
        best = &epilogue.frameless;
    if (!best->found)
        return epilogue.saw_call ? ARM_EVIDENCE_LOST : ARM_EVIDENCE_NONE;
    make_rule(best, rule);
    return ARM_EVIDENCE_LIKELY;
}
