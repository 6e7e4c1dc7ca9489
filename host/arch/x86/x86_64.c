#include <capstone/capstone.h>
#include <elf.h>

#include "host/unwind/guess/starts.h"

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP
};

// In the trampoline SP points at a ucontext, whose sigcontext begins 40 bytes in.
#define SLOT(index) (40 + 8 * (index))

static const struct arch_register registers[] = {
    {RAX, 0, SLOT(13)}, {RBX, 1, SLOT(11)}, {RCX, 2, SLOT(14)}, {RDX, 3, SLOT(12)},
    {RSI, 4, SLOT(9)},  {RDI, 5, SLOT(8)},  {RBP, 6, SLOT(10)}, {RSP, 7, SLOT(15)},
    {RIP, 8, SLOT(16)}, {R8, 16, SLOT(0)},  {R9, 17, SLOT(1)},  {R10, 18, SLOT(2)},
    {R11, 19, SLOT(3)}, {R12, 20, SLOT(4)}, {R13, 21, SLOT(5)}, {R14, 22, SLOT(6)},
    {R15, 23, SLOT(7)},
};

static const struct landmark landmarks[] = {
    // __restore_rt of glibc and musl: mov $15,%rax; syscall. The PC is past the end while the
    // kernel restores the registers.
    {"48c7c00f000000 0f05", LANDMARK_SIGRETURN, 0, 9, 0},
    // glibc ends the CFI of clone and clone3 at: syscall; test %rax,%rax; jl; je; ret.
    {"b838000000 0f05 4885c0 7c?? 7401 c3", LANDMARK_CLONE, 5, 14, RSI},
    {"b8b3010000 0f05 4885c0 7c?? 7401 c3", LANDMARK_CLONE3, 5, 14, RDI},
    // musl's __clone: syscall; test %eax,%eax; jne; then xor %ebp,%ebp; pop %rdi; call *%r9.
    {"0f05 85c0 75?? 31ed 5f 41ffd1", LANDMARK_CLONE, 0, 4, RSI},
    {"0f05 85c0 75?? 31ed 5f 41ffd1 89c7 31c0 b03c 0f05", LANDMARK_ROOT, 6, 20, 0},
    // glibc's __start_context, whose CFI claims a caller: mov %rbx,%rsp; mov (%rsp),%rdi; test; je.
    {"4889dc 488b3c24 4885ff 74?? e8???????? 4889c7 e8", LANDMARK_ROOT, 0, 25, 0},
    {"f30f1efa 4889dc 488b3c24 4885ff", LANDMARK_PLANTED_ROOT, 0, 0, 0},
    {0},
};

static const struct entry_code entry_codes[] = {
    // glibc's ld.so, without CFI in Debian 12: mov %rsp,%rdi; call _dl_start; _dl_start_user.
    {"4889e7 e8", true},
    {"f30f1efa 4889e7 e8", true},
    // musl's _start and _dlstart: xor %rbp,%rbp; mov %rsp,%rdi.
    {"4831ed 4889e7", false},
    {0},
};

static const struct arch unwinding = {
    .pads_thunks = true,
    .word_size = 8,
    .sp = RSP,
    .fp = RBP,
    .link = REGISTER_NONE,
    .pc = RIP,
    .record_ends_frame = true,
    .call_alignment = 16,
    .min_signal_frame_bytes = 432,
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .landmarks = landmarks,
    .entry_codes = entry_codes,
    .instruction_alignment = 1,
    .max_call_size = 7, // without prefixes, which do not change what it is
    .paddings =
        (const char *const[]){"90", "cc", "6690", "0f1f", "660f1f", "662e0f1f", "66662e0f1f", NULL},
    .decode = instruction_decode_x86_64,
};

// [endbr64] [bnd] jmp *slot(%rip) [push index; jmp first_stub]
static bool decode_stub(struct cursor code, struct stub *stub)
{
    const uint32_t endbr64 = 0xfa1e0ff3, bnd = 0xf2, jmp_indirect = 0x25ff, push = 0x68;
    const uint8_t *start = code.next;
    bool has_endbr = cursor_take_if(&code, 4, endbr64);
    cursor_take_if(&code, 1, bnd);
    if (!cursor_take_if(&code, 2, jmp_indirect))
        return false;
    int32_t displacement = (int32_t)cursor_uint(&code, 4);
    stub->slot_addr = stub->addr + (code.next - start) + displacement;
    stub->size_bytes = has_endbr || cursor_take_if(&code, 1, push) ? 16 : 8;
    return !code.failed;
}

extern const struct architecture i386_architecture;

const struct architecture x86_64_architecture = {
    .name = "x86_64",
    .packed_calls = PACKED_X86_CALLS,
    .machines = "^x86_64$",
    .word_size = 8,
    .narrow = &i386_architecture,
    .elf_machine = EM_X86_64,
    .is_disassembled = true,
    .capstone_arch = CS_ARCH_X86,
    .capstone_mode = CS_MODE_64,
    .plt = {8, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, false, decode_stub},
    .perf = {7, 8, REGISTER_BIT(7) | REGISTER_BIT(8), 0xff0fff},
    .find_starts = starts_find,
    .unwinding = &unwinding,
};
