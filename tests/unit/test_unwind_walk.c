// Walks made-up stacks over real instructions that have no CFI, for three architectures. Sampling
// rarely lands on most of these, and the answers here do not depend on the machine that tests.
#include "host/symbols/store.h"
#include "host/unwind/unwind.h"
#include "tests/tools/image.h"

#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

// The program has its entry point at START, and the code under test at CODE.
enum {
    BASE = 0x1000,
    START = 0x1100,
    CODE = 0x1200,
    END = 0x1400,
    JIT = 0x5000,
    SP = 0x9000
};

struct machine {
    const char *name;
    unsigned elf_machine, pc, fp; // perf's register numbers
    const char *start;            // ends with a call, which returns to ROOT
};

enum {
    ROOT = START + 12,
    RSI = 4,
    RDI = 5,
    LR = 30
};
static const struct machine x86 = {"x86_64", EM_X86_64, 8, 6, "4831ed 4889e7 90 e800000000"};
static const struct machine a64 = {"aarch64", EM_AARCH64, 32, 29, "1d0080d2 1e0080d2 00000094"};
static const struct machine riscv = {"riscv64", EM_RISCV, 0, 8, "13000000 13000000 ef000000"};

static struct fixture {
    const struct machine *machine;
    struct store *store;
    struct binary *binary;
    struct snapshot snapshot;
    struct stack_word words[16];
    struct unwind_stack stack;
} f;

static void put_hex(uint8_t *to, const char *hex)
{
    for (; *hex; hex += 2) {
        hex += *hex == ' ';
        *to++ = g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
    }
}

static int unload(void **unused G_GNUC_UNUSED)
{
    g_clear_pointer(&f.store, store_free);
    return 0;
}

// Loads a shared object, as a dynamic loader is.
static void load_with_entry(const struct machine *machine, uint64_t entry_addr, const char *code)
{
    Elf64_Ehdr header = {
        .e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64,
                    G_BYTE_ORDER == G_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = machine->elf_machine,
        .e_version = EV_CURRENT,
        .e_entry = entry_addr,
        .e_phoff = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
    };
    Elf64_Phdr segment = {PT_LOAD, PF_R | PF_X, 0, BASE, BASE, END - BASE, END - BASE, 1};
    uint8_t image[END - BASE];
    memset(image, machine == &x86 ? 0xcc : 0, sizeof image);
    memcpy(image, &header, sizeof header);
    memcpy(image + sizeof header, &segment, sizeof segment);
    put_hex(image + START - BASE, machine->start);
    put_hex(image + CODE - BASE, code);

    unload(NULL);
    f.machine = machine;
    f.store = store_new(&(struct store_options){.search_paths = (const char *[]){NULL}});
    f.binary = image_open(f.store, image, sizeof image, NULL);
    assert_non_null(f.binary);
}

static void load(const struct machine *machine, const char *code)
{
    load_with_entry(machine, START, code);
}

static void reg(unsigned number, uint64_t value)
{
    f.snapshot.known_registers |= UINT64_C(1) << number;
    f.snapshot.registers[number] = value;
}

// Call by rising offset.
static void word(uint64_t offset, uint64_t value)
{
    f.words[f.snapshot.word_count++] = (struct stack_word){SP + offset, value};
}

static void stop_at(uint64_t pc)
{
    f.snapshot = (struct snapshot){.word_size = 8, .sp = SP, .words = f.words};
    reg(f.machine->pc, pc);
}

static bool locate(void *context G_GNUC_UNUSED, uint64_t addr, struct code_place *place)
{
    bool in_file = addr >= BASE && addr < END;
    *place = (struct code_place){.binary = in_file ? f.binary : NULL, .addr = addr};
    return in_file || (addr >= JIT && addr < JIT + 0x1000);
}

static void walk(void)
{
    owned(unwinder) unwinder = unwinder_new();
    struct unwind_process process = {arch_find(f.machine->name, 8), UINT64_MAX >> 16, locate, NULL};
    unwinder_walk(unwinder, &process, &f.snapshot, &f.stack);
}

// The frames after the first.
#define EXPECT(is_whole, ...)                                                                      \
    do {                                                                                           \
        const uint64_t expected[] = {0, __VA_ARGS__};                                              \
        walk();                                                                                    \
        assert_int_equal(f.stack.count, G_N_ELEMENTS(expected));                                   \
        for (unsigned n = 1; n < G_N_ELEMENTS(expected); n++)                                      \
            assert_int_equal(f.stack.frames[n].runtime_addr, expected[n]);                         \
        assert_int_equal(f.stack.whole, is_whole);                                                 \
    } while (0)

// Each step is a PC's offset into the code, and how far above SP the return address then lies.
struct step {
    unsigned pc, depth;
};

static void expect_x86_steps(const char *code, const struct step *steps, size_t count)
{
    load(&x86, code);
    for (size_t i = 0; i < count; i++) {
        stop_at(CODE + steps[i].pc);
        word(steps[i].depth, ROOT);
        EXPECT(true, ROOT - 1);
    }
}

static void test_x86_functions_without_cfi(void **unused G_GNUC_UNUSED)
{
    // _init: sub $8,%rsp; mov; test; je; call *%rax; add $8,%rsp; ret
    const struct step init[] = {{0, 0}, {4, 8}, {11, 8}, {14, 8}, {16, 8}, {18, 8}, {22, 0}};
    expect_x86_steps("4883ec08 488b05adff0100 4885c0 7402 ffd0 4883c408 c3", init,
                     G_N_ELEMENTS(init));
    // lld's PLT. The header: push; jmp *GOT; nop. An entry: jmp *GOT; push $0; jmp header.
    const struct step plt[] = {{0, 8}, {6, 16}, {16, 0}, {22, 0}, {27, 8}};
    expect_x86_steps("ff3502200000 ff2504200000 0f1f4000 ff2502200000 6800000000 e9e0ffffff", plt,
                     G_N_ELEMENTS(plt));
}

static void test_aarch64_functions_without_cfi(void **unused G_GNUC_UNUSED)
{
    // paciasp; stp x29,x30,[sp,#-16]!; mov x29,sp; bl; ldp x29,x30,[sp],#16; autiasp; ret
    load(&a64, "3f2303d5 fd7bbfa9 fd030091 00000094 fd7bc1a8 bf2303d5 c0035fd6");
    uint64_t signed_root = ROOT | UINT64_C(0x5a) << 48;
    for (unsigned pc = 0; pc < 28; pc += 4) {
        stop_at(CODE + pc);
        reg(LR, pc == 16 ? CODE + 16 : signed_root);
        if (pc >= 8 && pc <= 16)
            word(8, signed_root);
        EXPECT(true, ROOT - 1);
    }
    // The PLT's header, then an entry.
    load(&a64, "f07bbfa9 10000090 11fe47f9 10e23f91 20021fd6 10000090 110240f9 10020091 20021fd6");
    for (unsigned pc = 0; pc < 36; pc += 4) {
        stop_at(CODE + pc);
        reg(LR, ROOT);
        EXPECT(true, ROOT - 1);
    }
}

static void test_inferred_caller_must_follow_a_call(void **unused G_GNUC_UNUSED)
{
    load(&x86, "c3");
    stop_at(CODE);
    word(0, START + 3);
    EXPECT(false);
}

static void test_next_function_is_not_taken_for_this_one(void **unused G_GNUC_UNUSED)
{
    // call abort; then another function: push %rbx; pop %rbx; ret. The word on top is stale.
    load(&x86, "e800000000 53 5b c3");
    stop_at(CODE);
    word(0, CODE + 5);
    word(16, ROOT);
    EXPECT(false);
}

static void test_function_that_never_returns_to_the_root(void **unused G_GNUC_UNUSED)
{
    load(&x86, "e800000000");
    stop_at(CODE);
    word(8, START); // no call precedes it
    word(24, ROOT);
    EXPECT(true, ROOT - 1);
    word(64, CODE + 5);
    EXPECT(false);
}

static void test_x86_function_that_never_returns(void **unused G_GNUC_UNUSED)
{
    // push %r12; push %rbp; push %rbx; call *%rax; test; je 1f; push $1; push $2; call *%rax, which
    // never returns; 1: call *%rax; jmp 1b. The next function: call *%rax; ret.
    load(&x86, "4154 55 53 ffd0 85c0 7406 6a01 6a02 ffd0 ffd0 ebfc ffd0 c3");
    const struct step steps[] = {{0, 0}, {3, 16}, {6, 24}, {14, 40}, {16, 24}, {18, 24}};
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        stop_at(CODE + steps[i].pc);
        for (unsigned offset = 0; offset <= 48; offset += 8)
            word(offset, offset == steps[i].depth ? ROOT : CODE + 22);
        EXPECT(true, ROOT - 1);
    }
    // push %rax; call to a trap; then another function's cold part, whose frame is unknown.
    load(&x86, "50 e840000000 ffd0");
    stop_at(CODE + 6);
    word(8, CODE + 6);
    word(24, ROOT);
    EXPECT(false);
}

static void test_x86_callees_are_read(void **unused G_GNUC_UNUSED)
{
    // push $1; push $2; call 1f; add $24,%rsp; ret; 1: hlt. Only a branch could reach the add.
    load(&x86, "6a01 6a02 e805000000 4883c418 c3 f4");
    stop_at(CODE);
    word(8, CODE + 9);
    word(24, ROOT);
    EXPECT(false);
    // SP is not aligned for a simple callee: call 1f; ret; 1: ret
    load(&x86, "e801000000 c3 c3");
    stop_at(CODE + 6);
    word(0, CODE + 5);
    word(8, ROOT);
    word(16, ROOT);
    EXPECT(true, CODE + 4, ROOT - 1);
    // One that is no leaf may not come back, and the ret be another function: 1: je 2f; call; 2:
    // ret
    load(&x86, "e801000000 c3 7402 ffd0 c3");
    EXPECT(false, CODE + 4);
}

static void test_computed_jumps(void **unused G_GNUC_UNUSED)
{
    // push %rbx; cmp; ja 1f; add; jmp *%rdx; int3; 1: pop %rbx; ret
    load(&x86, "53 83f805 7706 4801ca ffe2 cc 5b c3");
    stop_at(CODE + 6);
    word(0, CODE + 2);
    word(8, ROOT);
    word(16, ROOT);
    EXPECT(true, ROOT - 1);
    // sub sp,sp,#16; 1: ldrb w1,[x0],#1; br x1. Its cases: add sp,sp,#16; ret. And: b 1b.
    load(&a64, "ff4300d1 01144038 20001fd6 ff430091 c0035fd6 fcffff17");
    stop_at(CODE + 4);
    reg(LR, ROOT);
    EXPECT(true, ROOT - 1);
}

static void test_entry_points(void **unused G_GNUC_UNUSED)
{
    // ld.so: mov %rsp,%rdi; call; mov %rax,%r12; call; jmp *%r12. Then another function.
    load_with_entry(&x86, CODE, "4889e7 e800000000 4989c4 e800000000 41ffe4 ebfe");
    for (unsigned pc = 0; pc <= 19; pc++) {
        stop_at(CODE + pc);
        EXPECT(pc < 19);
    }
    // Older linkers give a library the start of its .text as the entry point.
    load_with_entry(&x86, CODE, "31c0 ebfe");
    stop_at(CODE);
    EXPECT(false);
    // Nothing after the call in musl's _start belongs to it.
    load(&x86, "");
    stop_at(ROOT);
    EXPECT(false);
}

static void test_x86_clone(void **unused G_GNUC_UNUSED)
{
    const char *glibc = "b838000000 0f05 4885c0 7c13 7401 c3";
    const char *glibc3 = "b8b3010000 0f05 4885c0 7c18 7401 c3";
    const char *musl = "90909090 90 0f05 85c0 750f 31ed 5f 41ffd1 89c7 31c0 b03c 0f05 f4 c3";
    const struct {
        const char *code;
        unsigned reg;
        uint64_t in_parent, in_child;
    } cases[] = {
        {glibc, RSI, SP - 0x4000, SP},
        {musl, RSI, SP - 0x4000, SP},
        {glibc3, RDI, SP + 64, SP + 0x100000},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        load(&x86, cases[i].code);
        stop_at(CODE + 7);
        word(0, ROOT);
        reg(cases[i].reg, cases[i].in_parent);
        EXPECT(true, ROOT - 1);
        reg(cases[i].reg, cases[i].in_child);
        EXPECT(true);
    }
}

static void test_aarch64_clone(void **unused G_GNUC_UNUSED)
{
    const char *codes[] = {
        "881b80d2 010000d4 1f0000f1 a0000054 4b000054 c0035fd6",
        "881b80d2 010000d4 400000b4 c0035fd6 e103c1a8 20003fd6 a80b80d2 010000d4",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++) {
        load(&a64, codes[i]);
        stop_at(CODE + 8);
        reg(LR, ROOT);
        EXPECT(true, ROOT - 1);
        reg(1, SP);
        EXPECT(true);
    }
}

static void test_riscv_clone(void **unused G_GNUC_UNUSED)
{
    const unsigned ra = 1, a1 = 11;
    load(
        &riscv,
        "9308c00d 73000000 63450500 11c5 8280 2955 6fd03686 0100 8265 2265 8295 9308d005 73000000");
    stop_at(CODE + 8);
    reg(ra, ROOT);
    walk();
    assert_int_equal(f.stack.frames[1].runtime_addr, ROOT - 1);
    reg(a1, SP);
    EXPECT(true);
    reg(riscv.pc, CODE + 24);
    EXPECT(true);
}

static void test_signal_trampolines(void **unused G_GNUC_UNUSED)
{
    // Both the handler and the function that it interrupts are a lone return, at CODE.
    load(&x86, "c3 90 48c7c00f000000 0f05");
    stop_at(CODE);
    word(0, CODE + 2);
    word(8 + 160, SP + 2048);
    word(8 + 168, CODE);
    word(2048, ROOT);
    EXPECT(true, CODE + 2, CODE, ROOT - 1);

    load(&a64, "c0035fd6 681180d2 010000d4");
    stop_at(CODE);
    reg(LR, CODE + 4);
    word(552, ROOT);
    word(560, SP + 8192);
    word(568, CODE);
    EXPECT(true, CODE + 4, CODE, ROOT - 1);
}

static void test_alternate_stack_ends_at_the_interrupted_frame(void **unused G_GNUC_UNUSED)
{
    load(&x86, "c3 90 48c7c00f000000 0f05");
    stop_at(CODE);
    word(0, CODE + 2);
    word(8 + 168, CODE); // the saved SP was scrubbed
    word(2048, ROOT);
    EXPECT(false, CODE + 2, CODE);
}

static void test_aarch64_half_entered_handler(void **unused G_GNUC_UNUSED)
{
    // The interrupted function and the handler, each a lone return. Only LR is yet to be set.
    load(&a64, "c0035fd6 c0035fd6");
    stop_at(CODE + 4);
    reg(a64.fp, SP + 4688);
    reg(LR, ROOT);
    word(552, ROOT);
    word(560, SP + 4704);
    word(568, CODE);
    word(4696, ROOT);
    EXPECT(true, ROOT - 1);
    assert_int_equal(f.stack.frames[0].runtime_addr, CODE);
}

static void test_aarch64_half_restored_registers(void **unused G_GNUC_UNUSED)
{
    load(&a64, "c0035fd6 681180d2 010000d4");
    stop_at(CODE + 12);
    reg(LR, CODE + 4);
    word(552, ROOT);
    word(560, SP + 8192);
    word(568, CODE);
    EXPECT(true, CODE, ROOT - 1);
    reg(LR, ROOT); // SP may have been restored too, and these words be anything
    EXPECT(false);
}

static void test_signal_frames_cannot_loop(void **unused G_GNUC_UNUSED)
{
    load(&x86, "48c7c00f000000 0f05");
    stop_at(CODE);
    word(160, SP + 512);
    word(168, CODE);
    word(512 + 160, SP);
    word(512 + 168, CODE);
    EXPECT(false, CODE, CODE, CODE);
}

static void test_x86_frame_pointers(void **unused G_GNUC_UNUSED)
{
    load(&x86, "");
    stop_at(JIT);
    reg(x86.fp, SP + 32);
    word(32, SP + 64);
    word(40, JIT + 9);
    word(72, ROOT);
    EXPECT(true, JIT + 8, ROOT - 1);

    f.words[0].value = SP + 32; // a loop
    f.words[2].value = JIT + 17;
    EXPECT(false, JIT + 8);
    f.words[1].value = 0x777777; // no mapping
    EXPECT(false);

    // In a prologue, or without a frame, FP is an outer function's.
    const struct stack_word hidden[] = {{0, JIT + 9}, {8, JIT + 9}, {24, ROOT}};
    for (size_t i = 0; i < G_N_ELEMENTS(hidden); i++) {
        stop_at(JIT);
        reg(x86.fp, SP + 64);
        word(hidden[i].addr, hidden[i].value);
        word(72, ROOT);
        EXPECT(false);
    }
}

static void test_aarch64_frame_pointers(void **unused G_GNUC_UNUSED)
{
    // The caller: bl; ldp x29,x30,[sp,#16]; add sp,sp,#48; ret
    load(&a64, "00000094 fd7b41a9 ffc30091 c0035fd6");
    stop_at(JIT);
    reg(a64.fp, SP);
    reg(LR, CODE + 4);
    word(0, SP + 80);
    word(8, CODE + 4);
    word(88, ROOT);
    EXPECT(true, CODE + 3, ROOT - 1);

    reg(LR, JIT + 8); // either a leaf's caller, or left by a call of its own
    EXPECT(false);

    stop_at(JIT); // a leaf
    reg(a64.fp, SP + 16);
    reg(LR, CODE + 4);
    word(24, ROOT);
    EXPECT(true, CODE + 3, ROOT - 1);
}

static void test_riscv_frame_pointers(void **unused G_GNUC_UNUSED)
{
    // The caller keeps none: jal; ld ra,24(sp); addi sp,sp,32; ret
    load(&riscv, "ef000000 e260 0561 8280");
    stop_at(JIT);
    reg(riscv.fp, SP + 32);
    word(16, SP + 64);
    word(24, JIT + 8);
    word(56, CODE + 4);
    word(88, ROOT);
    walk();
    assert_int_equal(f.stack.count, 4);
    assert_int_equal(f.stack.frames[2].runtime_addr, CODE + 3);
    assert_int_equal(f.stack.frames[3].runtime_addr, ROOT - 1);

    reg(riscv.pc, CODE + 64); // compiled code, which may keep anything in s0
    EXPECT(false);
}

static void test_nowhere_to_start(void **unused G_GNUC_UNUSED)
{
    load(&x86, "");
    stop_at(0x777777);
    walk();
    assert_int_equal(f.stack.count, 0);
    assert_false(f.stack.whole);
    assert_int_equal(arch_pc(arch_find("x86_64", 8), &f.snapshot), 0x777777);
    assert_null(arch_find("s390x", 4));
}

static void test_random_code_and_stacks(void **unused G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    for (unsigned round = 0; round < 2000; round++) {
        char code[2 * (END - CODE) + 1] = {0};
        for (size_t i = 0; i + 1 < sizeof code; i++)
            code[i] = "0123456789abcdef"[g_rand_int(rand) % 16];
        load(round % 2 ? &x86 : &a64, code);
        stop_at(g_rand_int_range(rand, CODE, END));
        reg(f.machine->fp, SP + 8 * (g_rand_int(rand) % 16));
        reg(LR, g_rand_int_range(rand, CODE, END));
        for (unsigned i = 0; i < G_N_ELEMENTS(f.words); i++)
            word(8 * i, g_rand_boolean(rand) ? SP + 8 * (g_rand_int(rand) % 16)
                                             : (unsigned)g_rand_int_range(rand, CODE, END));
        walk();
        assert_in_range(f.stack.count, 1, G_N_ELEMENTS(f.words) + 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_x86_functions_without_cfi),
        cmocka_unit_test(test_aarch64_functions_without_cfi),
        cmocka_unit_test(test_inferred_caller_must_follow_a_call),
        cmocka_unit_test(test_next_function_is_not_taken_for_this_one),
        cmocka_unit_test(test_function_that_never_returns_to_the_root),
        cmocka_unit_test(test_x86_function_that_never_returns),
        cmocka_unit_test(test_x86_callees_are_read),
        cmocka_unit_test(test_computed_jumps),
        cmocka_unit_test(test_entry_points),
        cmocka_unit_test(test_x86_clone),
        cmocka_unit_test(test_aarch64_clone),
        cmocka_unit_test(test_riscv_clone),
        cmocka_unit_test(test_signal_trampolines),
        cmocka_unit_test(test_alternate_stack_ends_at_the_interrupted_frame),
        cmocka_unit_test(test_aarch64_half_entered_handler),
        cmocka_unit_test(test_aarch64_half_restored_registers),
        cmocka_unit_test(test_signal_frames_cannot_loop),
        cmocka_unit_test(test_x86_frame_pointers),
        cmocka_unit_test(test_aarch64_frame_pointers),
        cmocka_unit_test(test_riscv_frame_pointers),
        cmocka_unit_test(test_nowhere_to_start),
        cmocka_unit_test(test_random_code_and_stacks),
    };
    return cmocka_run_group_tests(tests, NULL, unload);
}
