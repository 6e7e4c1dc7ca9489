#include "host/finalize/sources/heap/points.h"

#include <gelf.h>
#include <string.h>

#include "host/base/message.h"
#include "host/finalize/sources/heap/entries.h"
#include "host/unwind/rules/arch.h"
#include "proto/trace_kind.h"

enum {
    MAX_INSTRUCTIONS = 100000,
    MAX_POINTS = 1024,
    CODE_BYTES = 16, // more than any instruction
};

struct search {
    struct binary *binary;
    const struct arch *arch;
    struct code code;
    GHashTable *entries; // of struct heap_entry, by address
    GHashTable *points;  // by address
    GHashTable *seen;    // addresses
};

// Returns NULL if there is one already.
static Pb__HeapPoint *add_point(struct search *search, uint64_t addr, enum heap_point kind)
{
    if (g_hash_table_contains(search->points, GSIZE_TO_POINTER(addr)))
        return NULL;
    Pb__HeapPoint *point = g_new(Pb__HeapPoint, 1);
    pb__heap_point__init(point);
    struct cursor code = code_at(&search->code, addr);
    const uint8_t *file = (const uint8_t *)elf_rawfile(binary_elf(search->binary), NULL);
    point->kind = kind;
    point->offset = code.left ? code.next - file : 0;
    point->code = (ProtobufCBinaryData){MIN(code.left, CODE_BYTES), (uint8_t *)code.next};
    g_hash_table_insert(search->points, GSIZE_TO_POINTER(addr), point);
    return point;
}

static bool is_x86(const struct search *search)
{
    return search->arch->link == REGISTER_NONE;
}

// `mov %value,(%base)` or `str value, [base]`, of a word that is not on top of the stack.
static bool is_store(const struct search *search, uint64_t addr, unsigned *base, unsigned *value)
{
    struct cursor code = code_at(&search->code, addr);
    uint32_t word = cursor_uint(&code, 4);
    if (!is_x86(search)) {
        *base = word >> 5 & 31;
        *value = word & 31;
        return (word & 0xfffffc00) == 0xf9000000 && *base != 31 && *value != 31;
    }
    unsigned rex = word & 0xff, mode = word >> 22 & 3, low = word >> 16 & 7, last = word >> 24;
    *base = low | (rex & 1) << 3;
    *value = (word >> 19 & 7) | (rex & 4) << 1;
    // %r12 as a base takes an index byte, and %rbp and %r13 take a displacement.
    bool is_plain = low == 4   ? mode == 0 && last == 0x24 && *base == 12
                    : low == 5 ? mode == 1 && last == 0
                               : mode == 0;
    return (word & 0xfffa) == 0x8948 && is_plain;
}

// posix_memalign may never have its block in a register at a return, as in jemalloc. The agent sees
// which of these stores goes to the caller's pointer.
static void add_if_store(struct search *search, uint64_t addr)
{
    unsigned base, value;
    Pb__HeapPoint *point =
        is_store(search, addr, &base, &value) ? add_point(search, addr, HEAP_AT_STORE) : NULL;
    if (point) {
        point->base_register = base;
        point->value_register = value;
    }
}

static struct source_frame function_at(const struct search *search, uint64_t addr)
{
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    return frames[binary_resolve(search->binary, addr, frames) - 1];
}

// A symbol that is not a plain function's start, such as an IFUNC's, is of no use.
static bool find_entry(void *context, const char *name, uint64_t *addr)
{
    const struct search *search = context;
    return binary_symbol_addr(search->binary, name, addr) && code_exists(&search->code, *addr) &&
           function_at(search, *addr).start_addr == *addr &&
           !g_str_has_suffix(function_at(search, *addr).name, "@plt");
}

// A call that never returns can be a function's last instruction.
static bool goes_on(const struct search *search, uint64_t addr, const struct instruction *next)
{
    return next->flow == FLOW_NEXT || next->flow == FLOW_BRANCH ||
           (next->flow == FLOW_CALL && function_at(search, addr + next->size_bytes).start_addr ==
                                           function_at(search, addr).start_addr);
}

// A library calls its own exported functions through stubs too. Returns 0 for another file's.
static uint64_t skip_stub(const struct search *search, uint64_t addr)
{
    if (!g_str_has_suffix(function_at(search, addr).name, "@plt"))
        return addr;
    const char *symbol = binary_symbol_at(search->binary, addr) ?: "";
    g_autofree char *name = g_strndup(symbol, strcspn(symbol, "@"));
    return find_entry((void *)search, name, &addr) ? addr : 0;
}

static bool is_other_entry(const struct search *search, uint64_t addr, uint64_t own_addr)
{
    addr = skip_stub(search, addr);
    return addr != own_addr && g_hash_table_contains(search->entries, GSIZE_TO_POINTER(addr));
}

// Whether each way through it leads to another entry, as in the C++ library's operators. Probes on
// those would only double the cost. An allocator's own operators do the work themselves.
static bool only_forwards(const struct search *search, uint64_t entry_addr)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(pending, entry_addr);
    while (pending->len) {
        uint64_t addr = g_array_index(pending, uint64_t, --pending->len);
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(addr)))
            continue;
        struct instruction next = search->arch->decode(&search->code, addr);
        uint64_t after_addr = addr + next.size_bytes;
        if (next.flow == FLOW_RETURN || next.flow == FLOW_UNKNOWN ||
            g_hash_table_size(seen) > MAX_INSTRUCTIONS)
            return false;
        bool forwards =
            next.flow != FLOW_NEXT && is_other_entry(search, next.target_addr, entry_addr);
        if (!forwards && (next.flow == FLOW_BRANCH || next.flow == FLOW_JUMP))
            g_array_append_val(pending, next.target_addr);
        if ((!forwards || next.flow == FLOW_BRANCH) && goes_on(search, addr, &next))
            g_array_append_val(pending, after_addr);
    }
    return true;
}

// Only along the paths that can run, since a breakpoint anywhere else could be within an
// instruction. It follows tail calls, but not into code that the rest of the program uses all the
// time.
static void add_returns(struct search *search, uint64_t entry_addr, bool with_stores)
{
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(pending, entry_addr);
    while (pending->len && g_hash_table_size(search->seen) < MAX_INSTRUCTIONS) {
        uint64_t addr = g_array_index(pending, uint64_t, --pending->len);
        if (!g_hash_table_add(search->seen, GSIZE_TO_POINTER(addr)))
            continue;
        struct instruction next = search->arch->decode(&search->code, addr);
        uint64_t after_addr = addr + next.size_bytes;
        bool jumps = next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH;
        bool is_memset =
            next.flow == FLOW_JUMP && strstr(function_at(search, next.target_addr).name, "memset");
        uint64_t target_addr = jumps && !is_memset ? skip_stub(search, next.target_addr) : 0;
        // The decoder also takes a jump through the GOT for a return.
        if (next.flow == FLOW_RETURN && (code_matches(&search->code, after_addr - 1, "c3") ||
                                         code_matches(&search->code, addr, "??0?5fd6")))
            add_point(search, addr, HEAP_AT_RETURN);
        if (is_memset)
            add_point(search, addr, HEAP_AT_RETURN_BY_MEMSET);
        if (target_addr)
            g_array_append_val(pending, target_addr);
        if (with_stores)
            add_if_store(search, addr);
        if (goes_on(search, addr, &next))
            g_array_append_val(pending, after_addr);
    }
}

// On x86-64 the kernel emulates a push or a branch, but traps a second time for most others.
// endbr64 and `test %rdi,%rdi` change nothing that is read, so the probe can come after them.
static uint64_t cheapest_entry(const struct search *search, uint64_t addr)
{
    addr += is_x86(search) && code_matches(&search->code, addr, "f30f1efa") ? 4 : 0;
    bool tests = code_matches(&search->code, addr, "4885ff 74") ||
                 code_matches(&search->code, addr, "4885ff 0f84");
    return addr + (tests && is_x86(search) ? 3 : 0);
}

static void add_points(struct search *search)
{
    g_autoptr(GArray) followed = g_array_new(false, false, sizeof(uint64_t));
    GHashTableIter all;
    g_hash_table_iter_init(&all, search->entries);
    for (void *key, *value; g_hash_table_iter_next(&all, &key, &value);) {
        const struct heap_entry *entry = value;
        uint64_t addr = GPOINTER_TO_SIZE(key);
        if (entry->is_operator && only_forwards(search, addr))
            continue;
        add_point(search, cheapest_entry(search, addr), entry->kind);
        // posix_memalign comes last, so that no store is probed in code that malloc shares.
        if (entry->kind == HEAP_AT_POSIX_MEMALIGN)
            g_array_append_val(followed, addr);
        else if (entry->kind != HEAP_AT_FREE)
            g_array_prepend_val(followed, addr);
    }
    for (size_t i = 0; i < followed->len; i++) {
        uint64_t addr = g_array_index(followed, uint64_t, i);
        const struct heap_entry *entry =
            g_hash_table_lookup(search->entries, GSIZE_TO_POINTER(addr));
        add_returns(search, addr, entry->kind == HEAP_AT_POSIX_MEMALIGN);
    }
}

static bool has_loader(Elf *elf)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return false;
}

static enum heap_gap search_binary(struct search *search, const char *path)
{
    Elf *elf = binary_elf(search->binary);
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || gelf_getclass(elf) != ELFCLASS64 ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
        return HEAP_GAP_ARCH;
    search->arch = architecture_of_elf(header.e_machine)->unwinding;
    code_init(&search->code, elf);
    search->code.sparse = binary_sparse_file(search->binary);
    uint64_t misses = sparse_file_misses(search->code.sparse);
    heap_entries_find(find_entry, search, search->entries);
    add_points(search);
    if (sparse_file_misses(search->code.sparse) != misses)
        return HEAP_GAP_UNREADABLE;
    if (g_hash_table_size(search->points) > MAX_POINTS ||
        g_hash_table_size(search->seen) >= MAX_INSTRUCTIONS)
        return HEAP_GAP_TOO_LARGE;
    if (g_hash_table_size(search->points) || has_loader(elf))
        return HEAP_GAP_NONE;
    return binary_quality(search->binary) == SYMBOLS_DYNAMIC && !strstr(path, ".so")
               ? HEAP_GAP_NO_SYMBOLS
               : HEAP_GAP_UNKNOWN_ALLOCATOR;
}

Pb__HeapFile *heap_points_find(struct binary *binary, uint32_t id, const char *path)
{
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL),
                          seen = g_hash_table_new(NULL, NULL),
                          points = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct search search = {binary, .entries = entries, .points = points, .seen = seen};
    Pb__HeapFile file = PB__HEAP_FILE__INIT;
    file.id = id;
    file.gap = binary ? search_binary(&search, path) : HEAP_GAP_UNREADABLE;
    g_autofree Pb__HeapPoint **list = file.points =
        g_new(Pb__HeapPoint *, g_hash_table_size(points));
    GHashTableIter all;
    g_hash_table_iter_init(&all, points);
    for (void *point; !file.gap && g_hash_table_iter_next(&all, NULL, &point);)
        list[file.n_points++] = point;
    return file.gap || file.n_points ? message_copy(&file.base) : NULL;
}
