#include "host/symbols/binary.h"

#include <sys/mman.h>
#include <unistd.h>

#include "host/base/memory_limit.h"
#include "host/base/notifier.h"
#include "host/base/runtime.h"
#include "host/symbols/dwarf/debug_info.h"
#include "host/symbols/dwarf/definitions.h"
#include "host/symbols/elf/compressed.h"
#include "host/symbols/elf/file_set.h"
#include "host/symbols/elf/symbol_index.h"
#include "host/symbols/elf/variables.h"
#include "host/symbols/find/debug_files.h"
#include "host/symbols/languages/folded.h"
#include "proto/format.h"

enum {
    STRING_BLOCK_BYTES = 1 << 14,
    INSTRUCTION_REACH_BYTES = 24,
    MAX_LISTED_BYTES = 256,
};

#define FUNCTION_NOT_FETCHED "[not fetched]"

struct binary {
    struct file_set *files;
    struct identity identity;
    struct debug_search search;
    GStringChunk *strings;
    struct eh_frame *eh_frame;
    struct symbol_index *symbols;
    struct go_table *go;
    struct variables *variables;
    Elf *image;
    bool dwarf_tried;
    Dwarf *dwarf, *alt_dwarf;
    struct split_files *split;
    struct debug_info *debug_info;
    bool definitions_tried;
    GHashTable *definitions; // or NULL
};

// Symbols are read now, while the files are known to be the right ones. DWARF can be a hundred
// times larger, so it waits until it is needed and is checked again then.
struct binary *binary_new(struct file_set *files, const struct debug_search *search)
{
    struct binary *binary = g_new0(struct binary, 1);
    binary->files = files;
    binary->strings = g_string_chunk_new(STRING_BLOCK_BYTES);
    binary->identity = *search->identity;
    binary->search = *search;
    binary->search.identity = &binary->identity;
    binary->search.target_path = g_string_chunk_insert(binary->strings, search->target_path);
    binary->split = split_files_new(&binary->search, files);
    binary->eh_frame = eh_frame_new(files->code);
    g_autofree char *name = g_path_get_basename(search->target_path);
    binary->symbols =
        symbol_index_new(files, binary->eh_frame, binary->strings, runtime_has_module(name));
    binary->go = go_table_new(files->code, binary->strings);
    return binary;
}

void binary_free(struct binary *binary)
{
    if (!binary)
        return;
    g_clear_pointer(&binary->definitions, g_hash_table_unref);
    debug_info_free(binary->debug_info);
    split_files_free(binary->split);
    dwarf_end(binary->dwarf);
    dwarf_end(binary->alt_dwarf);
    elf_end(binary->image);
    go_table_free(binary->go);
    variables_free(binary->variables);
    symbol_index_free(binary->symbols);
    eh_frame_free(binary->eh_frame);
    g_string_chunk_free(binary->strings);
    file_set_free(binary->files);
    g_free(binary);
}

// libdw 0.188 checks where a string starts, but not that it ends within its section.
static bool strings_are_terminated(const struct elf_file *file)
{
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);) {
        if (!g_str_has_suffix(section.name, "debug_str") &&
            !g_str_has_suffix(section.name, "debug_line_str"))
            continue;
        struct cursor bytes = elf_file_read_section(file, &section);
        if (bytes.left && bytes.next[bytes.left - 1])
            return false;
    }
    return true;
}

// libdw reads every debug section here, and never returns to the file.
static Dwarf *open_dwarf(const struct binary *binary, const struct elf_file *file)
{
    bool fits = compressed_sections_fit(file);
    Dwarf *dwarf =
        fits && compressed_unpack_sections(file, cache_for_sections(binary->search.cache))
            ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)
            : NULL;
    const char *problem = NULL;
    if (elf_file_changed(file))
        problem = "the file was overwritten while in use. Finalize again with the build that ran.";
    else if (!fits)
        problem = "it needs more memory than " MEMORY_LIMIT_VARIABLE " allows.";
    else if (!dwarf || !strings_are_terminated(file))
        problem = "it is damaged. Rebuild it, or copy it again.";
    if (!problem)
        return dwarf;
    notifier_say(binary->search.notifier, NOTICE_WARNING, "cannot use the debug data in %s: %s",
                 file->path, problem);
    dwarf_end(dwarf);
    return NULL;
}

Dwarf *binary_dwarf(struct binary *binary)
{
    const struct file_set *files = binary->files;
    if (binary->dwarf_tried || !files->debug)
        return binary->dwarf;
    binary->dwarf_tried = true;
    if (files->alt && !(binary->alt_dwarf = open_dwarf(binary, files->alt)))
        return NULL;
    binary->dwarf = open_dwarf(binary, files->debug);
    if (binary->dwarf && binary->alt_dwarf)
        dwarf_setalt(binary->dwarf, binary->alt_dwarf);
    return binary->dwarf;
}

static GHashTable *definitions_of(struct binary *binary)
{
    if (!binary->definitions_tried)
        binary->definitions = definitions_read(binary->files, binary->dwarf, binary->split);
    binary->definitions_tried = true;
    return binary->definitions;
}

// Mangled names are taken for functions of their own: people seldom write aliases for them.
static bool has_own_body(struct binary *binary, const char *name)
{
    if (g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R"))
        return true;
    g_autofree char *original = g_strndup(name, demangle_length_without_clone(name));
    return !definitions_of(binary) || g_hash_table_contains(binary->definitions, original);
}

// Whether the code is that of several functions of the source, and not one with aliases.
static bool is_folded(struct binary *binary, uint64_t addr)
{
    if (!symbol_index_has_several_names(binary->symbols, addr))
        return false;
    g_autoptr(GPtrArray) names = symbol_index_all_names(binary->symbols, addr, false);
    const char *first = NULL;
    for (size_t i = 0; i < names->len; i++) {
        struct function_name name;
        if (!has_own_body(binary, names->pdata[i]))
            continue;
        demangle(binary->strings, names->pdata[i], &name);
        if (first && !g_str_equal(first, name.full_name))
            return true;
        first = name.full_name;
    }
    return false;
}

// A name that looks like an alias is a folded function's if the debug data gives it a body.
static bool name_hidden_fold(struct binary *binary, uint64_t addr, struct function_name *name)
{
    g_autoptr(GPtrArray) names = symbol_index_all_names(binary->symbols, addr, true);
    if (names->len < 2)
        return false;
    g_autoptr(GPtrArray) plain = symbol_index_all_names(binary->symbols, addr, false);
    if (plain->len == names->len || !definitions_may_be_folded(binary->files->debug) ||
        !definitions_of(binary))
        return false;
    for (size_t i = names->len; i-- > 0;)
        if (!has_own_body(binary, names->pdata[i]))
            g_ptr_array_remove_index_fast(names, i);
    return folded_name(binary->strings, names, name);
}

static unsigned resolve(struct binary *binary, uint64_t addr,
                        struct source_frame frames[BINARY_MAX_INLINE_DEPTH])
{
    unsigned count = go_table_resolve(binary->go, addr, frames);
    if (count)
        return count;
    if (!binary->debug_info && binary_dwarf(binary))
        binary->debug_info = debug_info_new(binary->dwarf, binary->files->debug, binary->split,
                                            binary->symbols, binary->strings);
    count = 1;
    frames[0] = (struct source_frame){0};
    // The lines and the inlined calls of folded functions would be those of just one of them.
    bool has_several = binary->debug_info && is_folded(binary, addr);
    if (binary->debug_info && !has_several)
        count = debug_info_resolve(binary->debug_info, addr, frames);
    struct function_name folded = {0};
    if ((has_several || frames[count - 1].name) && name_hidden_fold(binary, addr, &folded)) {
        count = 1;
        frames[0] = (struct source_frame){0};
    }

    struct source_frame *real = &frames[count - 1];
    if (!real->name) {
        struct function_name name;
        real->start_addr = symbol_index_describe(binary->symbols, addr, &name);
        real->name = folded.name ?: name.name;
        real->full_name = folded.full_name ?: name.full_name;
    }
    return count;
}

unsigned binary_resolve(struct binary *binary, uint64_t addr,
                        struct source_frame frames[BINARY_MAX_INLINE_DEPTH])
{
    uint64_t misses = sparse_file_misses(binary_sparse_file(binary));
    unsigned count = resolve(binary, addr, frames);
    if (sparse_file_misses(binary_sparse_file(binary)) == misses || (!binary->go && frames[0].line))
        return count;
    frames[0] =
        (struct source_frame){.name = FUNCTION_NOT_FETCHED, .full_name = FUNCTION_NOT_FETCHED};
    return 1;
}

bool binary_go_frame(const struct binary *binary, uint64_t addr, struct go_frame *frame)
{
    return go_table_frame(binary->go, addr, frame);
}

uint64_t binary_go_parent(const struct binary *binary, uint64_t addr)
{
    return go_table_parent(binary->go, addr);
}

bool binary_offset_to_addr(const struct binary *binary, uint64_t file_offset, uint64_t *addr)
{
    const GArray *segments = binary->files->code->segments;
    bool found = false;
    for (size_t i = 0; i < segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        uint64_t within = file_offset - segment->p_offset;
        if (segment->p_type != PT_LOAD || within >= segment->p_filesz)
            continue;
        // Bytes that are loaded twice are run from the executable copy.
        if (!found || (segment->p_flags & PF_X))
            *addr = segment->p_vaddr + within;
        if (segment->p_flags & PF_X)
            return true;
        found = true;
    }
    return found;
}

bool binary_holds(const struct binary *binary, uint64_t addr)
{
    return elf_file_locate(binary->files->code, addr, &(uint64_t){0});
}

bool binary_has_code_in(const struct binary *binary, uint64_t addr, uint64_t size_bytes)
{
    const GArray *segments = binary->files->code->segments;
    for (size_t i = 0; i < segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            segment->p_vaddr < addr + size_bytes && addr < segment->p_vaddr + segment->p_filesz)
            return true;
    }
    return false;
}

bool binary_has_fixed_addrs(const struct binary *binary)
{
    return binary->files->code->header.e_type == ET_EXEC;
}

bool binary_load_bias(const struct binary *binary, uint64_t runtime_addr, uint64_t file_offset,
                      uint64_t size_bytes, uint64_t *bias)
{
    const GArray *segments = binary->files->code->segments;
    for (size_t i = 0; i < segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            segment->p_offset < file_offset + size_bytes &&
            file_offset < segment->p_offset + segment->p_filesz) {
            *bias = runtime_addr - file_offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

enum symbol_quality binary_quality(struct binary *binary)
{
    if (binary_dwarf(binary) && binary->files->debug->has_debug_info)
        return SYMBOLS_DEBUG;
    return binary->files->symbols || binary->files->mini ? SYMBOLS_TABLE : SYMBOLS_DYNAMIC;
}

bool binary_uses_original(const struct binary *binary)
{
    return binary->files->has_original;
}

const char *binary_path(const struct binary *binary)
{
    return binary->files->code->path;
}

// A handle of its own, read whole at once: libelf leaks the sections that it read before the whole.
Elf *binary_elf(struct binary *binary)
{
    if (!binary->image) {
        const struct elf_file *code = binary->files->code;
        binary->image =
            code->sparse
                ? elf_memory((char *)sparse_file_bytes(code->sparse), code->status.st_size)
                : elf_begin(code->fd, code->is_cached ? ELF_C_READ_MMAP : ELF_C_READ, NULL);
        elf_rawfile(binary->image, NULL);
    }
    return binary->image;
}

struct sparse_file *binary_sparse_file(const struct binary *binary)
{
    return binary->files->code->sparse;
}

bool binary_need_cfi(struct binary *binary, uint64_t addr)
{
    const struct sparse_file *sparse = binary_sparse_file(binary);
    uint64_t misses = sparse_file_misses(sparse);
    if (sparse)
        eh_frame_find(binary->eh_frame, addr);
    return sparse_file_misses(sparse) == misses;
}

void binary_need_listing(struct binary *binary, uint64_t addr, bool is_call)
{
    const struct elf_file *code = binary->files->code;
    uint64_t offset;
    if (!code->sparse || !elf_file_locate(code, addr, &offset))
        return;
    // Later samples are likely to fall nearby, so this fetches as much as a round trip is worth.
    if (!is_call) {
        sparse_file_need(code->sparse, offset, INSTRUCTION_REACH_BYTES);
        return;
    }
    uint64_t start_addr = symbol_index_describe(binary->symbols, addr, &(struct function_name){0});
    bool needs_start = code->header.e_machine != EM_AARCH64 && // whose instructions have one size
                       addr - start_addr <= MAX_LISTED_BYTES;
    uint64_t before_bytes = MIN(needs_start ? addr - start_addr : INSTRUCTION_REACH_BYTES, offset);
    struct file_range range = {offset - before_bytes, before_bytes + INSTRUCTION_REACH_BYTES, 0};
    if (sparse_file_lacking(code->sparse, range.offset, range.size_bytes))
        sparse_file_need_all(code->sparse, &range, 1);
}

bool binary_knows_start(const struct binary *binary, const struct source_frame *function)
{
    return !g_str_equal(function->name, FUNCTION_NOT_FETCHED) &&
           !(g_str_has_prefix(function->name, FUNCTION_NAMELESS) &&
             symbol_index_may_have_merged(binary->symbols));
}

char *binary_describe_gaps(const struct binary *binary)
{
    const struct file_set *files = binary->files;
    const struct sparse_file *sparse = files->code->sparse;
    GString *text = g_string_new("");
    if (sparse_file_misses(sparse))
        g_string_append_printf(text, "Some stacks end early or lack names, for want of a part: %s ",
                               sparse_file_problem(sparse) ?: "the target was not there to ask.");
    if (files->code->lacks_debug_info && !(files->debug && files->debug->has_debug_info))
        g_string_append(text, "Its debug data would have taken too long, so it has no source lines "
                              "or inlined functions. ");
    if (symbol_index_may_have_merged(binary->symbols))
        g_string_append(text, "Telling its nameless functions apart takes all of its code, so one "
                              "func@0x... may stand for several. ");
    g_strchomp(text->str);
    return g_string_free(text, !text->len);
}

const char *binary_symbol_at(struct binary *binary, uint64_t addr)
{
    return symbol_index_raw_name(binary->symbols, addr);
}

bool binary_symbol_addr(const struct binary *binary, const char *name, uint64_t *addr)
{
    return symbol_index_find_addr(binary->files, name, addr);
}

const char *binary_variable_at(struct binary *binary, uint64_t addr, uint64_t *offset)
{
    binary->variables = binary->variables ?: variables_new(binary->files, binary->strings);
    return variables_find(binary->variables, addr, offset);
}

struct file_visit {
    const struct notifier *notifier;
    binary_file_visitor *visit;
    void *context;
};

static bool visit_file(void *context, const struct elf_file *file, const char *name)
{
    const struct file_visit *visit = context;
    if (!elf_file_changed(file))
        return visit->visit(visit->context, file->fd, name);
    notifier_say(visit->notifier, NOTICE_WARNING,
                 "leaving out %s: it was overwritten while in use. Try again with the build that "
                 "ran.",
                 file->path);
    return true;
}

static bool visit_as(struct file_visit *visit, const struct elf_file *file,
                     const struct identity *identity, const char *suffix)
{
    g_autofree char *name = identity_to_file_name(identity, suffix);
    return visit_file(visit, file, name);
}

static bool visit_parts(struct file_visit *visit, const struct binary *binary)
{
    g_autoptr(GBytes) saved = sparse_file_save(binary_sparse_file(binary));
    const char *name = sparse_file_name(binary_sparse_file(binary));
    size_t size;
    const void *bytes = g_bytes_get_data(saved, &size);
    int fd = memfd_create("sonde-parts", MFD_CLOEXEC);
    bool is_written = write(fd, bytes, size) == (ssize_t)size;
    notifier_say(visit->notifier, NOTICE_WARNING,
                 "%s %s. Pass the directory of the whole file with -search-dir.",
                 is_written ? "taking only the parts that were fetched of"
                            : "for want of memory, leaving out",
                 binary->search.target_path);
    bool goes_on = !is_written || visit->visit(visit->context, fd, name);
    if (fd >= 0)
        close(fd);
    return goes_on;
}

bool binary_each_file(struct binary *binary, binary_file_visitor *visit, void *context)
{
    const struct file_set *files = binary->files;
    const struct identity *identity = &binary->identity;
    struct file_visit each = {binary->search.notifier, visit, context};
    if (files->code->sparse ? !visit_parts(&each, binary)
                            : !visit_as(&each, files->code, identity, ".elf"))
        return false;
    if (files->debug && files->debug != files->code &&
        !visit_as(&each, files->debug, identity, DEBUG_FILE_SUFFIX))
        return false;
    if (files->symbols && files->symbols != files->code && files->symbols != files->debug &&
        !visit_as(&each, files->symbols, identity, SYMBOL_FILE_SUFFIX))
        return false;
    if (files->alt) {
        struct identity alt_identity = elf_file_build_id(files->alt);
        if (!visit_as(&each, files->alt, &alt_identity, DEBUG_FILE_SUFFIX))
            return false;
    }
    return !binary_dwarf(binary) ||
           split_files_each(binary->split, binary->dwarf, visit_file, &each);
}
