#include "host/symbols/dwarf/source_paths.h"

#include <dwarf.h>
#include <string.h>

struct source_paths {
    GStringChunk *strings;
    GHashTable *units; // Dwarf_CU -> struct unit_files
};

struct unit_files {
    Dwarf_Files *files;
    const char *comp_dir;
    size_t count;
    const char *paths[]; // filled on demand
};

struct source_paths *source_paths_new(GStringChunk *strings)
{
    struct source_paths *paths = g_new(struct source_paths, 1);
    paths->strings = strings;
    paths->units = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return paths;
}

void source_paths_free(struct source_paths *paths)
{
    if (!paths)
        return;
    g_hash_table_unref(paths->units);
    g_free(paths);
}

static struct unit_files *read_unit_files(Dwarf_CU *unit)
{
    Dwarf_Die die;
    Dwarf_Files *files;
    size_t count;
    if (!dwarf_cu_die(unit, &die, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&die, &files, &count) != 0)
        return g_new0(struct unit_files, 1);
    struct unit_files *result = g_malloc0(sizeof *result + count * sizeof result->paths[0]);
    Dwarf_Attribute attribute;
    result->files = files;
    result->count = count;
    result->comp_dir = dwarf_formstring(dwarf_attr(&die, DW_AT_comp_dir, &attribute));
    return result;
}

// Unlike g_canonicalize_filename, leaves a relative path relative: reproducible builds have them.
static char *tidy_path(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (char **part = parts; *part; part++) {
        bool can_go_up = kept->len && !g_str_equal(kept->pdata[kept->len - 1], "..");
        if (g_str_equal(*part, "..") && can_go_up)
            g_ptr_array_remove_index(kept, kept->len - 1);
        else if (**part && !g_str_equal(*part, "."))
            g_ptr_array_add(kept, *part);
    }
    g_ptr_array_add(kept, NULL);
    g_autofree char *joined = g_strjoinv("/", (char **)kept->pdata);
    return g_strconcat(path[0] == '/' ? "/" : "", joined, NULL);
}

static char *full_path(const char *comp_dir, const char *name)
{
    // libdw has already put the directory, even a relative one, before the files that lie in it.
    if (name[0] == '/' || !comp_dir ||
        (g_str_has_prefix(name, comp_dir) && name[strlen(comp_dir)] == '/'))
        return tidy_path(name);
    g_autofree char *path = g_build_filename(comp_dir, name, NULL);
    return tidy_path(path);
}

void source_paths_join(struct source_paths *paths, Dwarf_CU *split, Dwarf_CU *skeleton)
{
    g_hash_table_insert(paths->units, split, read_unit_files(skeleton));
}

const char *source_paths_by_number(struct source_paths *paths, Dwarf_CU *unit, uint64_t number)
{
    struct unit_files *files = g_hash_table_lookup(paths->units, unit);
    if (!files) {
        files = read_unit_files(unit);
        g_hash_table_insert(paths->units, unit, files);
    }
    if (number >= files->count)
        return NULL;
    if (!files->paths[number]) {
        const char *name = dwarf_filesrc(files->files, number, NULL, NULL);
        if (!name || g_str_equal(name, "???")) // file 0 before DWARF 5
            return NULL;
        g_autofree char *path = full_path(files->comp_dir, name);
        files->paths[number] = g_string_chunk_insert_const(paths->strings, path);
    }
    return files->paths[number];
}

// Not dwarf_decl_file: in libdw 0.188 it refuses file 0, which is clang's main file in DWARF 5.
const char *source_paths_by_attribute(struct source_paths *paths, Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    if (dwarf_formudata(attribute, &number) != 0)
        return NULL;
    return source_paths_by_number(paths, attribute->cu, number);
}
