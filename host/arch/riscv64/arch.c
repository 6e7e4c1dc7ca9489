#include <capstone/capstone.h>
#include <elf.h>

#include "host/unwind/guess/starts.h"

enum {
    RA = 1,
    SP = 2,
    FP = 8,
    A1 = 11,
    PC = 32 // DWARF has no number for it
};

// In the trampoline SP points at a siginfo (128 bytes) and a ucontext, whose sigcontext begins 176
// bytes in. There, as in perf, the PC stands in for x0.
#define SLOT(index) (128 + 176 + 8 * (index))
#define X(number)                                                                                  \
    {                                                                                              \
        number, number, SLOT(number)                                                               \
    }

static const struct arch_register registers[] = {
    {PC, 0, SLOT(0)},
    X(RA),
    X(SP),
    X(3),
    X(4),
    X(5),
    X(6),
    X(7),
    X(FP),
    X(9),
    X(10),
    X(11),
    X(12),
    X(13),
    X(14),
    X(15),
    X(16),
    X(17),
    X(18),
    X(19),
    X(20),
    X(21),
    X(22),
    X(23),
    X(24),
    X(25),
    X(26),
    X(27),
    X(28),
    X(29),
    X(30),
    X(31),
};

static const struct landmark landmarks[] = {
    // The vDSO's __vdso_rt_sigreturn: li a7,139; ecall.
    {"9308b008 73000000", LANDMARK_SIGRETURN, 0, 8, 0},
    // glibc's clone: li a7,220; ecall; bltz a0; beqz a0; ret.
    {"9308c00d 73000000 63??05?? ??c? 8280", LANDMARK_CLONE, 8, 12, A1},
    // Its __thread_start: ld a1,0(sp); ld a0,8(sp); jalr a1; li a7,93; ecall.
    {"8265 2265 8295 9308d005 73000000", LANDMARK_ROOT, 0, 14, 0},
    // Its __start_context, whose CFI claims a caller: jalr s1; mv a0,s2; beqz s2; jal setcontext.
    {"8294 4a85 63040900 ef", LANDMARK_ROOT, 0, 8, 0},
    {0},
};

static const struct entry_code entry_codes[] = {
    // glibc's ld.so: mv a0,sp; jal _dl_start.
    {"0a85 ef", true},
    {0},
};

static const struct arch unwinding = {
    .word_size = 8,
    .sp = SP,
    .fp = FP,
    .link = RA,
    .pc = PC,
    .record_ends_frame = true,
    .lacks_frame_records = true,
    .generated_fp_bytes = 16,
    .has_plain_prologues = true,
    .min_signal_frame_bytes = 1088,
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .landmarks = landmarks,
    .entry_codes = entry_codes,
    .instruction_alignment = 2,
    .max_call_size = 4,
    .paddings = (const char *const[]){"0100", "13000000", "0000", NULL},
    .decode = instruction_decode_riscv64,
};

// auipc t3, high; ld or lw t3, low(t3); jalr t1, t3; nop
static bool decode_stub(struct cursor code, struct stub *stub)
{
    uint32_t auipc = cursor_uint(&code, 4), load = cursor_uint(&code, 4);
    stub->slot_addr = stub->addr + (int32_t)(auipc & 0xfffff000) + ((int32_t)load >> 20);
    stub->size_bytes = 16;
    return (auipc & 0xfff) == 0xe17 && (load & 0xfefff) == 0xe2e03;
}

static size_t instruction_size(struct cursor code)
{
    return (cursor_uint(&code, 1) & 3) == 3 ? 4 : 2;
}

const struct architecture riscv64_architecture = {
    .name = "riscv64",
    .machines = "^riscv64$",
    .word_size = 8,
    .elf_machine = EM_RISCV,
#if CS_API_MAJOR >= 5
    .is_disassembled = true,
    .capstone_arch = CS_ARCH_RISCV,
    .capstone_mode = CS_MODE_RISCV64 | CS_MODE_RISCVC,
#endif
    .instruction_size = instruction_size,
    .plt = {16, R_RISCV_JUMP_SLOT, R_RISCV_JUMP_SLOT, R_RISCV_IRELATIVE, false, decode_stub},
    .perf = {2, 0, REGISTER_BIT(0) | REGISTER_BIT(2), 0},
    .find_starts = starts_find,
    .unwinding = &unwinding,
};
