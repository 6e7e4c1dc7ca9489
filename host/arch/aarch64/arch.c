#include <capstone/capstone.h>
#include <elf.h>

#include "host/unwind/guess/starts.h"

enum {
    FP = 29,
    LR = 30,
    SP = 31,
    PC = 32,
    VG = 46
};

// In the trampoline SP points at a siginfo (128 bytes) and a ucontext, whose sigcontext begins 176
// bytes in with the fault address. DWARF, perf and the sigcontext number registers alike.
#define X(number)                                                                                  \
    {                                                                                              \
        number, number, 128 + 176 + 8 + 8 * (number)                                               \
    }

static const struct arch_register registers[] = {
    X(0),  X(1),  X(2),  X(3),  X(4),  X(5),  X(6),  X(7),  X(8),  X(9),        X(10), X(11),
    X(12), X(13), X(14), X(15), X(16), X(17), X(18), X(19), X(20), X(21),       X(22), X(23),
    X(24), X(25), X(26), X(27), X(28), X(FP), X(LR), X(SP), X(PC), {VG, VG, 0},
};

static const struct landmark landmarks[] = {
    // The vDSO's __kernel_rt_sigreturn and musl's __restore_rt: mov x8,#139; svc. The PC is past
    // the end while the kernel restores the registers.
    {"681180d2 010000d4", LANDMARK_SIGRETURN, 0, 8, 0},
    // glibc's clone and clone3, whose CFI is the parent's: mov x8,#N; svc; cmp x0,#0; b.eq.
    {"881b80d2 010000d4 1f0000f1 ?0????54", LANDMARK_CLONE, 8, 12, 1},
    {"683680d2 010000d4 1f0000f1 ?0????54", LANDMARK_CLONE3, 8, 12, 10},
    // musl's __clone: svc; cbz x0; ret; then ldp x1,x0,[sp],#16; blr x1; mov x8,#93; svc.
    {"010000d4 400000b4 c0035fd6 e103c1a8", LANDMARK_CLONE, 4, 4, 1},
    {"c0035fd6 e103c1a8 20003fd6 a80b80d2 010000d4", LANDMARK_ROOT, 4, 20, 0},
    // glibc's __startcontext: nop or bti; mov x0,x19; cbnz x0.
    {"?f2?03d5 e00313aa ?0????b5", LANDMARK_PLANTED_ROOT, 0, 0, 0},
    {0},
};

static const struct entry_code entry_codes[] = {
    // glibc's ld.so and _start, whose CFI claims a caller at first: nop or bti; mov x29,#0.
    {"?f2?03d5 1d0080d2", false},
    // ld.so before glibc 2.36: mov x0,sp; bl _dl_start.
    {"e0030091 ??????9?", true},
    // musl's _start and _dlstart: mov x29,#0; mov x30,#0.
    {"1d0080d2 1e0080d2", false},
    {0},
};

static const struct arch unwinding = {
    .word_size = 8,
    .sp = SP,
    .fp = FP,
    .link = LR,
    .pc = PC,
    .constant_registers = REGISTER_BIT(VG),
    .record_ends_frame = false, // gcc puts the locals above it
    .go_push_bytes = 16,
    .min_signal_frame_bytes = 4688,
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .landmarks = landmarks,
    .entry_codes = entry_codes,
    .instruction_alignment = 4,
    .max_call_size = 4,
    .has_plain_prologues = true,
    .splits_prologues = true,
    .paddings = (const char *const[]){"1f2003d5", "00000000", "d4d4d4d4", NULL},
    .decode = instruction_decode_aarch64,
};

// [bti c] adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; [aut?1716] br x17; [nop]
static bool decode_stub(struct cursor code, struct stub *stub)
{
    const uint32_t bti_c = 0xd503245f, autia1716 = 0xd503219f, autib1716 = 0xd50321df;
    const uint32_t br_x17 = 0xd61f0220, nop = 0xd503201f;
    const uint8_t *start = code.next;
    uint64_t adrp_addr = stub->addr + (cursor_take_if(&code, 4, bti_c) ? 4 : 0);
    uint64_t adrp = cursor_uint(&code, 4), ldr = cursor_uint(&code, 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return false;
    cursor_take(&code, 4);
    if (!cursor_take_if(&code, 4, autia1716))
        cursor_take_if(&code, 4, autib1716);
    if (!cursor_take_if(&code, 4, br_x17))
        return false;
    while (cursor_take_if(&code, 4, nop))
        continue;

    const uint64_t sign = 1 << 20;
    uint64_t pages = (((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) ^ sign) - sign;
    stub->slot_addr = ((adrp_addr >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * 8;
    stub->size_bytes = code.next - start;
    return true;
}

extern const struct architecture arm_architecture;

const struct architecture aarch64_architecture = {
    .name = "aarch64",
    .machines = "^(aarch64|arm64)",
    .word_size = 8,
    .narrow = &arm_architecture,
    .packed_calls = PACKED_ARM64_CALLS,
    .elf_machine = EM_AARCH64,
    // perf.data does not say how wide addresses are. Above 48 bits a program has to ask for them.
    .pointer_tag_bits = ~(REGISTER_BIT(48) - 1),
    .is_disassembled = true,
    .capstone_arch = CS_ARCH_ARM64,
    .capstone_mode = CS_MODE_ARM,
    .plt = {4, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, false, decode_stub},
    .perf = {SP, PC, REGISTER_BIT(SP) | REGISTER_BIT(PC) | REGISTER_BIT(VG), REGISTER_BIT(33) - 1},
    .find_starts = starts_find,
    .unwinding = &unwinding,
};
