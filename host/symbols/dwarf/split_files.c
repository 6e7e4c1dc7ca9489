#include "host/symbols/dwarf/split_files.h"

#include <dwarf.h>
#include <inttypes.h>

#define PACKAGE_SUFFIX ".dwp"

struct split_files {
    const struct debug_search *search;
    const struct file_set *files;
    struct elf_file *package; // the first one that had a unit
    GPtrArray *units;
    bool warned;
};

struct split_files *split_files_new(const struct debug_search *search, const struct file_set *files)
{
    struct split_files *split = g_new(struct split_files, 1);
    *split = (struct split_files){
        .search = search,
        .files = files,
        .units = g_ptr_array_new_with_free_func((GDestroyNotify)split_unit_free),
    };
    return split;
}

void split_files_free(struct split_files *split)
{
    if (!split)
        return;
    g_ptr_array_unref(split->units);
    elf_file_free(split->package);
    g_free(split);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static const char *dwo_link(Dwarf_Die *skeleton)
{
    const char *link = text_of(skeleton, DW_AT_dwo_name);
    return link ? link : text_of(skeleton, DW_AT_GNU_dwo_name);
}

// Unlike the compiler's, this name is unique.
static char *dwo_name_by_id(Dwarf_Die *skeleton)
{
    return g_strdup_printf("%016" PRIx64 ".dwo", split_unit_id(skeleton));
}

static GPtrArray *dwo_paths(const struct split_files *split, Dwarf_Die *skeleton)
{
    const char *link = dwo_link(skeleton), *dir = text_of(skeleton, DW_AT_comp_dir);
    g_autofree char *name = dwo_name_by_id(skeleton);
    g_autofree char *beside = g_path_get_dirname(split->files->debug->path);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    debug_files_add_namesakes(split->search, paths, name);
    debug_files_add_namesakes(split->search, paths, link);
    g_ptr_array_add(paths,
                    dir && link[0] != '/' ? g_build_filename(dir, link, NULL) : g_strdup(link));
    g_ptr_array_add(paths, g_build_filename(beside, link, NULL));
    return paths;
}

static GPtrArray *package_paths(const struct split_files *split)
{
    const char *owners[] = {split->files->debug->path, split->files->code->path,
                            split->search->target_path};
    g_autofree char *name = identity_to_file_name(split->search->identity, PACKAGE_SUFFIX);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    debug_files_add_namesakes(split->search, paths, name);
    for (size_t i = 0; i < G_N_ELEMENTS(owners); i++) {
        char *path = g_strconcat(owners[i], PACKAGE_SUFFIX, NULL);
        debug_files_add_namesakes(split->search, paths, path);
        g_ptr_array_add(paths, path);
    }
    return paths;
}

// Takes over `candidates`.
static struct split_unit *first_match(const struct split_files *split, GPtrArray *candidates,
                                      Dwarf_Die *skeleton)
{
    g_autoptr(GPtrArray) paths = candidates;
    struct split_unit *unit = NULL;
    for (size_t i = 0; i < paths->len && !unit; i++) {
        owned(elf_file) file = elf_file_open(paths->pdata[i]);
        unit = file ? split_unit_new(file, split->files->debug, skeleton) : NULL;
    }
    return unit;
}

static struct split_unit *find_unit(struct split_files *split, Dwarf_Die *skeleton)
{
    if (!dwo_link(skeleton))
        return NULL;
    struct split_unit *unit = NULL;
    if (split->package)
        unit = split_unit_new(split->package, split->files->debug, skeleton);
    if (!unit)
        unit = first_match(split, dwo_paths(split, skeleton), skeleton);
    if (!unit && !split->package && (unit = first_match(split, package_paths(split), skeleton)))
        split->package = elf_file_share(unit->file);
    if (!unit && !split->warned) {
        split->warned = true;
        notifier_say(split->search->notifier, NOTICE_WARNING,
                     "cannot show the inlined functions of %s: its split debug file %s is missing "
                     "or from another build. Add the directory of the .dwo files or the .dwp file "
                     "with -search-dir.",
                     split->search->target_path, dwo_link(skeleton));
    }
    return unit;
}

const struct split_unit *split_files_load(struct split_files *split, Dwarf_Die *skeleton)
{
    struct split_unit *unit = find_unit(split, skeleton);
    if (!unit)
        return NULL;
    // A program can have more units than sonde may have descriptors.
    if (unit->file != split->package)
        elf_file_stop_reading(unit->file);
    g_ptr_array_add(split->units, unit);
    return unit;
}

bool split_files_each(struct split_files *split, Dwarf *dwarf, split_file_visitor *visit,
                      void *context)
{
    Dwarf_Die die;
    for (Dwarf_CU *each = NULL; dwarf_get_units(dwarf, each, &each, NULL, NULL, &die, NULL) == 0;) {
        owned(split_unit) unit = die.addr ? find_unit(split, &die) : NULL;
        if (!unit || unit->file == split->package)
            continue;
        g_autofree char *name = dwo_name_by_id(&die);
        if (!visit(context, unit->file, name))
            return false;
    }
    g_autofree char *name = identity_to_file_name(split->search->identity, PACKAGE_SUFFIX);
    return !split->package || visit(context, split->package, name);
}
