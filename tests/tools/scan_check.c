// scan_check ARCH FILE [back|rest]: infers a rule for the instructions of a binary that has CFI as
// if it had none, and compares the two. With `back` it does so from the prologue, and with `rest`
// only where scanning ahead finds nothing. Prints the counts as JSON, and the first differences on
// stderr.
#include "host/symbols/store.h"
#include "host/unwind/guess/backscan.h"
#include "host/unwind/guess/entry_scan.h"
#include "host/unwind/guess/listing.h"
#include "host/unwind/guess/scan.h"
#include "host/unwind/rules/registers.h"
#include "host/unwind/tables/cfi.h"
#include "tests/tools/image.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MAX_SHOWN = 40,
    RUN_BYTES = 16, // of differences that lie closer together, only the first is shown
};

struct check {
    const struct arch *arch;
    struct code code;
    Dwarf_CFI *cfi;
    enum {
        AHEAD,
        BACK,
        REST
    } method;
    uint64_t last_wrong_addr;
    unsigned shown, places, inferred, compared, wrong;
};

// Restates a slot at the CFA in terms of the register that the CFA rests on.
static struct recipe without_cfa(const struct rule *rule, struct recipe recipe)
{
    if (recipe.base == REGISTER_CFA) {
        recipe.base = rule->cfa.base;
        recipe.offset += rule->cfa.offset;
    }
    return recipe;
}

// Whether both are slots off one register, but not the same slot. A value can also be in a
// register and a slot at once, so nothing else can be compared without running the code.
static bool slots_differ(struct recipe a, struct recipe b)
{
    return a.load && b.load && a.base == b.base && a.offset != b.offset;
}

static bool rules_differ(const struct arch *arch, const struct rule *cfi, const struct rule *scan)
{
    for (unsigned i = 0; i < cfi->saved_count; i++)
        if (cfi->saved[i].target == arch->fp &&
            slots_differ(without_cfa(cfi, cfi->saved[i]), scan->saved[0]))
            return true;
    return cfi->cfa.offset - (int32_t)arch->save_area_bytes != scan->cfa.offset ||
           slots_differ(without_cfa(cfi, cfi->return_addr), scan->return_addr);
}

static bool infer(const struct check *check, uint64_t pc, bool is_return, struct rule *rule)
{
    const struct arch *arch = check->arch;
    if (check->method != BACK && scan_infer(arch, &check->code, pc, is_return, rule))
        return check->method == AHEAD;
    if (check->method == AHEAD)
        return false;
    if (arch->call_alignment)
        return entry_scan_infer(arch, &check->code, pc, is_return, rule);
    return backscan_infer(arch, &check->code, pc, is_return, rule);
}

static void check_place(struct check *check, uint64_t pc, bool is_return)
{
    struct rule cfi = {0}, scan = {0};
    if (!cfi_decode(check->cfi, check->arch, pc - is_return, &cfi) || cfi.kind != RULE_CALL)
        return;
    check->places++;
    if (!infer(check, pc, is_return, &scan))
        return;
    check->inferred++;
    if (cfi.cfa.ops || cfi.cfa.base != scan.cfa.base)
        return;
    check->compared++;
    if (!rules_differ(check->arch, &cfi, &scan))
        return;
    check->wrong++;
    bool is_new = pc - check->last_wrong_addr > RUN_BYTES;
    check->last_wrong_addr = pc;
    if (is_new && check->shown++ < MAX_SHOWN)
        fprintf(stderr, "%" PRIx64 "%s: CFA is r%u%+d by CFI and %+d by scanning\n", pc,
                is_return ? " (return)" : "", cfi.cfa.base, cfi.cfa.offset, scan.cfa.offset);
}

// The padding after a jump never runs, and the CFI that happens to cover it means nothing. So after
// one, checking resumes at the next place that an earlier instruction jumps to, or after a call.
// Padding after a call that never returns does not run either.
static void check_section(struct check *check, const GElf_Shdr *section)
{
    g_autoptr(GHashTable) targets = g_hash_table_new(NULL, NULL);
    enum flow previous = FLOW_NEXT;
    bool reached = true;
    for (uint64_t pc = section->sh_addr; pc - section->sh_addr < section->sh_size;) {
        struct instruction instruction = check->arch->decode(&check->code, pc);
        reached |= previous == FLOW_CALL || g_hash_table_contains(targets, GSIZE_TO_POINTER(pc));
        if (reached &&
            (previous == FLOW_CALL || !listing_is_padding(check->arch, &check->code, pc)))
            check_place(check, pc, previous == FLOW_CALL);
        previous = instruction.flow;
        if (previous == FLOW_JUMP || previous == FLOW_BRANCH)
            g_hash_table_add(targets, GSIZE_TO_POINTER(instruction.target_addr));
        reached &= previous == FLOW_NEXT || previous == FLOW_CALL || previous == FLOW_BRANCH;
        pc += instruction.size_bytes;
    }
}

int main(int argc, char **argv)
{
    struct check check = {.arch =
                              argc >= 3 ? arch_find(argv[1], 8) ?: arch_find(argv[1], 4) : NULL};
    elf_version(EV_CURRENT);
    int fd = check.arch ? open(argv[2], O_RDONLY) : -1;
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!elf) {
        fprintf(stderr, "usage: scan_check ARCH FILE [back|rest]\n");
        return 2;
    }
    check.method = argc == 3 ? AHEAD : g_str_equal(argv[3], "rest") ? REST : BACK;
    owned(store) store = store_new(&(struct store_options){.search_paths = (const char *[]){NULL}});
    size_t size;
    const char *bytes = elf_rawfile(elf, &size);
    code_init(&check.code, elf);
    check.code.binary = image_open(store, bytes, size, NULL);
    Elf *stand_in = cfi_stand_in_new(elf);
    check.cfi = dwarf_getcfi_elf(stand_in ?: elf);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            check_section(&check, &header);
    printf("{\"places\": %u, \"inferred\": %u, \"compared\": %u, \"wrong\": %u}\n", check.places,
           check.inferred, check.compared, check.wrong);
    dwarf_cfi_end(check.cfi);
    cfi_stand_in_free(stand_in);
    elf_end(elf);
    close(fd);
    return 0;
}
