#include "host/unwind/guess/entry_scan.h"

#include "host/unwind/guess/jump_table.h"
#include "host/unwind/guess/listing.h"
#include "host/unwind/guess/scan.h"

enum {
    FIRST_REACH_BYTES = 1024,
    MAX_REACH_BYTES = 16384,
    MAX_INSTRUCTIONS = 16384,
    MAX_CHECKED_INSTRUCTIONS = 256,
    MAX_JUMP_TABLES = 8,
    MAX_DEPTH_BYTES = 1 << 24,
};

// Depths are in bytes below the return address.
struct path {
    uint64_t addr;
    int64_t depth;
    int64_t called_depth; // the least since the last call, or 0 before the first
    int64_t fp_depth;     // where the caller's FP is saved, or 0
    bool has_changed_fp;
};

struct search {
    const struct arch *arch;
    const struct code *code;
    GArray *waiting;    // struct path
    GHashTable *depths; // the least at which each address was reached
    unsigned instructions_left;
};

static struct search search_start(const struct arch *arch, const struct code *code,
                                  struct path first, unsigned max_instructions)
{
    GArray *waiting = g_array_new(false, false, sizeof first);
    return (struct search){arch, code, g_array_append_val(waiting, first),
                           g_hash_table_new(NULL, NULL), max_instructions};
}

static void search_end(struct search *search)
{
    g_array_unref(search->waiting);
    g_hash_table_unref(search->depths);
}

static void queue(struct search *search, struct path path, uint64_t addr)
{
    path.addr = addr;
    g_array_append_val(search->waiting, path);
}

// The arguments of a call that never returns stay pushed, so the code after it is first reached too
// deep. It is read again when a branch reaches it at its true depth.
static bool take_next(struct search *search, struct path *path, struct instruction *instruction)
{
    while (search->waiting->len && search->instructions_left) {
        *path = g_array_index(search->waiting, struct path, search->waiting->len - 1);
        g_array_set_size(search->waiting, search->waiting->len - 1);
        void *key = GSIZE_TO_POINTER(path->addr), *depth;
        if (g_hash_table_lookup_extended(search->depths, key, NULL, &depth) &&
            GPOINTER_TO_INT(depth) <= path->depth)
            continue;
        g_hash_table_insert(search->depths, key, GINT_TO_POINTER(path->depth));
        search->instructions_left--;
        *instruction = search->arch->decode(search->code, path->addr);
        return true;
    }
    return false;
}

// Returns false when SP is no longer known.
static bool apply(struct path *path, const struct effect *effect)
{
    if (effect->reg == TRACKED_SP) {
        path->depth -= effect->offset;
        path->called_depth = MIN(path->called_depth, path->depth);
        return effect->kind == EFFECT_SET && effect->base == TRACKED_SP &&
               path->depth < MAX_DEPTH_BYTES;
    }
    if (effect->reg != TRACKED_FP)
        return true;
    if (effect->kind != EFFECT_STORE)
        path->has_changed_fp = true;
    else if (effect->base == TRACKED_SP && !path->has_changed_fp && !path->fp_depth)
        path->fp_depth = path->depth - effect->offset;
    return true;
}

static bool is_aligned(const struct arch *arch, const struct path *path)
{
    return (path->depth + arch->word_size) % arch->call_alignment == 0;
}

// Queues what follows an instruction other than a call. Returns false if the path cannot be
// right, because it pops the return address or returns without it.
static bool advance(struct search *search, struct path path, const struct instruction *instruction)
{
    if (instruction->flow == FLOW_RETURN)
        return path.depth == 0;
    for (unsigned i = 0; i < instruction->effect_count; i++)
        if (!apply(&path, &instruction->effects[i]))
            return true;
    if (path.depth < 0)
        return false;
    if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
        queue(search, path, instruction->target_addr);
    if (instruction->flow != FLOW_JUMP && instruction->flow != FLOW_UNKNOWN)
        queue(search, path, path.addr + instruction->size_bytes);
    return true;
}

// Whether the path leads to a call, and nothing up to the first calls speaks against its depth.
static bool is_confirmed(const struct arch *arch, const struct code *code, struct path path)
{
    __attribute__((cleanup(search_end))) struct search search =
        search_start(arch, code, path, MAX_CHECKED_INSTRUCTIONS);
    bool has_call = false;
    for (struct instruction next; take_next(&search, &path, &next);) {
        has_call |= next.flow == FLOW_CALL;
        if (next.flow == FLOW_CALL ? !is_aligned(arch, &path) : !advance(&search, path, &next))
            return false;
    }
    return has_call;
}

bool entry_scan_is_entry(const struct arch *arch, const struct code *code, uint64_t addr)
{
    return is_confirmed(arch, code, (struct path){.addr = addr});
}

// A function can end with any call that no branch leads past. What follows may then be the cold
// part of another function, in which SP is aligned too.
static bool may_end_between(const struct arch *arch, const struct code *code, GArray *listing,
                            unsigned entry, unsigned last)
{
    uint64_t reach_addr = 0, last_addr = listing_at(listing, last)->addr;
    for (unsigned i = entry; i < last; i++) {
        const struct listed *at = listing_at(listing, i), *next = at + 1;
        if (at->flow == FLOW_BRANCH || (at->flow == FLOW_JUMP && at->target_addr <= last_addr))
            reach_addr = MAX(reach_addr, at->target_addr);
        bool is_direct_call = at->flow == FLOW_CALL && at->target_addr != next->addr;
        if (is_direct_call && next->addr > reach_addr &&
            !scan_may_return(arch, code, at->target_addr))
            return true;
    }
    return false;
}

// The nearest one. Little is read at first, since it may have to be fetched.
static bool find_entry(const struct arch *arch, const struct code *code, uint64_t pc,
                       bool is_return, uint64_t *entry_addr)
{
    for (unsigned reach = FIRST_REACH_BYTES, index; reach <= MAX_REACH_BYTES; reach *= 4) {
        g_autoptr(GArray) listing = listing_read(arch, code, pc, reach, 0, &index);
        for (unsigned i = listing ? index + !is_return : 0; i-- > 0;) {
            const struct listed *at = listing_at(listing, i);
            *entry_addr = at->addr;
            if ((at->follows_end || at->follows_call) && entry_scan_is_entry(arch, code, at->addr))
                return !may_end_between(arch, code, listing, i, index - is_return);
        }
    }
    return false;
}

static void queue_cases(struct search *search, struct path path)
{
    g_autoptr(GArray) addrs = jump_table_cases(search->arch, search->code, path.addr);
    for (unsigned i = 0; i < addrs->len; i++)
        queue(search, path, g_array_index(addrs, uint64_t, i));
}

// Turns `found` from the entry into the state at `pc`, or with `is_return`, in the call that ends
// there.
static bool trace(struct search *search, uint64_t pc, bool is_return, struct path *found)
{
    uint64_t entry_addr = found->addr;
    bool is_found = false;
    int64_t frame_depth = MAX_DEPTH_BYTES;
    unsigned table_count = 0;
    struct path path;
    for (struct instruction next; take_next(search, &path, &next);) {
        bool is_call = next.flow == FLOW_CALL;
        if (is_call && !is_aligned(search->arch, &path))
            continue;
        if (is_return ? is_call && path.addr + next.size_bytes == pc : path.addr == pc) {
            *found = path;
            is_found = true;
        }
        bool is_tail_call = next.flow == FLOW_JUMP && !path.depth &&
                            next.target_addr - entry_addr > pc - entry_addr;
        if (is_call) {
            frame_depth = MIN(frame_depth, path.depth);
            path.called_depth = path.depth;
            queue(search, path, path.addr + next.size_bytes);
        } else if (next.is_computed && table_count++ < MAX_JUMP_TABLES) {
            queue_cases(search, path);
        } else if (!is_tail_call) {
            advance(search, path, &next);
        }
    }
    // If an earlier call's arguments are still pushed, that call may never have returned.
    return is_found && found->called_depth <= frame_depth;
}

bool entry_scan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                      struct rule *rule)
{
    struct path path = {0};
    if (!find_entry(arch, code, pc, is_return, &path.addr))
        return false;
    __attribute__((cleanup(search_end))) struct search search =
        search_start(arch, code, path, MAX_INSTRUCTIONS);
    if (!trace(&search, pc, is_return, &path) ||
        (!is_return && path.called_depth && !is_confirmed(arch, code, path)))
        return false;
    rule->kind = RULE_CALL;
    rule->inferred = true;
    rule->kept = arch->constant_registers;
    rule->cfa = recipe_sum(arch->sp, path.depth + arch->word_size);
    rule->return_addr = recipe_slot(arch->sp, path.depth);
    if (path.fp_depth > 0 && path.fp_depth <= path.depth)
        rule_save(rule, arch->fp, recipe_slot(arch->sp, path.depth - path.fp_depth));
    else if (!path.has_changed_fp)
        rule_save(rule, arch->fp, recipe_sum(arch->fp, 0));
    return true;
}
