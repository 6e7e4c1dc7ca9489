#include "host/unwind/rules/rule.h"

#include "host/unwind/rules/expression.h"

// glibc keeps clone3's arguments a frame or two up. Another thread's stack is at least a guard
// page and a thread descriptor away.
enum {
    CLONE3_ARGUMENTS_REACH = 4096
};

void rule_save(struct rule *rule, unsigned reg, struct recipe recipe)
{
    recipe.target = reg;
    rule->kept &= ~REGISTER_BIT(reg);
    if (rule->saved_count < RULE_MAX_SAVED)
        rule->saved[rule->saved_count++] = recipe;
}

bool rule_is_root(const struct rule *rule, struct frame_state *state)
{
    uint64_t sp, argument = 0;
    if (!rule->clone || !state_get(state, state->arch->sp, &sp))
        return rule->kind == RULE_ROOT;
    bool known = state_get(state, rule->clone_register, &argument);
    if (rule->clone == LANDMARK_CLONE)
        return known && argument == sp;
    return !known || argument - sp >= CLONE3_ARGUMENTS_REACH;
}

// Everything but the final load.
static inline bool compute(const struct recipe *recipe, struct frame_state *state, uint64_t *value)
{
    if (recipe->ops)
        return expression_evaluate(recipe->ops, recipe->op_count, state, value);
    if (!state_get(state, recipe->base, value))
        return false;
    *value = state_wrap(state, *value + recipe->offset);
    return true;
}

static inline bool evaluate(const struct recipe *recipe, struct frame_state *state, uint64_t *value)
{
    return compute(recipe, state, value) && (!recipe->load || state_load(state, *value, value));
}

static void restore_registers(const struct rule *rule, struct frame_state *state, uint64_t cfa)
{
    // Recipes read the callee's registers, so none is written until all are computed.
    uint64_t values[RULE_MAX_SAVED];
    uint64_t kept = rule->kept, restored = 0, in_memory = 0;
    unsigned count = rule->saved_count;
    for (unsigned i = 0; i < count; i++) {
        const struct recipe *recipe = &rule->saved[i];
        uint64_t bit = REGISTER_BIT(recipe->target);
        values[i] = 0;
        if (!compute(recipe, state, &values[i]))
            continue;
        // In an x86-64 epilogue the CFI of gcc and clang still names the slots of registers that
        // have been popped. They are below SP, and so not in the snapshot.
        if (recipe->load && values[i] < state->snapshot->sp && cfa >= state->snapshot->sp) {
            kept |= bit;
        } else {
            restored |= bit;
            in_memory |= recipe->load ? bit : 0;
        }
    }
    state_set(state, state->arch->sp, cfa);
    kept = (kept | REGISTER_BIT(state->arch->sp)) & ~restored;
    for (unsigned i = 0; i < count; i++)
        if (restored & REGISTER_BIT(rule->saved[i].target))
            state->values[rule->saved[i].target] = values[i];
    state->known = (state->known & kept) | restored;
    state->in_memory = (state->in_memory & kept) | in_memory;
}

bool rule_return_addr(const struct rule *rule, struct frame_state *state, uint64_t *return_addr)
{
    return evaluate(&rule->return_addr, state, return_addr);
}

bool rule_run(const struct rule *rule, struct frame_state *state, uint64_t *return_addr)
{
    uint64_t cfa;
    if (!evaluate(&rule->cfa, state, &cfa))
        return false;
    state_set(state, REGISTER_CFA, cfa);
    bool found = evaluate(&rule->return_addr, state, return_addr);
    if (found)
        restore_registers(rule, state, cfa);
    state->known &= ~REGISTER_BIT(REGISTER_CFA);
    return found;
}
