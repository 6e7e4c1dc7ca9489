#include <capstone/capstone.h>
#include <elf.h>

#include "host/unwind/guess/starts.h"

enum {
    EAX,
    ECX,
    EDX,
    EBX,
    ESP,
    EBP,
    ESI,
    EDI,
    EIP
};

// At the system call of the old trampoline SP points at a sigcontext. In an rt frame the handler's
// three arguments, a siginfo and the head of a ucontext come first.
#define SLOT(index) (4 * (index))
#define RT_WORDS ((12 + 128 + 20) / 4)

static const struct arch_register registers[] = {
    {EAX, 0, SLOT(11)}, {EBX, 1, SLOT(8)}, {ECX, 2, SLOT(10)},
    {EDX, 3, SLOT(9)},  {ESI, 4, SLOT(5)}, {EDI, 5, SLOT(4)},
    {EBP, 6, SLOT(6)},  {ESP, 7, SLOT(7)}, {EIP, 8, SLOT(14)},
};

static const struct landmark landmarks[] = {
    // sigreturn in the vDSO, glibc and musl: pop %eax; mov $119,%eax; int $0x80. Then rt_sigreturn.
    {"58 b877000000 cd80", LANDMARK_SIGRETURN, 0, 0, 1},
    {"b877000000 cd80", LANDMARK_SIGRETURN, 0, 7, 0},
    {"b8ad000000 cd80", LANDMARK_SIGRETURN, 0, 7, RT_WORDS},
    // glibc's clone: int $0x80 and three pops. Its clone3: int $0x80; test %eax,%eax; je.
    {"b878000000 8919 cd80 5f5e5b", LANDMARK_CLONE, 9, 9, ECX},
    {"b8b3010000 cd80 85c0 74", LANDMARK_CLONE3, 7, 9, EBX},
    // The end of glibc's makecontext: lea (%esp,%ebx,4),%esp; cmpl $0,(%esp).
    {"8d249c 833c2400", LANDMARK_PLANTED_ROOT, 0, 0, 0},
    {0},
};

static const struct entry_code entry_codes[] = {
    // glibc's ld.so: mov %esp,%eax; since 2.35 an aligned push of it; call _dl_start.
    {"89e0 83ec0c 50 e8", true},
    {"89e0 e8", true},
    {0},
};

static const struct arch unwinding = {
    .word_size = 4,
    .sp = ESP,
    .fp = EBP,
    .link = REGISTER_NONE,
    .pc = EIP,
    .record_ends_frame = true,
    .min_signal_frame_bytes = 720,
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .landmarks = landmarks,
    .entry_codes = entry_codes,
    .instruction_alignment = 1,
    .max_call_size = 7,
    .paddings =
        (const char *const[]){"90", "cc", "6690", "0f1f", "660f1f", "662e0f1f", "66662e0f1f",
                              "8d7600", "8d742600", "8db600000000", "8db42600000000", NULL},
    .decode = instruction_decode_i386,
};

// [endbr32] jmp *slot or *offset(%ebx) [push index; jmp first_stub]
static bool decode_stub(struct cursor code, struct stub *stub)
{
    const uint32_t endbr32 = 0xfb1e0ff3, jmp_absolute = 0x25ff, jmp_by_ebx = 0xa3ff, push = 0x68;
    bool has_endbr = cursor_take_if(&code, 4, endbr32);
    bool is_relative = cursor_take_if(&code, 2, jmp_by_ebx);
    if (!is_relative && !cursor_take_if(&code, 2, jmp_absolute))
        return false;
    stub->slot_addr = (uint32_t)(cursor_uint(&code, 4) + (is_relative ? stub->got_addr : 0));
    stub->size_bytes = has_endbr || cursor_take_if(&code, 1, push) ? 16 : 8;
    return !code.failed;
}

const struct architecture i386_architecture = {
    .name = "i386",
    .packed_calls = PACKED_X86_CALLS,
    .machines = "^i[3-6]86$",
    .word_size = 4,
    .elf_machine = EM_386,
    .is_disassembled = true,
    .capstone_arch = CS_ARCH_X86,
    .capstone_mode = CS_MODE_32,
    .plt = {8, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, false, decode_stub},
    .perf = {7, 8, REGISTER_BIT(7) | REGISTER_BIT(8), 0},
    .find_starts = starts_find,
    .unwinding = &unwinding,
};
