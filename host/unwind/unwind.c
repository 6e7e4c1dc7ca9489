#include "host/unwind/unwind.h"

#include "host/unwind/frame_pointer.h"
#include "host/unwind/guess/landmark.h"
#include "host/unwind/signal_frame.h"

struct unwinder {
    struct rule_cache *cache;
};

struct unwinder *unwinder_new(void)
{
    struct unwinder *unwinder = g_new(struct unwinder, 1);
    unwinder->cache = rule_cache_new();
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    rule_cache_free(unwinder->cache);
    g_free(unwinder);
}

// SP must rise, so that a walk ends. It may stay over a function that made no call, and fall once,
// from an alternate signal stack to the stack that was interrupted.
static bool advance_floor(struct walk *walk)
{
    uint64_t sp, old = walk->floor_addr;
    if (!state_get(&walk->state, walk->process->arch->sp, &sp)) {
        // The frame that a signal interrupted is known without its SP, but is the last.
        walk->floor_addr = UINT64_MAX;
        return walk->rule->kind == RULE_SIGNAL;
    }
    walk->floor_addr = sp;
    if (walk->rule->kind == RULE_SIGNAL && sp < old && !walk->changed_stack) {
        walk->changed_stack = true;
        return true;
    }
    return sp > old || (sp == old && walk->interrupted && walk->rule->kind == RULE_CALL);
}

static bool step_by_rule(struct walk *walk, uint64_t *pc)
{
    if (!(walk->state.known & REGISTER_BIT(walk->process->arch->sp)))
        frame_pointer_recover_sp(walk);
    bool stepped = walk->rule->kind == RULE_SIGNAL ? signal_frame_step(walk, pc)
                                                   : rule_run(walk->rule, &walk->state, pc);
    return stepped && advance_floor(walk);
}

// Makes the frame at `pc` the current one.
static bool enter(struct walk *walk, uint64_t pc, bool interrupted)
{
    walk->interrupted = interrupted;
    walk->rule = walk_locate(walk, pc, !interrupted, &walk->frame);
    if (!walk->rule)
        return false;
    state_set(&walk->state, walk->process->arch->pc, walk->frame.runtime_addr + !interrupted);
    walk->frame.runtime_addr += walk->rule->planted;
    walk->frame.place.addr += walk->rule->planted;
    return true;
}

// When the only return address left on the stack is into a root, that must be the caller. This gets
// past musl's start-up functions, which have no CFI or frame pointer and never return.
static bool step_to_root(struct walk *walk, uint64_t *pc)
{
    const struct snapshot *snapshot = walk->state.snapshot;
    if (walk->changed_stack || walk->process->arch->link != REGISTER_NONE)
        return false;
    bool found = false;
    for (uint32_t i = state_seek(&walk->state, walk->floor_addr); i < snapshot->word_count; i++) {
        struct unwind_frame frame;
        const struct rule *rule = walk_locate(walk, snapshot->words[i].value, true, &frame);
        if (!rule || !walk_is_plausible(&frame, rule))
            continue;
        if (found || rule->kind != RULE_ROOT)
            return false;
        found = true;
        *pc = snapshot->words[i].value;
    }
    return found;
}

// On x86-64 it takes one word to align the stack. Where that is a frame record, or on arm64, the
// frame pointer leads past it.
static bool step_over_thunk(struct walk *walk, uint64_t *pc)
{
    const struct arch *arch = walk->process->arch;
    uint64_t sp, fp;
    if (!walk->frame.place.is_thunk || walk->interrupted || !arch->pads_thunks ||
        !state_get(&walk->state, arch->sp, &sp) ||
        (state_get(&walk->state, arch->fp, &fp) && fp == sp) ||
        !state_load(&walk->state, sp + 8, pc))
        return false;
    state_set(&walk->state, arch->sp, walk->floor_addr = sp + 16);
    return true;
}

static bool step(struct walk *walk)
{
    const struct rule *rule = walk->rule;
    uint64_t pc;
    if (walk->met_missing)
        return false;
    bool stepped = rule->kind != RULE_NONE
                       ? step_by_rule(walk, &pc)
                       : step_over_thunk(walk, &pc) || frame_pointer_step(walk, &pc) ||
                             step_to_root(walk, &pc);
    if (!stepped || walk->met_missing || !enter(walk, pc, rule->kind == RULE_SIGNAL))
        return false;
    walk->frame.guessed = rule->kind == RULE_NONE || rule->inferred;
    // Assembly can change the link register without saying so, as glibc's swapcontext does. ARM's
    // tables can cover code that they were not made for.
    bool certain = !walk->frame.guessed && rule->return_addr.load &&
                   (rule->kind == RULE_SIGNAL || !walk->process->arch->quirks);
    return certain || walk_is_plausible(&walk->frame, walk->rule);
}

static bool enter_helpers_caller(struct walk *walk, uint64_t offset)
{
    const struct arch *arch = walk->process->arch;
    const struct kernel_helper *helper = walk->helper;
    uint64_t pc, sp = walk->floor_addr + (offset ? helper->pushed_bytes : 0);
    if (!state_get(&walk->state, arch->link, &pc) &&
        !(sp > walk->floor_addr && state_load(&walk->state, sp - arch->word_size, &pc)))
        return false;
    state_set(&walk->state, arch->sp, sp);
    if (helper->pushed_bytes && offset > helper->pushed_until)
        walk->state.known = 0;
    return enter(walk, pc, false);
}

static bool enter_first(struct walk *walk)
{
    const struct arch *arch = walk->process->arch;
    uint64_t pc;
    if (!state_get(&walk->state, arch->pc, &pc))
        return false;
    for (const struct kernel_helper *at = arch->quirks ? arch->quirks->helpers : NULL;
         at && at->name; at++)
        if (pc - at->addr < at->size_bytes) {
            walk->helper = at;
            return enter_helpers_caller(walk, pc - at->addr);
        }
    return enter(walk, pc, true);
}

// Nothing has run since the call, so the return address is where that left it.
static bool enter_wild_caller(struct walk *walk)
{
    const struct arch *arch = walk->process->arch;
    uint64_t pc, sp = walk->floor_addr;
    if (arch->link != REGISTER_NONE ? !state_get(&walk->state, arch->link, &pc)
                                    : !state_load(&walk->state, sp, &pc))
        return false;
    if (arch->link == REGISTER_NONE)
        state_set(&walk->state, arch->sp, walk->floor_addr = sp + arch->word_size);
    return enter(walk, pc, false) && walk_is_plausible(&walk->frame, walk->rule);
}

static void walk_from(struct unwinder *unwinder, const struct unwind_process *process,
                      const struct snapshot *snapshot, bool (*enter_top)(struct walk *walk),
                      struct unwind_stack *stack)
{
    struct walk walk = {.cache = unwinder->cache, .process = process, .floor_addr = snapshot->sp};
    state_init(&walk.state, process->arch, snapshot);
    signal_frame_undo_entry(&walk);
    stack->count = 0;
    stack->whole = stack->met_missing = false;
    stack->is_from_wild_call = enter_top == enter_wild_caller;
    bool has_top = enter_top(&walk);
    stack->helper = walk.helper ? walk.helper->name : NULL;
    if (!has_top)
        return;
    do {
        stack->frames[stack->count++] = walk.frame;
        stack->whole = rule_is_root(walk.rule, &walk.state);
    } while (!stack->whole && stack->count < UNWIND_MAX_FRAMES && step(&walk));

    stack->met_missing = walk.met_missing;
    const struct code_place *last = &stack->frames[stack->count - 1].place;
    if (!stack->whole && last->binary)
        stack->whole = landmark_is_root_name(binary_symbol_at(last->binary, last->addr));
}

void unwind_follow_chain(const struct unwind_process *process, const uint64_t *addrs,
                         uint32_t count, struct unwind_stack *stack)
{
    for (stack->count = 0; stack->count < MIN(count, UNWIND_MAX_FRAMES); stack->count++) {
        struct unwind_frame *frame = &stack->frames[stack->count];
        frame->runtime_addr = addrs[stack->count] - (stack->count > 0);
        frame->guessed = false;
        if (!process->locate(process->context, frame->runtime_addr, &frame->place))
            break;
        if (frame->place.binary)
            binary_need_listing(frame->place.binary, frame->place.addr, stack->count > 0);
    }
    stack->helper = NULL;
    stack->whole = stack->count == count;
    stack->met_missing = stack->is_from_wild_call = false;
}

void unwinder_walk(struct unwinder *unwinder, const struct unwind_process *process,
                   const struct snapshot *snapshot, struct unwind_stack *stack)
{
    if (snapshot->chain_count)
        unwind_follow_chain(process, snapshot->chain, snapshot->chain_count, stack);
    else
        walk_from(unwinder, process, snapshot, enter_first, stack);
}

void unwinder_walk_from_wild_call(struct unwinder *unwinder, const struct unwind_process *process,
                                  const struct snapshot *snapshot, struct unwind_stack *stack)
{
    walk_from(unwinder, process, snapshot, enter_wild_caller, stack);
}
