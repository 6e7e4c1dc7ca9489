#include "host/finalize/sources/waits/sync_objects.h"

#include <inttypes.h>

#include "host/base/pair_map.h"

struct object {
    struct sync_clues clues;
    uint32_t label;
};

struct sync_objects {
    struct builder *builder;
    struct pair_map labels;
    GArray *all;
};

struct sync_objects *sync_objects_new(struct builder *builder)
{
    struct sync_objects *objects = g_new0(struct sync_objects, 1);
    objects->builder = builder;
    objects->all = g_array_new(false, false, sizeof(struct object));
    return objects;
}

void sync_objects_free(struct sync_objects *objects)
{
    if (!objects)
        return;
    pair_map_release(&objects->labels);
    g_array_unref(objects->all);
    g_free(objects);
}

uint32_t sync_objects_find(struct sync_objects *objects, const struct sync_clues *clues)
{
    bool added;
    uint32_t *label =
        pair_map_slot(&objects->labels, (uint64_t)clues->site.stack << 32 | clues->kernel_stack,
                      clues->variable ? (uintptr_t)clues->variable ^ clues->offset << 44
                                      : clues->is_futex | clues->site.kind << 1,
                      &added);
    if (added)
        g_array_append_vals(objects->all,
                            &(struct object){*clues, *label = builder_add_label(objects->builder)},
                            1);
    return *label;
}

// CPython builds it of a condition variable, which is the only one in its global state.
static bool is_interpreter_lock(const struct sync_clues *clues)
{
    return clues->site.kind == WAIT_CONDITION && !g_strcmp0(clues->variable, "_PyRuntime");
}

static enum wait_kind choose_kind(const struct builder *builder, const struct sync_clues *clues)
{
    enum wait_kind kernel = wait_kind_of_kernel_stack(builder, clues->kernel_stack);
    enum wait_kind user = clues->site.kind == WAIT_SPIN ? WAIT_OTHER : clues->site.kind;
    // These can strike in any call.
    if (kernel == WAIT_STOPPED || (kernel == WAIT_PAGE_FAULT && user != WAIT_IO))
        return kernel;
    // No condition variable has its futex first: the wait has gone on to take the mutex again.
    if ((user == WAIT_CONDITION && clues->variable && !clues->offset) || is_interpreter_lock(clues))
        return WAIT_MUTEX;
    return user ?: kernel ?: clues->is_futex ? WAIT_FUTEX : WAIT_OTHER;
}

// Only the simpler objects have their futex at their start, so only they can be told apart within
// one variable.
static char *name_of(enum wait_kind kind, const struct sync_clues *clues)
{
    if (!clues->variable || kind < WAIT_FUTEX || kind > WAIT_BARRIER)
        return g_strdup_printf("%s in %s", wait_kind_name(kind), clues->site.code);
    if (is_interpreter_lock(clues))
        return g_strdup("Python's GIL");
    uint64_t offset = kind == WAIT_FUTEX                             ? clues->offset
                      : kind == WAIT_MUTEX || kind == WAIT_SEMAPHORE ? clues->offset & ~UINT64_C(7)
                                                                     : 0;
    return offset ? g_strdup_printf("%s+%#" PRIx64, clues->variable, offset)
                  : g_strdup(clues->variable);
}

void sync_objects_name(struct sync_objects *objects)
{
    for (size_t i = 0; i < objects->all->len; i++) {
        const struct object *object = &g_array_index(objects->all, struct object, i);
        enum wait_kind kind = choose_kind(objects->builder, &object->clues);
        g_autofree char *name = name_of(kind, &object->clues);
        Pb__Label *label = builder_row(objects->builder, TABLE_LABELS, object->label);
        label->name = builder_text(objects->builder, name);
        label->detail = (char *)wait_kind_name(kind);
    }
}
