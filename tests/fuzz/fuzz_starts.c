// Guesses from machine code: where functions start, and the rules that reading them gives. The
// input is an ELF file, or else a byte that chooses the architecture and then code.
#include <string.h>

#include "host/symbols/elf/code_pointers.h"
#include "host/unwind/guess/backscan.h"
#include "host/unwind/guess/entry_scan.h"
#include "host/unwind/guess/scan.h"
#include "tests/fuzz/rules.h"

enum {
    ADDR = 0x10000,
    MAX_CODE_BYTES = 1024, // more only takes longer
};

static void try_rules(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return)
{
    struct rule ahead = {0}, back = {0};
    if (scan_infer(arch, code, pc, is_return, &ahead))
        rules_try(&ahead, arch);
    if (arch->call_alignment
            ? entry_scan_infer(arch, code, pc, is_return, &back)
            : arch->has_plain_prologues && backscan_infer(arch, code, pc, is_return, &back))
        rules_try(&back, arch);
}

static void try_code(const struct architecture *architecture, struct cursor bytes, uint64_t addr,
                     const struct range_map *pointers)
{
    if (!architecture || !architecture->find_starts || !bytes.left)
        return;
    bytes.left = MIN(bytes.left, MAX_CODE_BYTES);
    const struct arch *arch = architecture->unwinding;
    struct range_map starts = {0};
    FUZZ_CHECK(architecture->find_starts(arch, bytes, addr, pointers, &starts));
    for (size_t i = 0; starts.ranges && i < starts.ranges->len; i++)
        FUZZ_CHECK(g_array_index(starts.ranges, struct range, i).start - addr < bytes.left);
    range_map_clear(&starts);

    // Where the code has a call or a computed jump, which take the most reading.
    struct code code = {.segments = {{addr, bytes.left, bytes.next}}, .segment_count = 1};
    for (uint64_t pc = addr, tried = 0; pc - addr < bytes.left && tried < 4;) {
        struct instruction next = arch->decode(&code, pc);
        bool is_call = next.flow == FLOW_CALL;
        if (is_call || next.is_computed) {
            try_rules(arch, &code, pc + (is_call ? next.size_bytes : 0), is_call);
            tried++;
        }
        FUZZ_CHECK(next.size_bytes);
        pc += next.size_bytes;
    }
}

static void try_file(const struct elf_file *file, Elf *elf G_GNUC_UNUSED)
{
    struct range_map pointers = {0};
    code_pointers_read(file, 0, &pointers);
    uint64_t addr = file->header.e_entry;
    try_code(architecture_of_elf(file->header.e_machine), elf_file_read_from(file, addr), addr,
             &pointers);
    range_map_clear(&pointers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0) {
        rules_open(data, size, try_file);
        return 0;
    }
    unsigned count = 1;
    while (architectures[count])
        count++;
    struct cursor in = cursor_over(data, size, false);
    const struct architecture *architecture = architectures[cursor_uint(&in, 1) % count];
    try_code(architecture, in, ADDR, &(struct range_map){0});
    return 0;
}
