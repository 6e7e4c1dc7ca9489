// The instructions of the functions that hold a selection's samples.
#include <inttypes.h>

#include "host/report/columns.h"
#include "host/report/listing.h"
#include "host/symbols/disassembler.h"
#include "host/symbols/elf/sparse_file.h"

enum {
    MAX_FUNCTION_BYTES = 1 << 20
};

// The sampled addresses of one module, rising.
struct sweep {
    struct table *table;
    const struct query *query;
    struct binary *binary; // may be NULL
    const struct place *next, *end;
    uint64_t self;
    bool skipped_function; // for want of parts of the binary
};

static const struct profile_frame *frame_of(const struct profile *profile,
                                            const struct place *place)
{
    return profile_frame(profile, place->group->point.frame);
}

static int compare_places(const void *a, const void *b, void *profile)
{
    const struct profile_frame *first = frame_of(profile, a), *second = frame_of(profile, b);
    if (first->module != second->module)
        return first->module < second->module ? -1 : 1;
    return (first->addr > second->addr) - (first->addr < second->addr);
}

static uint64_t next_addr(const struct sweep *sweep)
{
    return sweep->next < sweep->end ? frame_of(sweep->query->profile, sweep->next)->addr
                                    : UINT64_MAX;
}

// A caller's address lies inside its call instruction. Only a sample's own is the start of one.
static bool is_sampled(const struct sweep *sweep, uint64_t addr)
{
    for (size_t i = 0; next_addr(sweep) == addr && i < sweep->query->profile->metrics->len; i++)
        if (sweep->next->group->weights[i])
            return true;
    return false;
}

// Takes over `text`, and the samples below `end_addr`.
static void add_row(struct sweep *sweep, const struct point *point, uint64_t addr,
                    uint64_t end_addr, char *text, uint32_t line)
{
    const struct profile *profile = sweep->query->profile;
    uint64_t weights[PROFILE_MAX_METRICS] = {0}, total = 0;
    for (; sweep->next < sweep->end && next_addr(sweep) <= end_addr - 1; sweep->next++) {
        for (size_t i = 0; i < profile->metrics->len; i++)
            weights[i] += sweep->next->group->weights[i];
        total += sweep->next->total;
    }
    struct row *row = table_add_row(sweep->table, 0);
    row->values[0] = value_text(g_strdup_printf("%#" PRIx64, addr));
    row->values[1] = value_text(line ? g_strdup_printf("%u", line) : NULL);
    row->values[2] = value_text(text);
    *columns_fill_metrics(row->values + 3, profile, weights) =
        value_percent(weights[query_lead(sweep->query)], sweep->self);
    row->values[row->count - 1] = value_of_metric(query_lead_metric(sweep->query), total);
    columns_fill(sweep->table, row, profile, dimension_find("module", NULL), point);
}

// Of a function into which the selected one is inlined, only the inlined instructions are shown.
static void sweep_function(struct sweep *sweep)
{
    const struct profile *profile = sweep->query->profile;
    const struct place *first = sweep->next;
    const char *name = profile_function(profile, frame_of(profile, first)->function)->name;
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    uint64_t sampled_addr = next_addr(sweep);
    struct source_frame function = frames[binary_resolve(sweep->binary, sampled_addr, frames) - 1];
    if (!binary_knows_start(sweep->binary, &function)) {
        sweep->skipped_function = true;
        return;
    }
    uint64_t start_addr = function.start_addr;
    owned(disassembler) disassembler = disassembler_new(sweep->binary, start_addr);
    // A function's cold part lies elsewhere, and is shown from its first sample.
    uint64_t addr = start_addr;
    for (uint64_t at = start_addr; at < sampled_addr && addr == start_addr; at += 16)
        if (at - start_addr > MAX_FUNCTION_BYTES ||
            frames[binary_resolve(sweep->binary, at, frames) - 1].start_addr != start_addr)
            addr = sampled_addr;
    addr = MIN(addr, sampled_addr);
    bool is_in_step = addr == start_addr;
    for (size_t size = 0;
         disassembler && (sampled_addr > addr || addr - sampled_addr < MAX_FUNCTION_BYTES);
         addr += size) {
        unsigned count = binary_resolve(sweep->binary, addr, frames), inner = 0;
        if (frames[count - 1].start_addr != start_addr)
            break;
        // After data, an unknown instruction or a missing part, the next sure start is a sample,
        // or a call that can be read in only one way.
        uint64_t call_addr = !is_in_step && next_addr(sweep) == addr && !is_sampled(sweep, addr)
                                 ? disassembler_call_start(disassembler, addr + 1)
                                 : 0;
        is_in_step |= call_addr != 0;
        addr = call_addr ?: addr;
        g_autofree char *text = is_in_step || is_sampled(sweep, addr)
                                    ? disassembler_read(disassembler, addr, &size)
                                    : NULL;
        is_in_step = text;
        if (!text && next_addr(sweep) == UINT64_MAX)
            break;
        size = text ? size : MAX(next_addr(sweep) - addr, 1);
        while (inner < count && !g_str_equal(frames[inner].name, name))
            inner++;
        if (next_addr(sweep) < addr + size || (text && inner < count))
            add_row(sweep, &first->group->point, addr, addr + size, g_steal_pointer(&text),
                    frames[MIN(inner, count - 1)].line);
    }
}

static void sweep_module(struct sweep *sweep)
{
    while (sweep->next < sweep->end) {
        const struct place *before = sweep->next;
        if (sweep->binary)
            sweep_function(sweep);
        const struct profile_frame *frame = frame_of(sweep->query->profile, before);
        if (sweep->next == before)
            add_row(sweep, &before->group->point, frame->addr, frame->addr + 1, NULL, frame->line);
    }
}

struct table *listing_of_instructions(const struct report_request *request, struct inclusive *code)
{
    const struct query *query = &request->query;
    const struct profile *profile = query->profile;
    struct sweep sweep = {.table = table_new(), .query = query, .self = code->self};
    table_add_column(sweep.table, "Address", COLUMN_KEY);
    table_add_column(sweep.table, "Source Line", COLUMN_MAIN);
    table_add_column(sweep.table, "Assembly", COLUMN_MAIN);
    columns_add_metrics(sweep.table, query, "");
    table_add_column(sweep.table, "Share", COLUMN_MAIN);
    table_add_column(sweep.table, "Module", COLUMN_DETAIL);
    table_add_column(sweep.table, "Total", COLUMN_MAIN);
    g_array_sort_with_data(code->places, compare_places, (void *)profile);
    const struct place *all = (void *)code->places->data, *end = all + code->places->len;
    for (sweep.end = all; sweep.end < end;) {
        uint32_t module = frame_of(profile, sweep.next = sweep.end)->module;
        while (sweep.end < end && frame_of(profile, sweep.end)->module == module)
            sweep.end++;
        g_autoptr(GError) problem = NULL;
        const struct profile_module *home = profile_module(profile, module);
        sweep.binary = home->symbols || home->is_kernel
                           ? request->code.find_binary(request->code.context, home, &problem)
                           : NULL;
        if (problem)
            notifier_say(&request->notifier, NOTICE_WARNING, "%s", problem->message);
        const struct sparse_file *sparse = sweep.binary ? binary_sparse_file(sweep.binary) : NULL;
        uint64_t misses = sparse_file_misses(sparse);
        sweep.skipped_function = false;
        sweep_module(&sweep);
        if (sweep.skipped_function || sparse_file_misses(sparse) != misses)
            notifier_say(&request->notifier, NOTICE_WARNING,
                         "some instructions are left out, since only parts of %s "
                         "were fetched. Pass the directory of the whole file with -search-dir.",
                         home->path);
    }
    return sweep.table;
}
