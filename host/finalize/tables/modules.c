#include "host/finalize/tables/modules.h"

#include <string.h>

#include "host/result/frame_file.h"
#include "proto/format.h"

struct modules {
    struct store *store;
    struct fetcher fetcher;
    char *target_name;
    GPtrArray *table;
    GHashTable *by_file_id;
};

static void module_free(void *data)
{
    struct module *module = data;
    g_free(module->path);
    g_free(module->problem);
    g_bytes_unref(module->image);
    g_free(module);
}

static struct module *add_module(struct modules *modules, const char *path)
{
    struct module *module = g_new0(struct module, 1);
    module->path = g_strndup(path, PATH_MAX);
    g_ptr_array_add(modules->table, module);
    return module;
}

struct modules *modules_new(struct store *store, struct fetcher fetcher)
{
    struct modules *modules = g_new0(struct modules, 1);
    modules->store = store;
    modules->fetcher = fetcher;
    modules->table = g_ptr_array_new_with_free_func(module_free);
    modules->by_file_id = g_hash_table_new(NULL, NULL);
    add_module(modules, MODULE_NAME_ANONYMOUS)->searched = true;
    add_module(modules, MODULE_NAME_JIT)->searched = true;
    return modules;
}

void modules_free(struct modules *modules)
{
    if (!modules)
        return;
    g_ptr_array_unref(modules->table);
    g_hash_table_unref(modules->by_file_id);
    g_free(modules->target_name);
    g_free(modules);
}

void modules_take_header(struct modules *modules, const Pb__Header *header)
{
    modules->target_name = modules->target_name ?: g_strdup(header->target);
}

uint32_t modules_of_file(const struct modules *modules, uint32_t file_id)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(modules->by_file_id, GUINT_TO_POINTER(file_id)));
}

void modules_add_file(struct modules *modules, const Pb__File *file)
{
    // One that took long to hash comes first without its identity.
    uint32_t known = modules_of_file(modules, file->id);
    if (!file->id || (known && (modules_at(modules, known)->identity.size || !file->identity.len ||
                                file->identity.len > IDENTITY_MAX_BYTES)))
        return;
    g_hash_table_insert(modules->by_file_id, GUINT_TO_POINTER(file->id),
                        GUINT_TO_POINTER(modules->table->len));
    struct module *module = add_module(modules, file->path);
    module->file_id = file->id;
    module->code_bias_plus_1 = file->code_bias_plus_1;
    if (file->image.len)
        module->image = g_bytes_new(file->image.data, file->image.len);
    if (file->identity.len && file->identity.len <= IDENTITY_MAX_BYTES) {
        memcpy(module->identity.bytes, file->identity.data, file->identity.len);
        module->identity.size = file->identity.len;
        module->identity.is_hash = file->identity_is_hash;
    }
}

uint32_t modules_count(const struct modules *modules)
{
    return modules->table->len;
}

const struct module *modules_at(const struct modules *modules, uint32_t index)
{
    return modules->table->pdata[index];
}

const char *modules_name(const struct modules *modules, uint32_t index)
{
    const char *path = modules_at(modules, index)->path;
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

struct fetch {
    const struct fetcher *fetcher;
    const struct module *module;
};

static bool fetch_module(void *context, int fd, GError **error)
{
    const struct fetch *fetch = context;
    GBytes *image = fetch->module->image;
    if (image)
        return frame_file_write(fd, g_bytes_get_data(image, NULL), g_bytes_get_size(image)) ||
               error_fail(error, "cannot write a file in memory.");
    if (fetch->fetcher->fetch(fetch->fetcher->context, fetch->module->file_id, fd, error))
        return true;
    g_autoptr(GError) cause = g_steal_pointer(error);
    return error_fail(error, "cannot fetch %s: %s Give a copy with: sonde finalize -search-dir DIR",
                      fetch->module->path, cause->message);
}

static void search(struct modules *modules, struct module *module)
{
    struct store_request request = {
        .identity = module->identity,
        .target_path = module->path,
        .fetch = modules->fetcher.fetch || module->image ? fetch_module : NULL,
        .fetch_context = &(struct fetch){&modules->fetcher, module},
        .parts = module->image ? (struct parts_source){0} : modules->fetcher.parts,
        .file_id = module->file_id,
        .target_name = modules->target_name,
    };
    g_autoptr(GError) error = NULL;
    module->searched = true;
    module->binary = store_find(modules->store, &request, &error);
    if (error)
        module->problem = g_strdup(error->message);
}

struct binary *modules_find_binary(struct modules *modules, uint32_t index)
{
    struct module *module = modules->table->pdata[index];
    if (!module->searched)
        search(modules, module);
    return module->binary;
}

// The host's copy may hold the code at other offsets, as after patchelf, so addresses are taken
// from the target. They are not the host's after prelink, which leaves the offsets alone.
static bool find_bias(const struct module *module, const struct mapping *mapping, uint64_t *bias)
{
    *bias = module->code_bias_plus_1
                ? mapping->runtime_addr - mapping->file_offset - (module->code_bias_plus_1 - 1)
                : 0;
    return (module->code_bias_plus_1 || binary_has_fixed_addrs(module->binary)) &&
           binary_has_code_in(module->binary, mapping->runtime_addr - *bias, mapping->size_bytes);
}

bool modules_locate(struct modules *modules, const struct address_space *space,
                    uint64_t runtime_addr, struct code_place *place)
{
    const struct mapping *mapping = address_space_find(space, runtime_addr);
    if (!mapping)
        return false;
    struct binary *binary = modules_find_binary(modules, mapping->file);
    uint64_t offset = runtime_addr - mapping->runtime_addr + mapping->file_offset;
    *place = (struct code_place){binary, .module = mapping->file};
    uint64_t bias;
    bool is_held;
    if (binary && find_bias(modules_at(modules, mapping->file), mapping, &bias))
        is_held = binary_holds(binary, place->addr = runtime_addr - bias);
    else
        is_held = binary && binary_offset_to_addr(binary, offset, &place->addr);
    if (!is_held) {
        place->binary = NULL;
        place->addr = mapping->file == MODULE_ANONYMOUS ? runtime_addr : offset;
    }
    return true;
}

// Only code mappings are known, and a file's data follows its code.
const char *modules_variable_at(const struct modules *modules, const struct address_space *space,
                                uint64_t runtime_addr, uint64_t *offset)
{
    size_t above = address_space_search(space, runtime_addr);
    bool is_within = address_space_find(space, runtime_addr); // as where all of it is executable
    const struct mapping *code =
        above || is_within ? address_space_at(space, above - !is_within) : NULL;
    const struct module *module = code ? modules_at(modules, code->file) : NULL;
    if (!module || !module->binary)
        return NULL;
    uint64_t bias;
    return find_bias(module, code, &bias) ||
                   binary_load_bias(module->binary, code->runtime_addr, code->file_offset,
                                    code->size_bytes, &bias)
               ? binary_variable_at(module->binary, runtime_addr - bias, offset)
               : NULL;
}
