#include "host/symbols/disassembler.h"

#include <capstone/capstone.h>
#include <gelf.h>

#include "host/base/architecture.h"
#include "host/symbols/elf/sparse_file.h"

enum {
    MAX_READ_BYTES = 24, // an instruction, or the six that is_thumb looks at
    MAX_CALL_BYTES = 15,
    MAX_FUNCTION_BYTES = 256 << 10,
};

struct disassembler {
    struct binary *binary;
    const struct architecture *arch;
    csh handle; // if it is disassembled
};

// Empty if that part of a sparse binary is missing.
static struct cursor code_at(struct binary *binary, uint64_t addr)
{
    Elf *elf = binary_elf(binary);
    size_t file_size = 0;
    const char *file = elf_rawfile(elf, &file_size);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t into = addr - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && into < segment.p_filesz && segment.p_offset < file_size &&
            into < file_size - segment.p_offset) {
            uint64_t offset = segment.p_offset + into;
            uint64_t size = MIN(MIN(segment.p_filesz - into, file_size - offset), MAX_READ_BYTES);
            if (!sparse_file_need(binary_sparse_file(binary), offset, size))
                break;
            return cursor_over(file + offset, size, false);
        }
    }
    return cursor_over(NULL, 0, false);
}

// A stripped file does not say. Most ARM instructions have the condition "always", a function's
// first one nearly without fail, and none begins like either of Thumb's pushes.
static bool is_thumb(struct binary *binary, uint64_t start_addr)
{
    struct cursor code = code_at(binary, start_addr);
    uint32_t first = cursor_uint(&code, 4), half = first & 0xffff;
    if (start_addr % 4 || first >> 28 < 0xe || half >> 9 == 0x5a || half == 0xe92d)
        return true;
    unsigned unconditional = 0;
    for (int i = 0; i < 5; i++)
        unconditional += cursor_uint(&code, 4) >> 28 == 0xe;
    return unconditional < 2;
}

struct disassembler *disassembler_new(struct binary *binary, uint64_t start_addr)
{
    GElf_Ehdr header;
    const struct architecture *arch =
        gelf_getehdr(binary_elf(binary), &header) ? architecture_of_elf(header.e_machine) : NULL;
    if (!arch || (!arch->is_disassembled && !arch->instruction_size))
        return NULL;
    if (arch->capstone_arch == CS_ARCH_ARM && binary_sparse_file(binary) &&
        !code_at(binary, start_addr).left)
        return NULL;
    struct disassembler made = {.binary = binary, .arch = arch};
    int mode = arch->capstone_arch == CS_ARCH_ARM && is_thumb(binary, start_addr)
                   ? CS_MODE_THUMB
                   : arch->capstone_mode;
    return !arch->is_disassembled || cs_open(arch->capstone_arch, mode, &made.handle) == CS_ERR_OK
               ? g_memdup2(&made, sizeof made)
               : NULL;
}

void disassembler_free(struct disassembler *disassembler)
{
    if (disassembler && disassembler->arch->is_disassembled)
        cs_close(&disassembler->handle);
    g_free(disassembler);
}

char *disassembler_read(struct disassembler *disassembler, uint64_t addr, size_t *size)
{
    struct cursor code = code_at(disassembler->binary, addr);
    if (code.left && !disassembler->arch->is_disassembled) {
        *size = disassembler->arch->instruction_size(code);
        return g_strdup("");
    }
    cs_insn *instruction;
    if (!code.left ||
        !cs_disasm(disassembler->handle, code.next, MIN(code.left, 16), addr, 1, &instruction))
        return NULL;
    char *text = g_strchomp(g_strconcat(instruction->mnemonic, " ", instruction->op_str, NULL));
    *size = instruction->size;
    cs_free(instruction, 1);
    return text;
}

static bool is_call(const char *text)
{
    static const char *const calls[] = {"call ", "bnd call ", "notrack call ", "bl ",  "blr",
                                        "blx ",  "jal",       "bal ",          "bras", "basr "};
    for (size_t i = 0; text && i < G_N_ELEMENTS(calls); i++)
        if (g_str_has_prefix(text, calls[i]))
            return true;
    return false;
}

uint64_t disassembler_call_start(struct disassembler *disassembler, uint64_t return_addr)
{
    uint64_t found_addr = 0;
    for (size_t wanted = 2, size = 0; wanted <= MAX_CALL_BYTES; wanted++) {
        if (!code_at(disassembler->binary, return_addr - wanted).left)
            return 0;
        g_autofree char *text = disassembler_read(disassembler, return_addr - wanted, &size);
        if (!is_call(text) || size != wanted)
            continue;
        if (found_addr)
            return 0;
        found_addr = return_addr - wanted;
    }
    return found_addr;
}

// 0 unless it is a direct call.
static uint64_t target_of(const char *text)
{
    static const char *const calls[] = {"call 0x", "bl #0x", "blx #0x", "brasl %r14, 0x"};
    for (size_t i = 0; text && i < G_N_ELEMENTS(calls); i++)
        if (g_str_has_prefix(text, calls[i]))
            return g_ascii_strtoull(text + strlen(calls[i]), NULL, 16);
    return 0;
}

static uint64_t start_of_function(struct binary *binary, uint64_t addr)
{
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    return frames[binary_resolve(binary, addr, frames) - 1].start_addr;
}

uint64_t disassembler_call_target(struct binary *binary, uint64_t return_addr)
{
    owned(disassembler) disassembler =
        disassembler_new(binary, start_of_function(binary, return_addr - 1));
    for (size_t wanted = 4, size = 0; disassembler && wanted <= 6; wanted++) {
        g_autofree char *text = disassembler_read(disassembler, return_addr - wanted, &size);
        if (size == wanted && target_of(text))
            return target_of(text);
    }
    return 0;
}

bool disassembler_is_only_call(struct binary *binary, uint64_t return_addr, uint64_t callee_addr)
{
    uint64_t start_addr = start_of_function(binary, return_addr - 1), addr = start_addr;
    uint64_t target_addr = start_of_function(binary, callee_addr);
    uint64_t misses = sparse_file_misses(binary_sparse_file(binary));
    owned(disassembler) disassembler = disassembler_new(binary, start_addr);
    bool is_found = false;
    for (size_t size; disassembler && start_of_function(binary, addr) == start_addr; addr += size) {
        g_autofree char *text = disassembler_read(disassembler, addr, &size);
        size = text ? size : 4; // constants among ARM's instructions
        bool is_match = target_addr && target_of(text) == target_addr;
        if ((is_match && addr + size != return_addr) || addr - start_addr > MAX_FUNCTION_BYTES)
            return false;
        is_found |= is_match;
    }
    return is_found && sparse_file_misses(binary_sparse_file(binary)) == misses;
}
