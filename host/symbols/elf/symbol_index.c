#include "host/symbols/elf/symbol_index.h"

#include <inttypes.h>
#include <string.h>

#include "host/base/address_sort.h"
#include "host/base/architecture.h"
#include "host/base/memory_limit.h"
#include "host/symbols/elf/arm_starts.h"
#include "host/symbols/elf/code_pointers.h"
#include "host/symbols/elf/plt.h"
#include "host/symbols/elf/symbol_table.h"
#include "host/symbols/languages/folded.h"
#include "proto/format.h"

enum {
    MAX_NAME_BYTES = 1 << 14, // longer names are cut
    MAX_ALIAS_BYTES = 256,
    MAX_FETCHED_GAP_BYTES = 32 << 10, // of code without names, over a slow link
};

struct symbol {
    uint64_t addr, size_bytes;
    const char *text; // not terminated at `length` if a version follows
    uint16_t length;
    uint8_t type, binding;
    bool is_obsolete; // kept for old programs only, as glibc's cfree is
    bool is_stub;
};

// The names of a symbol, made when it is first hit.
struct symbol_names {
    const char *raw;
    struct function_name readable;
    bool are_several;
};

struct symbol_index {
    const struct elf_file *code;
    GStringChunk *strings;
    GArray *symbols;            // struct symbol
    struct symbol_names *names; // parallel to `symbols`
    struct range_map by_addr;   // -> index in `symbols`
    const struct eh_frame *unwound;
    struct range_map starts;   // of functions whose ends are unknown
    GHashTable *swept;         // a struct range_map of guessed starts, by the start of each gap
    struct range_map pointers; // to code, read with the first gap
    bool lacks_starts, has_merged, has_read_pointers;
    bool is_runtime;          // such a library has many aliases, and is not linked to fold
    GHashTable *public_names; // internal alias -> public name
};

static struct symbol *symbol_at(const struct symbol_index *index, size_t i)
{
    return &g_array_index(index->symbols, struct symbol, i);
}

static void set_text(struct symbol *symbol, const char *text)
{
    size_t length = strnlen(text, MAX_NAME_BYTES);
    const char *version = memchr(text, '@', length);
    symbol->text = text;
    symbol->length = version ? (size_t)(version - text) : length;
    symbol->is_obsolete |= version && version[1] != '@';
}

static const char *intern_name(const struct symbol_index *index, const struct symbol *symbol)
{
    static const char stub_suffix[] = "@plt";
    char name[MAX_NAME_BYTES + sizeof stub_suffix];
    g_strlcpy(mempcpy(name, symbol->text, symbol->length), symbol->is_stub ? stub_suffix : "",
              sizeof stub_suffix);
    return g_string_chunk_insert_const(index->strings, name);
}

static bool names_function(const struct symbol_index *index, const struct symbol *symbol)
{
    if (!symbol->length || g_str_has_prefix(symbol->text, ".L") ||
        !range_map_find(&index->code->code, symbol->addr))
        return false;
    if (symbol->type != STT_NOTYPE)
        return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
    // Assembly often leaves the type out. Not wanted: ARM's and RISC-V's mapping symbols, and
    // labels in the middle of a function.
    if (symbol->text[0] == '$')
        return false;
    uint64_t fde_start =
        symbol->binding == STB_LOCAL ? eh_frame_find(index->unwound, symbol->addr).value : 0;
    return !fde_start || fde_start == symbol->addr;
}

static void read_table(struct symbol_index *index, const struct elf_file *file, unsigned type)
{
    struct symbol_table table = symbol_table_open(file, type);
    for (struct table_symbol found; symbol_table_next(&table, &found);) {
        struct symbol symbol = {
            .addr = found.entry.st_value,
            .size_bytes = found.entry.st_size,
            .type = GELF_ST_TYPE(found.entry.st_info),
            .binding = GELF_ST_BIND(found.entry.st_info),
            .is_obsolete = found.is_obsolete,
        };
        set_text(&symbol, found.text);
        if (found.entry.st_shndx != SHN_ABS && names_function(index, &symbol))
            g_array_append_val(index->symbols, symbol);
    }
}

// Among the names of one address, the lowest is shown. The terms are in order of weight.
static unsigned alias_penalty(const struct symbol *symbol)
{
    unsigned underscores = 0;
    while (underscores < 3 && symbol->text[underscores] == '_')
        underscores++;
    // An IFUNC's address is that of its resolver, which had better go by its own name.
    unsigned type = symbol->type == STT_FUNC ? 0 : symbol->type == STT_GNU_IFUNC ? 1 : 2;
    unsigned binding = symbol->binding == STB_LOCAL ? 2 : symbol->binding == STB_WEAK;
    return !symbol->size_bytes << 7 | type << 5 | symbol->is_obsolete << 4 | underscores << 2 |
           binding;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    if (a->addr != b->addr)
        return a->addr < b->addr ? -1 : 1;
    int order = (int)alias_penalty(a) - (int)alias_penalty(b);
    if (!order)
        order = a->length - b->length;
    return order ? order : memcmp(a->text, b->text, a->length);
}

// Only reserved names give way. Other functions share an address because their code happens to be
// identical, and where one of them is inlined it is still itself.
static void note_alias(struct symbol_index *index, const struct symbol *alias,
                       const struct symbol *best)
{
    if (alias->text[0] != '_' || alias->text[1] == 'Z' || alias->text[1] == 'R' ||
        alias->type != best->type || MAX(alias->length, best->length) > MAX_ALIAS_BYTES)
        return;
    const char *name = intern_name(index, alias), *public_name = intern_name(index, best);
    if (name != public_name)
        g_hash_table_insert(index->public_names, (char *)name, (char *)public_name);
}

// A symbol without a size reaches up to the first sign of something else.
static uint64_t symbol_end(const struct symbol_index *index, const struct symbol *symbol,
                           uint64_t next_addr)
{
    uint64_t section_end = range_map_bounds(&index->code->code, symbol->addr).end;
    if (symbol->size_bytes)
        return symbol->addr + MIN(symbol->size_bytes, section_end - symbol->addr);
    if (index->lacks_starts)
        return symbol->addr; // it could reach over functions that are not known
    uint64_t fde_boundary = eh_frame_find(index->unwound, symbol->addr).end;
    uint64_t next_start = range_map_bounds(&index->starts, symbol->addr + 1).end;
    return MIN(MIN(section_end, fde_boundary), MIN(next_start, next_addr));
}

static void map_symbols(struct symbol_index *index)
{
    size_t count = index->symbols->len;
    uint64_t covered_end = 0;
    for (size_t i = 0, next; i < count; i = next) {
        const struct symbol *best = symbol_at(index, i);
        for (next = i + 1; next < count && symbol_at(index, next)->addr == best->addr; next++)
            note_alias(index, symbol_at(index, next), best);
        if (!best->size_bytes && best->addr < covered_end)
            continue; // a label within a function
        uint64_t next_addr = next < count ? symbol_at(index, next)->addr : UINT64_MAX;
        uint64_t end = symbol_end(index, best, next_addr);
        range_map_add(&index->by_addr, best->addr, end, i);
        covered_end = MAX(covered_end, end);
    }
}

static const char *nameless(const struct symbol_index *index, uint64_t start_addr)
{
    char name[sizeof FUNCTION_NAMELESS + 16];
    g_snprintf(name, sizeof name, FUNCTION_NAMELESS "%" PRIx64, start_addr);
    return g_string_chunk_insert_const(index->strings, name);
}

static struct symbol stub_symbol(const struct symbol_index *index, const struct plt_entry *entry,
                                 const struct range_map *ifuncs)
{
    struct symbol stub = {.addr = entry->addr, .size_bytes = entry->size_bytes, .is_stub = true};
    const struct range *ifunc = range_map_find(ifuncs, entry->resolver_addr);
    if (entry->callee) {
        set_text(&stub, entry->callee);
    } else if (ifunc) {
        set_text(&stub, symbol_at(index, ifunc->value)->text);
    } else {
        stub.text = nameless(index, entry->resolver_addr);
        stub.length = strlen(stub.text);
    }
    return stub;
}

static void map_stubs(struct symbol_index *index)
{
    struct range_map ifuncs = {0};
    for (size_t i = 0; i < index->symbols->len; i++) {
        const struct symbol *symbol = symbol_at(index, i);
        if (symbol->type == STT_GNU_IFUNC)
            range_map_add(&ifuncs, symbol->addr, symbol->addr + 1, i);
    }
    range_map_seal(&ifuncs);

    g_autoptr(GArray) entries = plt_read(index->code);
    for (size_t i = 0; i < entries->len; i++) {
        struct symbol stub =
            stub_symbol(index, &g_array_index(entries, struct plt_entry, i), &ifuncs);
        range_map_add(&index->by_addr, stub.addr, stub.addr + stub.size_bytes, index->symbols->len);
        g_array_append_val(index->symbols, stub);
    }
    range_map_clear(&ifuncs);
}

static void free_starts(void *starts)
{
    range_map_clear(starts);
    g_free(starts);
}

struct symbol_index *symbol_index_new(const struct file_set *files, const struct eh_frame *unwound,
                                      GStringChunk *strings, bool is_runtime)
{
    struct symbol_index *index = g_new0(struct symbol_index, 1);
    index->code = files->code;
    index->strings = strings;
    index->is_runtime = is_runtime;
    index->symbols = g_array_new(false, false, sizeof(struct symbol));
    index->public_names = g_hash_table_new(g_str_hash, g_str_equal);
    index->swept = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, free_starts);
    index->unwound = unwound;
    index->lacks_starts = !files->symbols && files->code->lacks_calls;
    arm_starts_read(files->code, !files->symbols && !index->lacks_starts, &index->starts);
    // Both tables, since a partly stripped .symtab may lack the exports.
    read_table(index, files->symbols ? files->symbols : files->mini, SHT_SYMTAB);
    read_table(index, files->code, SHT_DYNSYM);
    address_sort(index->symbols, compare_symbols);
    map_symbols(index);
    map_stubs(index);
    range_map_seal(&index->by_addr);
    index->names = g_new0(struct symbol_names, index->symbols->len);
    return index;
}

void symbol_index_free(struct symbol_index *index)
{
    if (!index)
        return;
    g_hash_table_unref(index->public_names);
    g_hash_table_unref(index->swept);
    range_map_clear(&index->starts);
    range_map_clear(&index->pointers);
    range_map_clear(&index->by_addr);
    g_free(index->names);
    g_array_unref(index->symbols);
    g_free(index);
}

const char *symbol_index_raw_name(struct symbol_index *index, uint64_t addr)
{
    const struct range *range = range_map_find(&index->by_addr, addr);
    if (!range)
        return NULL;
    struct symbol_names *names = &index->names[range->value];
    if (!names->raw)
        names->raw = intern_name(index, symbol_at(index, range->value));
    return names->raw;
}

// `gap` is code that no symbol and no FDE covers.
static const struct range_map *starts_within(struct symbol_index *index, struct range gap)
{
    const struct elf_file *code = index->code;
    const struct architecture *architecture = architecture_of_elf(code->header.e_machine);
    if (!architecture || !architecture->find_starts) {
        index->has_merged |= index->lacks_starts;
        return &index->starts;
    }
    struct range_map *starts = g_hash_table_lookup(index->swept, &gap.start);
    if (starts)
        return starts;
    uint64_t offset = 0,
             size_bytes = MIN(gap.end - gap.start, elf_file_locate(code, gap.start, &offset));
    bool is_dear = !memory_limit_allows(size_bytes) ||
                   sparse_file_lacking(code->sparse, offset, size_bytes) > MAX_FETCHED_GAP_BYTES;
    struct cursor bytes =
        is_dear ? (struct cursor){0} : elf_file_read_bytes(code, gap.start, size_bytes);
    starts = g_new0(struct range_map, 1);
    if (bytes.left && !index->has_read_pointers) {
        index->has_merged |= !code_pointers_read(code, MAX_FETCHED_GAP_BYTES, &index->pointers);
        index->has_read_pointers = true;
    }
    if (bytes.left && !elf_file_changed(code))
        index->has_merged |= !architecture->find_starts(architecture->unwinding, bytes, gap.start,
                                                        &index->pointers, starts);
    index->has_merged |= is_dear || (code->sparse && !bytes.left);
    range_map_seal(starts);
    g_hash_table_insert(index->swept, g_memdup2(&gap.start, sizeof gap.start), starts);
    return starts;
}

static uint64_t describe_nameless(struct symbol_index *index, uint64_t addr,
                                  struct function_name *name)
{
    struct range gap = eh_frame_find(index->unwound, addr);
    if (gap.value) {
        name->name = name->full_name = nameless(index, gap.value);
        return gap.value;
    }
    const struct range bounds[] = {range_map_bounds(&index->code->code, addr),
                                   range_map_bounds(&index->by_addr, addr)};
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++)
        gap = (struct range){MAX(gap.start, bounds[i].start), MIN(gap.end, bounds[i].end), 0};
    const struct range *start = range_map_find(&index->code->code, addr)
                                    ? range_map_last_started(starts_within(index, gap), addr)
                                    : NULL;
    uint64_t start_addr = MAX(gap.start, start ? start->start : 0);
    name->name = nameless(index, start_addr);
    g_autofree char *marked = g_strconcat(name->name, FUNCTION_GUESSED, NULL);
    name->full_name = g_string_chunk_insert_const(index->strings, marked);
    return start_addr;
}

// Most of a library's aliases are weak, reserved or obsolete. Any other name at the same address
// may be that of a function with the same code.
static bool looks_like_alias(const struct symbol *symbol)
{
    bool is_mangled = symbol->text[0] == '_' && (symbol->text[1] == 'Z' || symbol->text[1] == 'R');
    return symbol->is_obsolete ||
           (!is_mangled && (symbol->binding == STB_WEAK || symbol->text[0] == '_'));
}

GPtrArray *symbol_index_all_names(const struct symbol_index *index, uint64_t addr,
                                  bool with_likely_aliases)
{
    GPtrArray *all = g_ptr_array_new();
    const struct range *range = range_map_find(&index->by_addr, addr);
    if (!range || index->is_runtime)
        return all;
    uint64_t start = symbol_at(index, range->value)->addr;
    for (size_t i = range->value; i < index->symbols->len && symbol_at(index, i)->addr == start;
         i++)
        if (symbol_at(index, i)->type == STT_FUNC && symbol_at(index, i)->size_bytes &&
            (with_likely_aliases || !looks_like_alias(symbol_at(index, i))))
            g_ptr_array_add(all, (char *)intern_name(index, symbol_at(index, i)));
    return all;
}

static const struct symbol_names *names_of(struct symbol_index *index, const struct range *range)
{
    struct symbol_names *names = &index->names[range->value];
    if (names->readable.name)
        return names;
    // The clone "__libc_malloc.cold" has no aliases, but the function that it belongs to has.
    const char *raw = symbol_index_raw_name(index, range->start);
    g_autofree char *original = g_strndup(raw, demangle_length_without_clone(raw));
    const char *public_name =
        g_str_equal(original, raw) ? NULL : symbol_index_public_name(index, original);
    demangle(index->strings, public_name ? public_name : raw, &names->readable);

    g_autoptr(GPtrArray) all = symbol_index_all_names(index, range->start, false);
    names->are_several = folded_name(index->strings, all, &names->readable);
    return names;
}

uint64_t symbol_index_describe(struct symbol_index *index, uint64_t addr,
                               struct function_name *name)
{
    const struct range *range = range_map_find(&index->by_addr, addr);
    if (!range)
        return describe_nameless(index, addr, name);
    *name = names_of(index, range)->readable;
    return symbol_at(index, range->value)->addr;
}

bool symbol_index_has_several_names(struct symbol_index *index, uint64_t addr)
{
    const struct range *range = range_map_find(&index->by_addr, addr);
    return range && names_of(index, range)->are_several;
}

bool symbol_index_may_have_merged(const struct symbol_index *index)
{
    return index->has_merged;
}

const char *symbol_index_public_name(const struct symbol_index *index, const char *name)
{
    return g_hash_table_lookup(index->public_names, name);
}

static bool find_addr(struct symbol_table table, const char *name, uint64_t *addr)
{
    for (struct table_symbol symbol; symbol_table_next(&table, &symbol);) {
        if (g_str_equal(symbol.text, name)) {
            *addr = symbol.entry.st_value;
            return true;
        }
    }
    return false;
}

bool symbol_index_find_addr(const struct file_set *files, const char *name, uint64_t *addr)
{
    return find_addr(symbol_table_open(files->symbols, SHT_SYMTAB), name, addr) ||
           find_addr(symbol_table_open(files->code, SHT_DYNSYM), name, addr);
}
