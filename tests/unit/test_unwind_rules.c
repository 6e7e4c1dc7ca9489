// Known answers for DWARF expressions and for running rules.
#include "host/unwind/rules/expression.h"
#include "host/unwind/rules/rule.h"

#include <dwarf.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define X86_64 (architecture_named("x86_64")->unwinding)

enum {
    RBX = 3,
    RBP = 6,
    RSP = 7,
    R12 = 12,
    PERF_BX = 1,
    PERF_BP = 6,
    PERF_IP = 8
};
enum {
    SP = 0x7000,
    FP = 0x7020,
    PC = 0x102b,
    BX = 0x7100
};

static const struct stack_word words[] = {
    {SP, 0x1111}, {SP + 8, 0x2222}, {FP - 8, 0x7040},
    {FP, 0x7080}, {FP + 8, 0x3333}, {0x7038, 0x44},
};
static const struct snapshot snapshot = {
    .word_size = 8,
    .sp = SP,
    .known_registers = 1 << PERF_BX | 1 << PERF_BP | 1 << PERF_IP,
    .registers = {[PERF_BX] = BX, [PERF_BP] = FP, [PERF_IP] = PC},
    .words = words,
    .word_count = G_N_ELEMENTS(words),
};

#define UNKNOWN UINT64_C(0xbadbadbad)
#define OP(name, ...)                                                                              \
    {                                                                                              \
        .atom = DW_OP_##name, __VA_ARGS__                                                          \
    }
#define CONST(value) OP(consts, .number = (value))
#define EVALUATE(...)                                                                              \
    evaluate(X86_64, (Dwarf_Op[]){__VA_ARGS__},                                                    \
             sizeof((Dwarf_Op[]){__VA_ARGS__}) / sizeof(Dwarf_Op))

static uint64_t evaluate(const struct arch *arch, const Dwarf_Op *ops, size_t count)
{
    struct frame_state state;
    state_init(&state, arch, &snapshot);
    uint64_t result;
    return expression_evaluate(ops, count, &state, &result) ? result : UNKNOWN;
}

static uint64_t get(struct frame_state *state, unsigned reg)
{
    uint64_t value;
    return state_get(state, reg, &value) ? value : UNKNOWN;
}

static void test_binary_operators(void **unused G_GNUC_UNUSED)
{
    static const struct {
        uint8_t atom;
        int64_t a, b, result;
    } cases[] = {
        {DW_OP_plus, 7, -2, 5},   {DW_OP_minus, 7, 2, 5},     {DW_OP_mul, -7, 2, -14},
        {DW_OP_div, -7, 2, -3},   {DW_OP_div, 1, 0, UNKNOWN}, {DW_OP_div, INT64_MIN, -1, INT64_MIN},
        {DW_OP_mod, 7, 4, 3},     {DW_OP_mod, 7, 0, UNKNOWN}, {DW_OP_and, 6, 3, 2},
        {DW_OP_or, 6, 3, 7},      {DW_OP_xor, 6, 3, 5},       {DW_OP_shl, 3, 4, 48},
        {DW_OP_shl, 3, 64, 0},    {DW_OP_shr, -1, 60, 15},    {DW_OP_shr, -1, 64, 0},
        {DW_OP_shra, -32, 4, -2}, {DW_OP_shra, -32, 99, -1},  {DW_OP_eq, 2, 2, 1},
        {DW_OP_ne, 2, 2, 0},      {DW_OP_lt, -1, 1, 1},       {DW_OP_le, 1, 1, 1},
        {DW_OP_gt, -1, 1, 0},     {DW_OP_ge, -1, 1, 0},       {DW_OP_call2, 1, 1, UNKNOWN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_int_equal(EVALUATE(CONST(cases[i].a), CONST(cases[i].b), {.atom = cases[i].atom}),
                         cases[i].result);
}

static void test_stack_operators(void **unused G_GNUC_UNUSED)
{
    assert_int_equal(EVALUATE(CONST(-5), OP(abs)), 5);
    assert_int_equal(EVALUATE(OP(lit5), OP(neg), OP(not ), OP(plus_uconst, .number = 3)), 7);
    assert_int_equal(EVALUATE(OP(lit3), OP(dup), OP(mul)), 9);
    assert_int_equal(EVALUATE(OP(lit1), OP(lit5), OP(swap), OP(minus)), 4);
    assert_int_equal(EVALUATE(OP(lit1), OP(lit2), OP(over)), 1);
    assert_int_equal(EVALUATE(OP(lit1), OP(lit2), OP(lit3), OP(pick, .number = 2)), 1);
    assert_int_equal(EVALUATE(OP(lit1), OP(lit2), OP(lit3), OP(rot)), 2);
    assert_int_equal(EVALUATE(OP(lit1), OP(lit2), OP(lit3), OP(rot), OP(drop), OP(drop)), 3);
}

static void test_real_expressions(void **unused G_GNUC_UNUSED)
{
    // bfd's PLT, in the part of an entry that follows its push.
    assert_int_equal(EVALUATE(OP(breg7, .number = 8), OP(breg16), OP(lit15), OP(and), OP(lit11),
                              OP(ge), OP(lit3), OP(shl), OP(plus)),
                     SP + 16);
    // gcc's realigned stack.
    assert_int_equal(EVALUATE(OP(breg6, .number = -8), OP(deref)), 0x7040);
    assert_int_equal(EVALUATE(OP(bregx, .number = RSP, .number2 = 8), OP(deref_size, .number = 8)),
                     0x2222);
}

static void test_branches(void **unused G_GNUC_UNUSED)
{
    for (int taken = 0; taken < 2; taken++)
        assert_int_equal(EVALUATE({.atom = DW_OP_lit0 + taken}, OP(bra, .number = 4, .offset = 1),
                                  OP(lit7, .offset = 4), OP(skip, .number = 1, .offset = 5),
                                  OP(lit9, .offset = 8)),
                         taken ? 9 : 7);
    assert_int_equal(EVALUATE(OP(lit1), OP(skip, .number = -3, .offset = 1)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(lit1), OP(skip, .number = -2, .offset = 1), OP(nop, .offset = 4)),
                     UNKNOWN);
}

static void test_bad_expressions(void **unused G_GNUC_UNUSED)
{
    assert_int_equal(evaluate(X86_64, NULL, 0), UNKNOWN);
    assert_int_equal(EVALUATE(OP(lit1), OP(plus)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(lit1), OP(pick, .number = -1)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(lit1), OP(skip, .number = -4, .offset = 1)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(breg12)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(bregx, .number = 1000)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(call_frame_cfa)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(breg7, .number = 16), OP(deref)), UNKNOWN);
    assert_int_equal(EVALUATE(OP(breg7), OP(deref_size, .number = 4)), UNKNOWN);
}

static void test_narrow_words_wrap(void **unused G_GNUC_UNUSED)
{
    struct arch narrow = *X86_64;
    narrow.word_size = 4;
    assert_int_equal(evaluate(&narrow, (Dwarf_Op[]){CONST(-1)}, 1), UINT32_MAX);
    assert_int_equal(evaluate(&narrow, (Dwarf_Op[]){CONST(-1), OP(lit0), OP(lt)}, 3), 1);
}

static void test_words_are_found_from_anywhere(void **unused G_GNUC_UNUSED)
{
    struct frame_state state;
    state_init(&state, X86_64, &snapshot);
    for (uint64_t before = SP - 16; before < SP + 80; before += 4) {
        for (uint64_t addr = SP - 16; addr < SP + 80; addr += 4) {
            uint32_t expected = 0;
            while (expected < G_N_ELEMENTS(words) && words[expected].addr < addr)
                expected++;
            state_seek(&state, before);
            assert_int_equal(state_seek(&state, addr), expected);
        }
    }
}

static struct rule frame_rule(unsigned base, int32_t offset)
{
    return (struct rule){.kind = RULE_CALL,
                         .kept = UINT64_MAX,
                         .cfa = recipe_sum(base, offset),
                         .return_addr = recipe_slot(REGISTER_CFA, -8)};
}

static void test_scrubbed_slot_spoils_only_its_register(void **unused G_GNUC_UNUSED)
{
    struct rule rule = frame_rule(RBP, 16);
    rule_save(&rule, RBP, recipe_slot(REGISTER_CFA, -16));
    rule_save(&rule, RBX, recipe_slot(REGISTER_CFA, -32));
    rule_save(&rule, R12, recipe_sum(RBP, 0));
    struct frame_state state;
    state_init(&state, X86_64, &snapshot);
    uint64_t pc;
    assert_true(rule_run(&rule, &state, &pc));
    assert_int_equal(pc, 0x3333);
    assert_int_equal(get(&state, RSP), FP + 16);
    assert_int_equal(get(&state, RBP), 0x7080);
    assert_int_equal(get(&state, R12), FP);
    assert_int_equal(get(&state, RBX), UNKNOWN);

    rule = frame_rule(RBX, 8);
    assert_false(rule_run(&rule, &state, &pc));
    rule = frame_rule(RSP, 8);
    assert_false(rule_run(&rule, &state, &pc));
    rule = frame_rule(RSP, 16);
    assert_true(rule_run(&rule, &state, &pc));
    assert_int_equal(pc, 0x44);
    assert_int_equal(get(&state, RBP), 0x7080);
}

static void test_popped_register_keeps_its_value(void **unused G_GNUC_UNUSED)
{
    struct rule rule = frame_rule(RSP, 8);
    rule_save(&rule, RBP, recipe_slot(REGISTER_CFA, -16));
    struct frame_state state;
    state_init(&state, X86_64, &snapshot);
    uint64_t pc;
    assert_true(rule_run(&rule, &state, &pc));
    assert_int_equal(pc, 0x1111);
    assert_int_equal(get(&state, RBP), FP);
}

static void test_saved_sp_overrides_cfa(void **unused G_GNUC_UNUSED)
{
    struct rule rule = frame_rule(RSP, 8);
    rule_save(&rule, RSP, recipe_sum(RBX, 0));
    struct frame_state state;
    state_init(&state, X86_64, &snapshot);
    uint64_t pc;
    assert_true(rule_run(&rule, &state, &pc));
    assert_int_equal(get(&state, RSP), BX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_binary_operators),
        cmocka_unit_test(test_stack_operators),
        cmocka_unit_test(test_real_expressions),
        cmocka_unit_test(test_branches),
        cmocka_unit_test(test_bad_expressions),
        cmocka_unit_test(test_narrow_words_wrap),
        cmocka_unit_test(test_words_are_found_from_anywhere),
        cmocka_unit_test(test_scrubbed_slot_spoils_only_its_register),
        cmocka_unit_test(test_popped_register_keeps_its_value),
        cmocka_unit_test(test_saved_sp_overrides_cfa),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
