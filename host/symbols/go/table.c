#include "host/symbols/go/table.h"

#include <string.h>

#include "host/symbols/go/image.h"

// By the release that brought each layout.
enum version {
    GO_1_2,
    GO_1_16,
    GO_1_18,
    GO_1_20,
};

enum {
    MAX_FUNCTIONS = 1 << 24,
    PIECE_BYTES = 256,
    MAX_TEXT_BYTES = 4096,
    MAX_STEPS = 1 << 18, // of one function's values
    INLINE_INDEX_DATA = 2,
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    // Words of `moduledata`. Releases have added others before the second.
    MODULE_TEXT = 22,
    MODULE_FIRST_DATA_BASE = 38,
    MODULE_LAST_DATA_BASE = 46,
    CHECKED_FUNCTIONS = 16,
    MAX_CLOSURES = 32, // of one function
};

struct go_table {
    struct go_image *image;
    GStringChunk *strings;
    enum version version;
    unsigned word_size, quantum;
    uint64_t function_count, text_addr, data_addr;
    uint64_t names_addr, units_addr, files_addr, values_addr, index_addr, records_addr;
};

struct function {
    uint64_t start_addr, end_addr;
    uint32_t name, sizes, files, lines, inline_indexes, unit; // offsets
    uint8_t flags;
    uint64_t inlines_addr; // 0: nothing is inlined
};

static int version_of(uint32_t magic)
{
    static const uint32_t magics[] = {0xfffffffb, 0xfffffffa, 0xfffffff0, 0xfffffff1};
    for (size_t i = 0; i < G_N_ELEMENTS(magics); i++)
        if (magic == magics[i])
            return i;
    return -1;
}

static bool is_header(struct cursor bytes)
{
    if (version_of(cursor_uint(&bytes, 4)) < 0 || cursor_uint(&bytes, 2))
        return false;
    unsigned quantum = cursor_uint(&bytes, 1), word_size = cursor_uint(&bytes, 1);
    return (quantum == 1 || quantum == 2 || quantum == 4) && (word_size == 4 || word_size == 8) &&
           cursor_uint(&bytes, word_size) - 1 < MAX_FUNCTIONS;
}

static uint32_t u32_at(const struct go_table *table, uint64_t addr)
{
    return go_image_number(table->image, addr, 4);
}

static const char *text_at(const struct go_table *table, uint64_t addr)
{
    for (size_t size = PIECE_BYTES; size <= MAX_TEXT_BYTES; size *= 4) {
        struct cursor bytes = go_image_at(table->image, addr, size);
        if (bytes.left && memchr(bytes.next, 0, bytes.left))
            return g_string_chunk_insert_const(table->strings, (const char *)bytes.next);
    }
    return NULL;
}

static unsigned index_size(const struct go_table *table)
{
    return table->version >= GO_1_18 ? 4 : table->word_size;
}

static uint64_t start_of(const struct go_table *table, uint64_t number)
{
    uint64_t addr = table->index_addr + 2 * number * index_size(table);
    return table->version >= GO_1_18 ? table->text_addr + u32_at(table, addr)
                                     : go_image_pointer(table->image, addr);
}

static uint64_t find_inlines(const struct go_table *table, uint64_t list_addr, unsigned count)
{
    uint64_t slot = table->version == GO_1_2 ? 4 : 3, word_size = table->word_size;
    if (slot >= count)
        return 0;
    if (table->version < GO_1_18)
        return go_image_pointer(table->image,
                                ((list_addr + word_size - 1) & -word_size) + slot * word_size);
    uint32_t offset = u32_at(table, list_addr + 4 * slot);
    return offset == UINT32_MAX || !table->data_addr ? 0 : table->data_addr + offset;
}

static struct function read_function(const struct go_table *table, uint64_t number)
{
    unsigned size = index_size(table);
    uint64_t addr =
        table->records_addr + size +
        go_image_number(table->image, table->index_addr + (2 * number + 1) * size, size);
    struct cursor in = go_image_at(table->image, addr, 40);
    size_t available = in.left;
    struct function function = {start_of(table, number), start_of(table, number + 1),
                                .name = cursor_uint(&in, 4)};
    cursor_take(&in, 8); // the arguments' size, and where it returns from a panic
    function.sizes = cursor_uint(&in, 4);
    function.files = cursor_uint(&in, 4);
    function.lines = cursor_uint(&in, 4);
    uint64_t table_count = cursor_uint(&in, 4);
    function.unit = table->version >= GO_1_16 ? cursor_uint(&in, 4) : 0;
    cursor_take(&in, table->version >= GO_1_20 ? 5 : 1); // its first line, and its kind
    function.flags = cursor_uint(&in, 1);
    cursor_take(&in, 1);
    unsigned data_count = cursor_uint(&in, 1);
    addr += available - in.left;
    if (table_count > INLINE_INDEX_DATA) {
        function.inline_indexes = u32_at(table, addr + UINT64_C(4) * INLINE_INDEX_DATA);
        function.inlines_addr = find_inlines(table, addr + 4 * table_count, data_count);
    }
    return function;
}

static bool find_function(const struct go_table *table, uint64_t addr, struct function *function)
{
    if (!table || addr < start_of(table, 0) || addr >= start_of(table, table->function_count))
        return false;
    uint64_t low = 0;
    for (uint64_t high = table->function_count, middle; high - low > 1;)
        if (start_of(table, middle = (low + high) / 2) <= addr)
            low = middle;
        else
            high = middle;
    *function = read_function(table, low);
    return true;
}

// Each step is a change of the value, and the distance for which it holds. -1 if there is none.
static int32_t value_at(const struct go_table *table, uint32_t offset,
                        const struct function *function, uint64_t addr)
{
    uint64_t next_addr = table->values_addr + offset, end_addr = function->start_addr;
    uint32_t value = UINT32_MAX;
    for (unsigned step = 0; offset && step < MAX_STEPS; step++) {
        struct cursor in = go_image_at(table->image, next_addr, 10);
        size_t available = in.left;
        uint32_t change = cursor_varint(&in);
        if (!change && step)
            break;
        value += change >> 1 ^ -(change & 1);
        end_addr += cursor_varint(&in) * table->quantum;
        if (in.failed)
            break;
        if (addr < end_addr)
            return value;
        next_addr += available - in.left;
    }
    return -1;
}

static const char *file_at(const struct go_table *table, const struct function *function,
                           uint64_t addr)
{
    int32_t number = value_at(table, function->files, function, addr);
    uint32_t offset =
        number < 0 ? UINT32_MAX
                   : u32_at(table, table->units_addr + 4 * ((uint64_t)function->unit + number));
    return offset == UINT32_MAX ? NULL : text_at(table, table->files_addr + offset);
}

struct inlined_call {
    uint32_t name;
    uint64_t caller_addr; // an instruction that has the position of the call
};

static bool read_inlined_call(const struct go_table *table, const struct function *function,
                              uint64_t index, struct inlined_call *call)
{
    uint64_t addr =
        function->inlines_addr + (table->version >= GO_1_20 ? 16 * index + 4 : 20 * index + 12);
    *call =
        (struct inlined_call){u32_at(table, addr), function->start_addr + u32_at(table, addr + 4)};
    return function->inlines_addr && call->caller_addr < function->end_addr;
}

// With the right base, each function's first inlined call has a name and lies in no other.
static bool has_sound_inlines(const struct go_table *table)
{
    unsigned checked = 0;
    bool has_name = false;
    for (uint64_t i = 0; i < table->function_count && checked < CHECKED_FUNCTIONS; i++) {
        struct function function = read_function(table, i);
        struct inlined_call call;
        if (!function.inlines_addr)
            continue;
        if (!read_inlined_call(table, &function, 0, &call) ||
            call.name >= table->units_addr - table->names_addr ||
            (call.name && go_image_number(table->image, table->names_addr + call.name - 1, 1)) ||
            value_at(table, function.inline_indexes, &function, call.caller_addr) >= 0)
            return false;
        checked++;
        has_name |= call.name != 0; // that is a name too, but so would any zeros be
    }
    return has_name;
}

// From Go 1.18 on, the table has offsets from two addresses that only `moduledata` is sure to have.
static void read_module(struct go_table *table, uint64_t table_addr)
{
    uint64_t addr = go_image_find_module(table->image, table_addr), word_size = table->word_size;
    if (!addr)
        return;
    table->text_addr = go_image_pointer(table->image, addr + MODULE_TEXT * word_size);
    for (unsigned word = MODULE_FIRST_DATA_BASE; word <= MODULE_LAST_DATA_BASE; word++)
        if ((table->data_addr = go_image_pointer(table->image, addr + word * word_size)) &&
            has_sound_inlines(table))
            return;
    table->data_addr = 0;
}

static void read_header(struct go_table *table, uint64_t addr)
{
    struct cursor in = go_image_at(table->image, addr, 72);
    table->version = version_of(cursor_uint(&in, 4));
    cursor_take(&in, 2);
    table->quantum = cursor_uint(&in, 1);
    uint64_t word_size = table->word_size = cursor_uint(&in, 1);
    table->function_count = cursor_uint(&in, word_size);
    if (table->version == GO_1_2) {
        table->names_addr = table->files_addr = table->values_addr = table->records_addr = addr;
        table->index_addr = addr + 8 + word_size;
        table->units_addr =
            addr + u32_at(table, table->index_addr + (2 * table->function_count + 1) * word_size);
        return;
    }
    cursor_take(&in, table->version >= GO_1_18 ? 2 * word_size : word_size);
    uint64_t *parts[] = {&table->names_addr, &table->units_addr, &table->files_addr,
                         &table->values_addr, &table->index_addr};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        *parts[i] = addr + cursor_uint(&in, word_size);
    table->records_addr = table->index_addr;
    table->text_addr = go_image_pointer(table->image, addr + 8 + 2 * word_size);
}

struct go_table *go_table_new(const struct elf_file *file, GStringChunk *strings)
{
    struct go_table table = {go_image_new(file), .strings = strings};
    uint64_t addr = table.image ? go_image_find_table(table.image, is_header) : 0;
    if (addr)
        read_header(&table, addr);
    // Over a slow link, this is one transfer in place of a dozen for each search.
    uint64_t index_bytes = (2 * table.function_count + 1) * index_size(&table);
    bool is_whole =
        addr && go_image_at(table.image, table.index_addr, index_bytes).left == index_bytes;
    if (is_whole && table.version >= GO_1_18)
        read_module(&table, addr);
    if (is_whole && range_map_find(&file->code, start_of(&table, 0)))
        return g_memdup2(&table, sizeof table);
    go_image_free(table.image);
    return NULL;
}

void go_table_free(struct go_table *table)
{
    if (!table)
        return;
    go_image_free(table->image);
    g_free(table);
}

static struct source_frame frame_at(const struct go_table *table, const struct function *function,
                                    uint32_t name, uint64_t addr)
{
    const char *text = text_at(table, table->names_addr + name),
               *file = file_at(table, function, addr);
    int32_t line = value_at(table, function->lines, function, addr);
    return (struct source_frame){text, text, file, file, MAX(line, 0), 0};
}

unsigned go_table_resolve(const struct go_table *table, uint64_t addr,
                          struct source_frame frames[BINARY_MAX_INLINE_DEPTH])
{
    struct function function;
    // The table also spans C code that Go's linker has put among its own.
    if (!find_function(table, addr, &function) ||
        value_at(table, function.sizes, &function, function.start_addr) < 0)
        return 0;
    unsigned count = 0;
    struct inlined_call call;
    int32_t index;
    // In a damaged table, a call can be its own caller.
    for (unsigned depth = 1;
         depth < BINARY_MAX_INLINE_DEPTH &&
         (index = value_at(table, function.inline_indexes, &function, addr)) >= 0 &&
         read_inlined_call(table, &function, index, &call);
         depth++) {
        frames[count] = frame_at(table, &function, call.name, addr);
        count += frames[count].name != NULL;
        addr = call.caller_addr;
    }
    struct source_frame *real = &frames[count];
    *real = frame_at(table, &function, function.name, addr);
    real->start_addr = function.start_addr;
    real->decl_file = file_at(table, &function, function.start_addr);
    // Without the inlined calls, the position may be in another function.
    if (value_at(table, function.inline_indexes, &function, addr) >= 0) {
        real->file = NULL;
        real->line = 0;
    }
    return real->name && *real->name ? count + 1 : 0;
}

bool go_table_frame(const struct go_table *table, uint64_t addr, struct go_frame *frame)
{
    // Before Go 1.17 there were no flags.
    static const char *const roots[] = {
        "runtime.goexit",      "runtime.mstart", "runtime.rt0_go",
        "runtime.systemstack", "runtime.mcall",  "runtime.morestack",
        "runtime.sigtramp",    "runtime.clone",  NULL};
    static const char *const switches[] = {"runtime.asmcgocall", "runtime.nanotime1",
                                           "runtime.walltime1", NULL};
    struct function function;
    if (!find_function(table, addr, &function))
        return false;
    int32_t size_bytes = value_at(table, function.sizes, &function, addr);
    const char *name = text_at(table, table->names_addr + function.name);
    if (size_bytes < 0 || !name)
        return false;
    bool is_root = function.flags & FLAG_TOP_FRAME || g_strv_contains(roots, name);
    // A call from C builds its frame on the goroutine's stack, right below the call into C.
    bool is_switch =
        (function.flags & FLAG_WRITES_SP && !g_str_equal(name, "runtime.cgocallback")) ||
        g_strv_contains(switches, name);
    *frame = (struct go_frame){name, function.start_addr, size_bytes, is_root || is_switch,
                               is_switch && !is_root};
    return true;
}

// A closure has that function's name and one more part, and lies just before or after it.
uint64_t go_table_parent(const struct go_table *table, uint64_t addr)
{
    struct function sides[2];
    const char *name =
        find_function(table, addr, sides) ? text_at(table, table->names_addr + sides->name) : NULL;
    const char *dot = name ? strrchr(name, '.') : NULL;
    if (!dot)
        return 0;
    sides[1] = sides[0];
    for (unsigned i = 0; i < 2 * MAX_CLOSURES; i++) {
        struct function *near = &sides[i % 2];
        const char *other =
            find_function(table, i % 2 ? near->end_addr : near->start_addr - 1, near)
                ? text_at(table, table->names_addr + near->name)
                : NULL;
        if (other && strncmp(other, name, dot - name) == 0 && !other[dot - name])
            return near->start_addr;
    }
    return 0;
}
