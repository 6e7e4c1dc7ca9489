#include "host/finalize/sources/data_maps.h"

#include "proto/format.h"

enum {
    // The kernel reports a fault before the growth that it causes.
    STACK_GROWTH_BYTES = 8 << 20
};

struct data_maps {
    const struct finalize_context *context;
    GHashTable *spaces; // by process row; a mapping's file is its label
};

static void space_free(void *space)
{
    address_space_release(space);
    g_free(space);
}

struct data_maps *data_maps_new(const struct finalize_context *context)
{
    struct data_maps maps = {context, g_hash_table_new_full(NULL, NULL, NULL, space_free)};
    return g_memdup2(&maps, sizeof maps);
}

void data_maps_free(struct data_maps *maps)
{
    if (maps)
        g_hash_table_unref(maps->spaces);
    g_free(maps);
}

static struct address_space *space_of(struct data_maps *maps, const struct thread *thread)
{
    void *key = GUINT_TO_POINTER(threads_row(maps->context->threads, thread)->process);
    struct address_space *space = g_hash_table_lookup(maps->spaces, key);
    if (!space)
        g_hash_table_insert(maps->spaces, key, space = g_new0(struct address_space, 1));
    return space;
}

void data_maps_take_event(struct data_maps *maps, const Pb__Event *event)
{
    struct threads *threads = maps->context->threads;
    if (event->kind == PB__EVENT__KIND__FORK && event->pid != event->parent_pid &&
        threads_known(threads, event->parent_tid) && g_hash_table_size(maps->spaces))
        address_space_copy(space_of(maps, threads_find(threads, event->tid)),
                           space_of(maps, threads_known(threads, event->parent_tid)));
}

void data_maps_take_record(struct data_maps *maps, const struct trace_record *record)
{
    if (record->kind != TRACE_DATA_MAP)
        return;
    g_autofree char *path = g_strndup(record->text, record->text_bytes),
                    *base = g_path_get_basename(path);
    const char *name = g_str_has_prefix(path, "//") || !*path ? MODULE_NAME_ANONYMOUS : base;
    uint64_t below_bytes =
        g_str_equal(name, "[stack]") ? MIN(record->values[0], STACK_GROWTH_BYTES) : 0;
    address_space_map(
        space_of(maps, threads_find(maps->context->threads, record->tid)),
        &(struct mapping){record->values[0] - below_bytes, record->values[1] + below_bytes, 0,
                          builder_detailed_label(maps->context->builder, name, name)});
}

uint32_t data_maps_label(struct data_maps *maps, const struct thread *thread,
                         const struct address_space *code, uint64_t addr)
{
    struct builder *builder = maps->context->builder;
    const struct mapping *of_code = address_space_find(code, addr),
                         *data = address_space_find(space_of(maps, thread), addr);
    g_autofree char *module =
        of_code ? g_path_get_basename(modules_at(maps->context->modules, of_code->file)->path)
                : NULL;
    const char *mapping =
        module
            ?: data ? ((Pb__Label *)builder_row(builder, TABLE_LABELS, data->file))->name
                    : FUNCTION_UNKNOWN;
    uint64_t offset;
    return builder_detailed_label(
        builder, modules_variable_at(maps->context->modules, code, addr, &offset) ?: mapping,
        mapping);
}
