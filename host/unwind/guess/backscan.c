#include "host/unwind/guess/backscan.h"

enum {
    MAX_FUNCTION_BYTES = 16384,
    MAX_PROLOGUES = 8,
    RUN_UP_BYTES = 64,
    MAX_INSTRUCTIONS = 4096
};

// An address relative to the caller's SP.
struct place {
    bool known;
    int64_t offset;
};

struct path {
    uint64_t addr;
    struct place registers[TRACKED_OTHER + 1];
    struct place slots[TRACKED_OTHER + 1]; // where the caller's values are saved
    bool changed[TRACKED_OTHER + 1];
    bool branched, called;
    bool has_frame_pointer; // FP is not just a pointer to a variable
};

// Returns false when the path is leaving the function: by an epilogue, or by running off a call
// that never returns and into the next prologue.
static bool apply(struct path *path, const struct effect *effect)
{
    struct place sum = path->registers[effect->base], sp = path->registers[TRACKED_SP];
    sum.offset += effect->offset;
    enum tracked reg = effect->reg;
    if (reg == TRACKED_OTHER)
        return true;
    if (effect->kind == EFFECT_STORE) {
        if (!path->changed[reg] && !path->slots[reg].known)
            path->slots[reg] = sum;
        return reg != TRACKED_RETURN || !path->called;
    }
    if (effect->kind == EFFECT_LOAD && reg == TRACKED_RETURN)
        return false;
    sum.known &= effect->kind == EFFECT_SET;
    path->changed[reg] = true;
    if (reg == TRACKED_FP) {
        path->has_frame_pointer = sum.known && effect->base == TRACKED_SP && !path->branched &&
                                  (sum.offset == 0 || sum.offset == sp.offset);
        sum.known = path->has_frame_pointer;
    }
    path->registers[reg] = sum;
    return reg != TRACKED_SP || !path->called || path->has_frame_pointer || sum.offset >= sp.offset;
}

// Runs one instruction, and queues the other way out of a branch. Returns false at the path's end.
static bool advance(struct path *path, const struct instruction *instruction, GArray *waiting)
{
    for (unsigned i = 0; i < instruction->effect_count; i++)
        if (!apply(path, &instruction->effects[i]))
            return false;
    path->branched |= instruction->flow != FLOW_NEXT;
    path->called |= instruction->flow == FLOW_CALL;
    path->addr = instruction->flow == FLOW_JUMP ? instruction->target_addr
                                                : path->addr + instruction->size_bytes;
    if (instruction->flow == FLOW_BRANCH) {
        struct path taken = *path;
        taken.addr = instruction->target_addr;
        g_array_append_val(waiting, taken);
    }
    return instruction->flow != FLOW_RETURN && instruction->flow != FLOW_UNKNOWN;
}

typedef bool goal(const struct path *path, uint64_t pc);

static bool is_at_pc(const struct path *path, uint64_t pc)
{
    return path->addr == pc;
}

static bool has_called_without_saving(const struct path *path, uint64_t pc)
{
    (void)pc;
    return path->called && !path->slots[TRACKED_RETURN].known && !path->changed[TRACKED_SP];
}

static bool search(const struct arch *arch, const struct code *code, uint64_t start_addr,
                   goal *reached, uint64_t pc, struct path *path)
{
    g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) waiting = g_array_new(false, false, sizeof *path);
    *path = (struct path){.addr = start_addr, .registers[TRACKED_SP].known = true};
    g_array_append_val(waiting, *path);
    for (unsigned next = 0; next < waiting->len; next++) {
        *path = g_array_index(waiting, struct path, next);
        for (bool alive = true; alive;) {
            if (reached(path, pc))
                return true;
            struct instruction instruction = arch->decode(code, path->addr);
            alive = g_hash_table_size(visited) < MAX_INSTRUCTIONS &&
                    g_hash_table_add(visited, GSIZE_TO_POINTER(path->addr)) &&
                    advance(path, &instruction, waiting);
        }
    }
    return false;
}

// A prologue begins by lowering SP, unless it saves registers in its caller's frame first.
static bool may_begin_prologue(const struct arch *arch, const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->base == TRACKED_SP &&
            (arch->save_area_bytes
                 ? effect->kind == EFFECT_STORE && effect->reg == TRACKED_RETURN &&
                       effect->offset < arch->save_area_bytes
                 : effect->kind == EFFECT_SET && effect->reg == TRACKED_SP && effect->offset < 0))
            return true;
    }
    return false;
}

// The second half of a long instruction can look like a short one. Decoding that starts well
// before falls into step with the real ones.
static bool begins_instruction(const struct arch *arch, const struct code *code, uint64_t addr)
{
    uint64_t at = addr - MIN(addr, RUN_UP_BYTES);
    while (at < addr)
        at += arch->decode(code, at).size_bytes;
    return at == addr;
}

static uint64_t first_step(const struct arch *arch, const struct code *code, uint64_t addr)
{
    for (uint64_t at = addr - 4; arch->splits_prologues && addr - at <= RUN_UP_BYTES; at -= 4) {
        struct instruction instruction = arch->decode(code, at);
        if (instruction.flow != FLOW_NEXT)
            break;
        if (may_begin_prologue(arch, &instruction))
            return at;
    }
    return addr;
}

static bool make_rule(const struct arch *arch, const struct path *path, struct rule *rule)
{
    struct place base = path->registers[path->has_frame_pointer ? TRACKED_FP : TRACKED_SP];
    struct place link = path->slots[TRACKED_RETURN], fp = path->slots[TRACKED_FP];
    if (!base.known || !link.known || base.offset > 0 || base.offset < -INT32_MAX / 2)
        return false;
    unsigned reg = path->has_frame_pointer ? arch->fp : arch->sp;
    rule->kind = RULE_CALL;
    rule->inferred = true;
    rule->kept = arch->constant_registers;
    rule->cfa = recipe_sum(reg, -base.offset);
    rule->return_addr = recipe_slot(reg, link.offset - base.offset);
    if (fp.known)
        rule_save(rule, arch->fp, recipe_slot(reg, fp.offset - base.offset));
    else if (!path->changed[TRACKED_FP])
        rule_save(rule, arch->fp, recipe_sum(arch->fp, 0));
    return true;
}

bool backscan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                    struct rule *rule)
{
    unsigned step = arch->instruction_alignment, tried = 0;
    for (unsigned back = step; back <= MAX_FUNCTION_BYTES && tried < MAX_PROLOGUES; back += step) {
        struct instruction instruction = arch->decode(code, pc - back);
        if (!may_begin_prologue(arch, &instruction) || !begins_instruction(arch, code, pc - back))
            continue;
        tried++;
        struct path path, onward;
        if (!search(arch, code, first_step(arch, code, pc - back), is_at_pc, pc, &path) ||
            !path.slots[TRACKED_RETURN].known)
            continue;
        // Past a call that never returns may lie a function without a frame. One that goes on to
        // make a call of its own has a frame.
        return (is_return || !path.called ||
                search(arch, code, pc, has_called_without_saving, pc, &onward)) &&
               make_rule(arch, &path, rule);
    }
    return false;
}
