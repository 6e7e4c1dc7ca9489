#include "host/finalize/tables/stacks.h"

#include "host/base/message.h"
#include "host/base/pair_map.h"
#include "host/symbols/languages/demangle.h"
#include "proto/format.h"

// Where a frame's address belongs: one of the first two, or a module's number above the flags.
enum {
    SPACE_MARKER = 0,
    SPACE_KERNEL = 1,
    SPACE_USER = 1 << 1,
    SPACE_IN_BINARY = 1 << 2, // the address is the binary's own
    SPACE_GUESSED = 1 << 3,
    SPACE_RENAMED = 1 << 4, // the address is that of its name
    SPACE_MODULE_SHIFT = 5,
};

struct stacks {
    struct builder *builder;
    const struct modules *modules;
    struct pair_map location_rows, module_rows;
    GArray *kernel_locations, *jit_locations;
    GTree *kernel_symbols; // each its own key
};

static int compare_symbols(const void *a, const void *b, void *unused)
{
    (void)unused;
    const Pb__KernelSymbol *first = a, *second = b;
    return (first->addr < second->addr) - (first->addr > second->addr);
}

struct stacks *stacks_new(struct builder *builder, const struct modules *modules)
{
    struct stacks *stacks = g_new0(struct stacks, 1);
    stacks->builder = builder;
    stacks->modules = modules;
    stacks->kernel_locations = g_array_new(false, false, sizeof(uint32_t));
    stacks->jit_locations = g_array_copy(stacks->kernel_locations);
    stacks->kernel_symbols = g_tree_new_full(compare_symbols, NULL, message_free, NULL);
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    pair_map_release(&stacks->location_rows);
    pair_map_release(&stacks->module_rows);
    g_array_unref(stacks->kernel_locations);
    g_array_unref(stacks->jit_locations);
    g_tree_unref(stacks->kernel_symbols);
    g_free(stacks);
}

// A module that is no file: the kernel, one of its modules, or the home of the markers.
static uint32_t intern_named_module(struct stacks *stacks, const char *name, bool is_kernel)
{
    Pb__Module module = PB__MODULE__INIT;
    module.name = builder_text(stacks->builder, name);
    module.is_kernel = is_kernel;
    bool added;
    uint32_t *row = pair_map_slot(&stacks->module_rows, (uintptr_t)module.name, is_kernel, &added);
    if (added)
        *row = builder_add(stacks->builder, TABLE_MODULES, &module.base);
    return *row;
}

static uint32_t intern_module(struct stacks *stacks, uint32_t index)
{
    bool added;
    uint32_t *row = pair_map_slot(&stacks->module_rows, 0, index, &added);
    if (!added)
        return *row;
    const struct module *source = modules_at(stacks->modules, index);
    struct builder *builder = stacks->builder;
    g_autofree char *name = g_path_get_basename(source->path);
    Pb__Module module = PB__MODULE__INIT;
    module.name = builder_text(builder, name);
    module.path = builder_text(builder, source->path);
    module.identity.len = source->identity.size;
    module.identity.data = builder_bytes(builder, source->identity.bytes, source->identity.size);
    module.identity_is_hash = source->identity.is_hash;
    module.problem = builder_text(builder, source->problem ?: "");
    if (source->binary)
        module.symbols = PB__MODULE__SYMBOLS__DYNAMIC + binary_quality(source->binary);
    else if (index > MODULE_JIT)
        module.symbols = PB__MODULE__SYMBOLS__MISSING;
    return *row = builder_add(builder, TABLE_MODULES, &module.base);
}

static void name_plainly(struct stacks *stacks, uint32_t location, uint32_t module,
                         const char *name)
{
    builder_name_location(stacks->builder, location, module,
                          &(struct source_frame){.name = name, .full_name = name}, 1);
}

// Without a binary not even the bounds of functions are known, so the module stands for them all.
static void name_after_module(struct stacks *stacks, uint32_t location, uint32_t module)
{
    const char *name = ((Pb__Module *)builder_row(stacks->builder, TABLE_MODULES, module))->name;
    g_autofree char *bracketed = g_strdup_printf(*name == '[' ? "%s" : "[%s]", name);
    name_plainly(stacks, location, module, bracketed);
}

static uint32_t add_location(struct stacks *stacks, uint32_t space, uint64_t addr,
                             const char *marker)
{
    Pb__Location row = PB__LOCATION__INIT;
    row.addr = marker ? 0 : addr;
    row.guessed = (space & SPACE_GUESSED) != 0;
    uint32_t location = builder_add(stacks->builder, TABLE_LOCATIONS, &row.base);
    if (marker) {
        bool is_kernel = space & SPACE_KERNEL;
        name_plainly(stacks, location,
                     intern_named_module(stacks, is_kernel ? "vmlinux" : MODULE_NONE, is_kernel),
                     marker);
    } else if (space == SPACE_KERNEL) {
        g_array_append_val(stacks->kernel_locations, location);
    } else if (space >> SPACE_MODULE_SHIFT == MODULE_JIT) {
        g_array_append_val(stacks->jit_locations, location);
    } else if (!(space & SPACE_IN_BINARY)) {
        name_after_module(stacks, location, intern_module(stacks, space >> SPACE_MODULE_SHIFT));
    } else {
        uint32_t index = space >> SPACE_MODULE_SHIFT;
        struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
        unsigned count = binary_resolve(modules_at(stacks->modules, index)->binary, addr, frames);
        builder_name_location(stacks->builder, location, intern_module(stacks, index), frames,
                              count);
    }
    return location;
}

static uint32_t push(struct stacks *stacks, uint32_t caller, uint32_t space, uint64_t addr,
                     const char *marker)
{
    bool added;
    uint32_t *location = pair_map_slot(&stacks->location_rows, addr, space, &added);
    if (added)
        *location = add_location(stacks, space, addr, marker);
    return builder_add_stack(stacks->builder, caller, *location);
}

uint32_t stacks_push_user(struct stacks *stacks, uint32_t caller, const struct unwind_frame *frame)
{
    const struct code_place *place = &frame->place;
    return push(stacks, caller,
                place->module << SPACE_MODULE_SHIFT | SPACE_USER |
                    (place->binary ? SPACE_IN_BINARY : 0) | (frame->guessed ? SPACE_GUESSED : 0),
                place->addr, NULL);
}

uint32_t stacks_push_kernel(struct stacks *stacks, uint32_t caller, uint64_t addr)
{
    return push(stacks, caller, SPACE_KERNEL, addr, NULL);
}

uint32_t stacks_push_kernel_name(struct stacks *stacks, uint32_t caller, const char *name)
{
    g_autofree char *bare = g_strndup(name, demangle_length_without_clone(name));
    const char *kept = builder_text(stacks->builder, *bare ? bare : "[vmlinux]");
    return push(stacks, caller, SPACE_KERNEL | SPACE_RENAMED, (uintptr_t)kept, kept);
}

uint32_t stacks_push_marker(struct stacks *stacks, uint32_t caller, const char *name)
{
    return push(stacks, caller, SPACE_MARKER, (uintptr_t)name, name);
}

uint32_t stacks_intern_user(struct stacks *stacks, const struct unwind_stack *user, unsigned first)
{
    uint32_t stack = user->whole ? 0 : stacks_push_marker(stacks, 0, FUNCTION_TRUNCATED);
    if (!user->count)
        return user->helper ? stacks_push_kernel_name(stacks, stack, user->helper)
                            : stacks_push_marker(stacks, stack, FUNCTION_UNKNOWN);
    for (unsigned i = user->count; i-- > first;)
        stack = stacks_push_user(stacks, stack, &user->frames[i]);
    return user->helper && !first ? stacks_push_kernel_name(stacks, stack, user->helper) : stack;
}

// If the binary has a function of that name, the two must share their row.
static struct source_frame find_namesake(struct binary *binary, const char *name)
{
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    uint64_t addr;
    const struct source_frame *real = binary && binary_symbol_addr(binary, name, &addr)
                                          ? &frames[binary_resolve(binary, addr, frames) - 1]
                                          : NULL;
    if (!real || !g_str_equal(real->name, name))
        return (struct source_frame){.name = name, .full_name = name};
    return (struct source_frame){.name = name,
                                 .full_name = real->full_name,
                                 .decl_file = real->decl_file,
                                 .start_addr = real->start_addr};
}

uint32_t stacks_push_renamed(struct stacks *stacks, uint32_t caller,
                             const struct unwind_frame *frame, const char *name)
{
    uint32_t space = frame->place.module << SPACE_MODULE_SHIFT | SPACE_USER | SPACE_RENAMED;
    bool added;
    uint32_t *location = pair_map_slot(&stacks->location_rows, (uintptr_t)name, space, &added);
    if (added) {
        Pb__Location row = PB__LOCATION__INIT;
        row.addr = frame->place.addr;
        *location = builder_add(stacks->builder, TABLE_LOCATIONS, &row.base);
        struct source_frame function = find_namesake(frame->place.binary, name);
        builder_name_location(stacks->builder, *location,
                              intern_module(stacks, frame->place.module), &function, 1);
    }
    return push(stacks, caller, space, (uintptr_t)name, NULL);
}

uint32_t stacks_push_script(struct stacks *stacks, uint32_t caller, const char *module,
                            const struct source_frame *frame)
{
    g_autofree char *place =
        g_strdup_printf("%s\n%s\n%u", frame->full_name, frame->file, frame->line);
    uintptr_t key = (uintptr_t)builder_text(stacks->builder, place);
    bool added;
    uint32_t *location = pair_map_slot(&stacks->location_rows, key, SPACE_RENAMED, &added);
    if (added) {
        Pb__Location row = PB__LOCATION__INIT;
        row.addr = MAX(frame->line, 1);
        *location = builder_add(stacks->builder, TABLE_LOCATIONS, &row.base);
        builder_name_location(stacks->builder, *location,
                              intern_named_module(stacks, module, false), frame, 1);
    }
    return push(stacks, caller, SPACE_RENAMED, key, NULL);
}

void stacks_name_generated(struct stacks *stacks, stacks_describer *describe, void *context)
{
    for (size_t i = 0; i < stacks->jit_locations->len; i++) {
        uint32_t location = g_array_index(stacks->jit_locations, uint32_t, i);
        Pb__Location *row = builder_row(stacks->builder, TABLE_LOCATIONS, location);
        struct source_frame frame;
        row->addr = describe(context, row->addr, &frame);
        if (frame.name)
            builder_name_location(stacks->builder, location, intern_module(stacks, MODULE_JIT),
                                  &frame, 1);
        else
            name_after_module(stacks, location, intern_module(stacks, MODULE_ANONYMOUS));
    }
}

void stacks_add_kernel_symbol(struct stacks *stacks, const Pb__KernelSymbol *symbol)
{
    // Code that was loaded during the run is named again at the end, and that counts.
    Pb__KernelSymbol last = {.addr = symbol->addr + symbol->size_bytes - 1};
    for (GTreeNode *node; symbol->size_bytes &&
                          (node = g_tree_lower_bound(stacks->kernel_symbols, &last)) &&
                          ((Pb__KernelSymbol *)g_tree_node_key(node))->addr > symbol->addr;)
        g_tree_remove(stacks->kernel_symbols, g_tree_node_key(node));
    g_tree_replace(stacks->kernel_symbols, message_copy(&symbol->base), NULL);
}

// The kernel's own code, as it was linked.
struct image {
    struct binary *binary; // NULL if it was not found
    uint64_t start_addr, end_addr, shift;
};

static struct image find_image(struct stacks *stacks, struct store *store, const Pb__Hello *hello)
{
    struct identity identity = {.size = MIN(hello->kernel_build_id.len, IDENTITY_MAX_BYTES)};
    if (!identity.size || !hello->kernel_text_addr)
        return (struct image){0};
    memcpy(identity.bytes, hello->kernel_build_id.data, identity.size);
    struct image image = {.binary = store_find_kernel(store, &identity)};
    const char *symbol = *hello->kernel_text_symbol ? hello->kernel_text_symbol : "_stext";
    uint64_t symbol_addr;
    if (!image.binary || !binary_symbol_addr(image.binary, symbol, &symbol_addr) ||
        !binary_symbol_addr(image.binary, "_stext", &image.start_addr) ||
        !binary_symbol_addr(image.binary, "_etext", &image.end_addr))
        return (struct image){0};
    image.shift = hello->kernel_text_addr - symbol_addr;
    Pb__Module *module =
        builder_row(stacks->builder, TABLE_MODULES, intern_named_module(stacks, "vmlinux", true));
    module->identity = (ProtobufCBinaryData){
        identity.size, builder_bytes(stacks->builder, identity.bytes, identity.size)};
    module->symbols = PB__MODULE__SYMBOLS__DYNAMIC + binary_quality(image.binary);
    return image;
}

static void name_from_symbols(struct stacks *stacks, uint32_t location, uint64_t addr)
{
    // The tree is in falling order, so this is the last symbol at or below the address.
    GTreeNode *node = g_tree_lower_bound(stacks->kernel_symbols, &(Pb__KernelSymbol){.addr = addr});
    const Pb__KernelSymbol *symbol = node ? g_tree_node_key(node) : NULL;
    if (!symbol || addr - symbol->addr >= symbol->size_bytes) {
        name_after_module(stacks, location, intern_named_module(stacks, "vmlinux", true));
        return;
    }
    uint32_t module =
        intern_named_module(stacks, *symbol->module ? symbol->module : "vmlinux", true);
    g_autofree char *name = g_strndup(symbol->name, demangle_length_without_clone(symbol->name));
    struct source_frame frame = {.name = name, .full_name = name, .start_addr = symbol->addr};
    builder_name_location(stacks->builder, location, module, &frame, 1);
}

void stacks_name_kernel(struct stacks *stacks, struct store *store, const Pb__Hello *hello)
{
    struct image image = hello && stacks->kernel_locations->len ? find_image(stacks, store, hello)
                                                                : (struct image){0};
    for (size_t i = 0; i < stacks->kernel_locations->len; i++) {
        uint32_t location = g_array_index(stacks->kernel_locations, uint32_t, i);
        Pb__Location *row = builder_row(stacks->builder, TABLE_LOCATIONS, location);
        if (row->addr - image.shift - image.start_addr >= image.end_addr - image.start_addr) {
            name_from_symbols(stacks, location, row->addr);
            continue;
        }
        row->addr -= image.shift;
        struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
        unsigned count = binary_resolve(image.binary, row->addr, frames);
        builder_name_location(stacks->builder, location,
                              intern_named_module(stacks, "vmlinux", true), frames, count);
    }
}

void stacks_note_gaps(struct stacks *stacks)
{
    for (uint32_t i = 0; i < modules_count(stacks->modules); i++) {
        const struct binary *binary = modules_at(stacks->modules, i)->binary;
        g_autofree char *gaps = binary ? binary_describe_gaps(binary) : NULL;
        if (!gaps)
            continue;
        Pb__Module *row = builder_row(stacks->builder, TABLE_MODULES, intern_module(stacks, i));
        row->problem = builder_text(stacks->builder, gaps);
    }
}
