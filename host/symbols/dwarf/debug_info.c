#include "host/symbols/dwarf/debug_info.h"

#include <dwarf.h>

#include "host/symbols/dwarf/aranges.h"
#include "host/symbols/dwarf/die_walk.h"
#include "host/symbols/dwarf/functions.h"
#include "host/symbols/dwarf/line_table.h"
#include "host/symbols/dwarf/split_ranges.h"

enum {
    MAX_NESTING = 1024
};

// A unit, a function in it, or a call inlined into either.
struct scope {
    Dwarf_Die die;
    uint64_t start_addr; // of the first range, which is the entry when a cold part was split off
    const struct split_unit *split; // that holds its children, or NULL
    bool is_indexed;
    struct range_map children;       // -> index in `scopes`
    struct range_map lines;          // of a unit
    const struct function *function; // of the others
    const char *call_file;           // of an inlined call
    uint32_t call_line;
};

struct debug_info {
    const struct elf_file *file;
    struct split_files *split;
    struct source_paths *paths;
    struct functions *functions;
    GPtrArray *scopes;
    struct range_map units; // -> index in `scopes`
    uint64_t ranges_left;   // any number of entries could share one long list of ranges
};

struct indexing {
    struct debug_info *info;
    struct scope *parent;
};

static void scope_free(void *pointer)
{
    struct scope *scope = pointer;
    range_map_clear(&scope->children);
    range_map_clear(&scope->lines);
    g_free(scope);
}

// Makes `*scope` at the first live range. Linkers move discarded code to address 0, 1 or -1.
static void add_range(struct debug_info *info, Dwarf_Die *die, struct range range,
                      struct range_map *map, struct scope **scope)
{
    info->ranges_left--;
    if (!range.start || range.start >= range.end || !range_map_find(&info->file->code, range.start))
        return;
    if (!*scope) {
        *scope = g_new(struct scope, 1);
        **scope = (struct scope){.die = *die, .start_addr = range.start};
        g_ptr_array_add(info->scopes, *scope);
    }
    range_map_add(map, range.start, range.end, info->scopes->len - 1);
}

// Both return NULL if the entry has no live code.
static struct scope *add_scope(struct debug_info *info, Dwarf_Die *die, struct range_map *map)
{
    struct scope *scope = NULL;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0;
         info->ranges_left && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        add_range(info, die, (struct range){.start = start, .end = end}, map, &scope);
    return scope;
}

static struct scope *add_child(struct debug_info *info, Dwarf_Die *die, struct scope *parent)
{
    if (!parent->split)
        return add_scope(info, die, &parent->children);
    struct scope *scope = NULL;
    struct split_ranges ranges = split_ranges_of(parent->split, die);
    for (struct range range; info->ranges_left && split_ranges_next(&ranges, &range);)
        add_range(info, die, range, &parent->children, &scope);
    if (scope)
        scope->split = parent->split;
    return scope;
}

// Not dwarf_addrdie: before libdw 0.191 it needs .debug_aranges, which clang leaves out.
static void add_units(struct debug_info *info, Dwarf *dwarf)
{
    owned(aranges) aranges = aranges_new(info->file);
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct range));
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
        if (!die.addr || type == DW_UT_type) // no address for a version that libdw does not know
            continue;
        if (!aranges_of_unit(aranges, dwarf_dieoffset(&die) - dwarf_cuoffset(&die), ranges)) {
            add_scope(info, &die, &info->units);
            continue;
        }
        struct scope *scope = NULL;
        for (size_t i = 0; i < ranges->len && info->ranges_left; i++)
            add_range(info, &die, g_array_index(ranges, struct range, i), &info->units, &scope);
    }
}

struct debug_info *debug_info_new(Dwarf *dwarf, const struct elf_file *file,
                                  struct split_files *split, struct symbol_index *symbols,
                                  GStringChunk *strings)
{
    struct debug_info *info = g_new0(struct debug_info, 1);
    info->file = file;
    info->split = split;
    info->paths = source_paths_new(strings);
    info->functions = functions_new(symbols, info->paths, strings);
    info->scopes = g_ptr_array_new_with_free_func(scope_free);
    info->ranges_left = file->status.st_size;

    add_units(info, dwarf);
    range_map_seal(&info->units);
    return info;
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    range_map_clear(&info->units);
    g_ptr_array_unref(info->scopes);
    functions_free(info->functions);
    source_paths_free(info->paths);
    g_free(info);
}

// Functions may be anywhere: gcc puts a lambda's into its class, within the enclosing function.
static bool add_function(void *context, Dwarf_Die *die, Dwarf_Die *parent G_GNUC_UNUSED)
{
    const struct indexing *indexing = context;
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_subprogram)
        return tag != DW_TAG_inlined_subroutine;
    const struct scope *scope = add_child(indexing->info, die, indexing->parent);
    if (scope)
        functions_note_copy(indexing->info->functions, die, scope->start_addr);
    return true;
}

static bool add_inlined_call(void *context, Dwarf_Die *die, Dwarf_Die *parent G_GNUC_UNUSED)
{
    const struct indexing *indexing = context;
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_inlined_subroutine)
        add_child(indexing->info, die, indexing->parent);
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

static void index_unit(struct debug_info *info, struct scope *unit)
{
    Dwarf_Die root = unit->die;
    unit->split = split_files_load(info->split, &unit->die);
    if (unit->split) {
        root = unit->split->die;
        info->ranges_left += unit->split->entries.left;
        source_paths_join(info->paths, root.cu, unit->die.cu);
    }
    die_walk(&root, add_function, &(struct indexing){info, unit});
    range_map_seal(&unit->children);
    if (dwarf_hasattr(&unit->die, DW_AT_stmt_list))
        line_table_read(info->file, die_number(&unit->die, DW_AT_stmt_list), &unit->lines);
    unit->is_indexed = true;
}

static void index_function(struct debug_info *info, struct scope *scope)
{
    Dwarf_Attribute attribute;
    die_walk(&scope->die, add_inlined_call, &(struct indexing){info, scope});
    range_map_seal(&scope->children);
    scope->function = functions_find(info->functions, &scope->die);
    scope->call_file = source_paths_by_attribute(
        info->paths, dwarf_attr(&scope->die, DW_AT_call_file, &attribute));
    scope->call_line = die_number(&scope->die, DW_AT_call_line);
    scope->is_indexed = true;
}

static struct scope *find_scope(const struct debug_info *info, const struct range_map *map,
                                uint64_t addr)
{
    const struct range *range = range_map_find(map, addr);
    return range ? info->scopes->pdata[range->value] : NULL;
}

// Fills `chain`, outermost first, with the function and the inlined calls around `addr`.
static unsigned find_chain(struct debug_info *info, struct scope *scope, uint64_t addr,
                           const struct scope *chain[MAX_NESTING])
{
    unsigned depth = 0;
    while (depth < MAX_NESTING && (scope = find_scope(info, &scope->children, addr))) {
        if (!scope->is_indexed)
            index_function(info, scope);
        if (!depth || scope->function->name.name)
            chain[depth++] = scope;
    }
    return depth;
}

static struct source_frame innermost_position(struct debug_info *info, const struct scope *unit,
                                              uint64_t addr)
{
    struct line_position position;
    if (!line_table_find(&unit->lines, addr, &position))
        return (struct source_frame){0};
    return (struct source_frame){
        .file = source_paths_by_number(info->paths, unit->die.cu, position.file_number),
        .line = position.line,
    };
}

unsigned debug_info_resolve(struct debug_info *info, uint64_t addr,
                            struct source_frame frames[BINARY_MAX_INLINE_DEPTH])
{
    struct scope *unit = find_scope(info, &info->units, addr);
    frames[0] = (struct source_frame){0};
    if (!unit)
        return 1;
    if (!unit->is_indexed)
        index_unit(info, unit);
    struct source_frame frame = frames[0] = innermost_position(info, unit, addr);

    const struct scope *chain[MAX_NESTING];
    unsigned count = 0;
    for (unsigned depth = find_chain(info, unit, addr, chain); depth-- > 0;) {
        const struct scope *scope = chain[depth];
        frame.name = scope->function->name.name;
        frame.full_name = scope->function->name.full_name;
        frame.decl_file = scope->function->decl_file;
        frame.start_addr = depth ? 0 : scope->start_addr;
        // Too long a chain loses its outer inlined calls; the last frame is the real function.
        if (!depth || count < BINARY_MAX_INLINE_DEPTH - 1)
            frames[count++] = frame;
        frame.file = scope->call_file;
        frame.line = scope->call_line;
    }
    return MAX(count, 1);
}
