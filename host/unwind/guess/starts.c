// A function starts where the code before cannot run on, if something calls that place or no branch
// leads across it.
#include "host/unwind/guess/starts.h"

#include "host/base/memory_limit.h"
#include "host/unwind/guess/entry_scan.h"
#include "host/unwind/guess/listing.h"

enum {
    PROLOGUE_INSTRUCTIONS = 8,
    X86_ALIGNMENT = 16,
    MAX_BRANCH_BYTES = UINT16_MAX, // a longer one leads to a function's cold part
    SMALL_COUNT = 4096,
};

// What is known of each byte.
enum {
    AFTER_END = 1,      // of a path: a return, a jump or a trap
    AFTER_CALL = 2,     // that may never return
    AFTER_COMPUTED = 4, // a jump to the cases of a switch, for example
    CALLED = 8,
    PADDING = 16, // unless it is called: a function may begin with a no-op
    ADDRESS_TAKEN = 32,
    CROSSED = 64,
};

struct branch {
    uint32_t low; // the offset of whichever end comes first
    uint16_t length;
    bool is_forward, is_conditional;
};

struct sweep {
    const struct arch *arch;
    struct code code;
    uint64_t addr, size_bytes;
    const struct range_map *pointers;
    uint8_t *marks;
    GArray *branches;
};

static bool is_padding(const struct sweep *sweep, uint64_t offset)
{
    return listing_is_padding(sweep->arch, &sweep->code, sweep->addr + offset);
}

// An array doubles when it is full, and sorting takes as much again.
static bool may_grow(uint64_t count, size_t element_bytes)
{
    return count < SMALL_COUNT || count & (count - 1) ||
           memory_limit_allows(3 * count * element_bytes);
}

static bool add_branch(struct sweep *sweep, uint64_t from, uint64_t to, bool is_conditional)
{
    uint64_t low = MIN(from, to), length = MAX(from, to) - low;
    if (length > MAX_BRANCH_BYTES)
        return true;
    if (!may_grow(sweep->branches->len, sizeof(struct branch)))
        return false;
    g_array_append_val(sweep->branches, ((struct branch){low, length, to > from, is_conditional}));
    return true;
}

static bool read_instructions(struct sweep *sweep)
{
    uint8_t pending = AFTER_END;
    for (uint64_t offset = 0, size; offset < sweep->size_bytes; offset += size) {
        struct instruction next = sweep->arch->decode(&sweep->code, sweep->addr + offset);
        size = MAX(next.size_bytes, sweep->arch->instruction_alignment);
        sweep->marks[offset] |= pending;
        if (pending && is_padding(sweep, offset)) {
            sweep->marks[offset] |= PADDING;
            continue;
        }
        pending = next.flow == FLOW_CALL                               ? AFTER_CALL
                  : next.flow == FLOW_UNKNOWN                          ? AFTER_END | AFTER_COMPUTED
                  : next.may_go_on                                     ? 0
                  : next.flow == FLOW_JUMP || next.flow == FLOW_RETURN ? AFTER_END
                                                                       : 0;
        uint64_t to = next.target_addr - sweep->addr;
        // An indirect call has no target, and on i386 a direct one may only fetch the PC.
        if (to >= sweep->size_bytes || to == offset + size || to == offset)
            continue;
        if (next.flow == FLOW_CALL)
            sweep->marks[to] |= CALLED;
        else if (next.takes_addr)
            sweep->marks[to] |= ADDRESS_TAKEN;
        else if ((next.flow == FLOW_BRANCH || next.flow == FLOW_JUMP) &&
                 !add_branch(sweep, offset, to, next.flow == FLOW_BRANCH))
            return false;
    }
    return true;
}

static bool is_certain(const struct sweep *sweep, uint64_t offset)
{
    return sweep->marks[offset] & CALLED && sweep->marks[offset] & (AFTER_END | AFTER_CALL);
}

static bool has_prologue(const struct sweep *sweep, uint64_t offset)
{
    for (int i = 0; i < PROLOGUE_INSTRUCTIONS; i++) {
        struct instruction next = sweep->arch->decode(&sweep->code, sweep->addr + offset);
        if (next.flow != FLOW_NEXT || is_padding(sweep, offset))
            return false;
        for (unsigned j = 0; j < next.effect_count; j++) {
            const struct effect *effect = &next.effects[j];
            if (effect->kind == EFFECT_SET && effect->reg == TRACKED_SP)
                return effect->base == TRACKED_SP && effect->offset < 0;
        }
        offset += next.size_bytes;
    }
    return false;
}

// x86 pushes arguments after a call, which looks like a prologue. But that is rarely aligned, and
// leaves SP where no entry has it.
static bool has_prologue_after_call(const struct sweep *sweep, uint64_t offset)
{
    const struct arch *arch = sweep->arch;
    uint64_t addr = sweep->addr + offset;
    return has_prologue(sweep, offset) &&
           (arch->link != REGISTER_NONE || addr % X86_ALIGNMENT == 0 ||
            (arch->call_alignment && entry_scan_is_entry(arch, &sweep->code, addr)));
}

// For a place that follows the end of a path or a call, and that no branch leads across.
static bool looks_like_start(const struct sweep *sweep, uint64_t offset, bool may_be_case)
{
    uint8_t marks = sweep->marks[offset];
    if (marks & ADDRESS_TAKEN || range_map_find(sweep->pointers, sweep->addr + offset))
        return true;
    return marks & AFTER_END ? !may_be_case || has_prologue(sweep, offset)
                             : has_prologue_after_call(sweep, offset);
}

// A jump to where a function may start can be a tail call.
static bool may_be_call(const struct sweep *sweep, struct branch branch)
{
    uint32_t to = branch.low + (branch.is_forward ? branch.length : 0);
    uint8_t marks = sweep->marks[to];
    return is_certain(sweep, to) ||
           (!branch.is_conditional &&
            (marks & AFTER_END || (marks & AFTER_CALL && has_prologue(sweep, to))));
}

static int compare_branches(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    return (a->low > b->low) - (a->low < b->low);
}

// Marks the bytes whose start a branch within one function leads across.
static void mark_crossings(struct sweep *sweep)
{
    g_array_sort(sweep->branches, compare_branches);
    uint64_t next_certain = 0, next_unmarked = 0;
    for (size_t i = 0; i < sweep->branches->len; i++) {
        struct branch branch = g_array_index(sweep->branches, struct branch, i);
        uint64_t first = branch.low + 1, last = branch.low + branch.length;
        next_certain = MAX(next_certain, first);
        while (next_certain < sweep->size_bytes && !is_certain(sweep, next_certain))
            next_certain++;
        if (last >= next_certain || may_be_call(sweep, branch))
            continue;
        for (next_unmarked = MAX(next_unmarked, first); next_unmarked <= last; next_unmarked++)
            sweep->marks[next_unmarked] |= CROSSED;
    }
}

static bool choose_starts(const struct sweep *sweep, struct range_map *starts)
{
    bool may_be_case = false, is_in_first_no_ops = false;
    for (uint64_t offset = 0, count = 0; offset < sweep->size_bytes; offset++) {
        uint8_t marks = sweep->marks[offset];
        if (!(marks & (AFTER_END | AFTER_CALL)))
            continue;
        may_be_case |= !is_in_first_no_ops && marks & AFTER_COMPUTED;
        bool is_start =
            is_certain(sweep, offset) || (!(marks & (CROSSED | PADDING)) && !is_in_first_no_ops &&
                                          looks_like_start(sweep, offset, may_be_case));
        is_in_first_no_ops = marks & PADDING && (is_start || is_in_first_no_ops);
        if (!is_start)
            continue;
        if (!may_grow(count++, sizeof(struct range)))
            return false;
        uint64_t addr = sweep->addr + offset;
        range_map_add(starts, addr, addr + 1, addr);
        may_be_case = false;
    }
    return true;
}

bool starts_find(const struct arch *arch, struct cursor code, uint64_t addr,
                 const struct range_map *pointers, struct range_map *starts)
{
    if (code.left > UINT32_MAX || !memory_limit_allows(code.left))
        return false;
    g_autofree uint8_t *marks = g_malloc0(code.left);
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(struct branch));
    struct sweep sweep = {
        arch,     {.segments = {{addr, code.left, code.next}}, .segment_count = 1},
        addr,     code.left,
        pointers, marks,
        branches};
    if (!read_instructions(&sweep))
        return false;
    mark_crossings(&sweep);
    return choose_starts(&sweep, starts);
}
