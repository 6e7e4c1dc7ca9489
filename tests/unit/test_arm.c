// ARM's unwinding instructions, and rules read from code at places where sampling rarely lands.
#include "host/arch/arm/instruction.h"
#include "host/arch/arm/mode.h"
#include "host/arch/arm/scan.h"
#include "host/unwind/tables/ehabi.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    BASE = 0x1000,
    IN_LINK = -1
};

static uint8_t bytes[256];

static struct code assemble(const char *hex)
{
    size_t size = 0;
    for (; *hex; hex += 2) {
        hex += *hex == ' ';
        bytes[size++] = g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
    }
    return (struct code){.segments = {{BASE, size, bytes}}, .segment_count = 1};
}

static void assert_frame(const struct rule *rule, unsigned base, int cfa_offset, int return_offset)
{
    assert_int_equal(rule->kind, RULE_CALL);
    assert_int_equal(rule->cfa.base, base);
    assert_int_equal(rule->cfa.offset, cfa_offset);
    assert_int_equal(rule->return_addr.base, return_offset == IN_LINK ? ARM_LR : base);
    assert_int_equal(rule->return_addr.offset, return_offset == IN_LINK ? 0 : return_offset);
}

static struct rule interpret(const char *hex)
{
    struct code code = assemble(hex);
    struct rule rule = {0};
    ehabi_interpret(code_at(&code, BASE), &rule);
    return rule;
}

static struct rule scan(const char *hex, uint32_t offset, bool is_return)
{
    struct code code = assemble(hex);
    struct rule rule = {0};
    arm_scan(&code, BASE + offset, is_return, 0, &rule);
    return rule;
}

#define EXPECT(result, ...)                                                                        \
    do {                                                                                           \
        struct rule made = (result);                                                               \
        assert_frame(&made, __VA_ARGS__);                                                          \
    } while (0)

static void test_exidx(void **unused G_GNUC_UNUSED)
{
    EXPECT(interpret("b0b0b0"), ARM_SP, 0, IN_LINK);
    EXPECT(interpret("02 a9"), ARM_SP, 24, 20);              // 12 bytes; r4, r5, lr
    EXPECT(interpret("97 41 8408"), ARM_THUMB_FP, 0, -4);    // r7 less 8; r7, lr
    EXPECT(interpret("b28101 c981 a8"), ARM_SP, 1056, 1052); // 1032 bytes; d8, d9; r4, lr
    EXPECT(interpret("b8 8400 b10e"), ARM_SP, 28, 12);       // d8 and a word; lr; r1 to r3
}

static void test_bad_exidx(void **unused G_GNUC_UNUSED)
{
    const char *programs[] = {"8000", "84", "9d", "b100", "b110", "b4", "ff", "b2ffffffff7f"};
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        assert_int_equal(interpret(programs[i]).kind, RULE_NONE);
}

static void test_prologue_and_epilogue(void **unused G_GNUC_UNUSED)
{
    // push {r4,lr}; sub sp,#8; blx r3; add sp,#8; pop {r4,pc}
    const char *code = "10b5 82b0 9847 02b0 10bd";
    EXPECT(scan(code, 1, false), ARM_SP, 0, IN_LINK);
    EXPECT(scan(code, 3, false), ARM_SP, 8, 4);
    EXPECT(scan(code, 7, true), ARM_SP, 16, 12);
    EXPECT(scan(code, 9, false), ARM_SP, 8, 4);
}

static void test_conditional_epilogue(void **unused G_GNUC_UNUSED)
{
    // addeq sp,#8; popeq {r4,pc}; b .
    EXPECT(scan("08d08d02 1080bd08 feffffea", 0, false), ARM_SP, 16, 12);
    // itt eq, and the same
    EXPECT(scan("04bf 02b0 10bd fee7", 1, false), ARM_SP, 16, 12);
}

static void test_no_return(void **unused G_GNUC_UNUSED)
{
    // push {r2,r3}; push {r4,lr}; blx r3; and data that reads as pop {pc}
    EXPECT(scan("0cb4 10b5 9847 00bd", 7, true), ARM_SP, 16, 4);
    // sub sp,#8; blx r3; b .: the return address is lost
    assert_int_equal(scan("82b0 9847 fee7", 5, true).kind, RULE_NONE);
}

static void test_switch(void **unused G_GNUC_UNUSED)
{
    // cmp r0,#1; tbb [pc,r0] with two entries; data that reads as a third; b .; pop {r4,pc}; and
    // where the third would lead, bx lr
    EXPECT(scan("0128 dfe800f0 0203 0404 fee7 10bd 7047", 1, false), ARM_SP, 8, 4);
}

static void test_mode(void **unused G_GNUC_UNUSED)
{
    // Thumb's add sp,#12; pop.w {r4-r8,pc}; nop; then ARM's mov r0,#0; bx lr
    struct code code = assemble("03b0 bde8f081 00bf 0000a0e3 1eff2fe1");
    assert_int_equal(arm_mode_infer(&code, BASE), BASE + ARM_THUMB);
    assert_int_equal(arm_mode_infer(&code, BASE + 2), BASE + 2 + ARM_THUMB);
    assert_int_equal(arm_mode_infer(&code, BASE + 8), BASE + 8);
    assert_int_equal(arm_mode_infer(&code, BASE + 12), BASE + 12);
}

static void test_random_bytes(void **unused G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct code code = {.segments = {{BASE, sizeof bytes, bytes}}, .segment_count = 1};
    for (unsigned round = 0; round < 1000; round++) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = g_rand_int(random);
        struct rule scanned = {0}, interpreted = {0};
        arm_mode_infer(&code, BASE + 128);
        enum arm_evidence evidence =
            arm_scan(&code, BASE + 128 + round % 2, round & 2, 0, &scanned);
        assert_int_equal(scanned.kind == RULE_CALL, evidence >= ARM_EVIDENCE_LIKELY);
        ehabi_interpret(code_at(&code, BASE), &interpreted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_exidx),
        cmocka_unit_test(test_bad_exidx),
        cmocka_unit_test(test_prologue_and_epilogue),
        cmocka_unit_test(test_conditional_epilogue),
        cmocka_unit_test(test_no_return),
        cmocka_unit_test(test_switch),
        cmocka_unit_test(test_mode),
        cmocka_unit_test(test_random_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
