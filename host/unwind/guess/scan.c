#include "host/unwind/guess/scan.h"

#include "host/unwind/guess/jump_table.h"
#include "host/unwind/guess/listing.h"
#include "host/unwind/guess/never_returns.h"

enum {
    MAX_INSTRUCTIONS = 8192,
    MAX_STORES = 8,
    MAX_CALLEES = 128,
    MAX_LEAF_INSTRUCTIONS = 256,
    MAX_JUMP_TABLES = 4
};

// A value in terms of the registers at the PC: base + offset, or the word there.
struct value {
    enum tracked base; // TRACKED_OTHER: unknown
    bool loaded;
    int64_t offset;
};

static const struct value unknown = {.base = TRACKED_OTHER};

struct path {
    uint64_t addr;
    struct value registers[TRACKED_OTHER + 1];
    struct store {
        struct value addr, value;
    } stores[MAX_STORES];
    unsigned store_count;
    uint64_t call_addr; // of a call that it waits to pass, or 0
    bool has_called;    // something other than a leaf
    bool has_pushed;    // and not popped since
};

struct search {
    const struct arch *arch;
    const struct code *code;
    // A call may never return, and what follows it is then unrelated. So the paths that have
    // passed fewest calls are followed first: those at the head.
    GQueue paths;
    GHashTable *visited;
    // The paths that wait at a computed jump, until all others have failed.
    struct path jumps[MAX_JUMP_TABLES];
    unsigned jump_count, read_count;
    struct rule *rule; // to fill in, or NULL to find out only whether a callee may return
};

static struct value add(struct value value, int64_t offset)
{
    if (value.base == TRACKED_OTHER || (value.loaded && offset))
        return unknown;
    value.offset += offset;
    return value;
}

static bool is_address(struct value value)
{
    return value.base != TRACKED_OTHER && !value.loaded;
}

static struct store *find_store(struct path *path, struct value addr)
{
    for (unsigned i = 0; i < path->store_count; i++)
        if (path->stores[i].addr.base == addr.base && path->stores[i].addr.offset == addr.offset)
            return &path->stores[i];
    return NULL;
}

static struct value load(struct path *path, struct value addr)
{
    if (!is_address(addr))
        return unknown;
    const struct store *store = find_store(path, addr);
    if (store)
        return store->value;
    addr.loaded = true;
    return addr.base == TRACKED_SP && addr.offset < 0 ? unknown : addr;
}

// Returns false when the path has stored more than can be remembered.
static bool apply(struct path *path, const struct effect *effect)
{
    struct value sum = add(path->registers[effect->base], effect->offset);
    if (effect->reg == TRACKED_SP)
        path->has_pushed = effect->offset < 0;
    if (effect->kind != EFFECT_STORE) {
        if (effect->reg != TRACKED_OTHER)
            path->registers[effect->reg] = effect->kind == EFFECT_LOAD ? load(path, sum) : sum;
    } else if (is_address(sum)) {
        struct store *store = find_store(path, sum);
        if (!store && path->store_count == MAX_STORES)
            return false;
        store = store ? store : &path->stores[path->store_count++];
        *store = (struct store){sum, path->registers[effect->reg]};
    }
    return true;
}

static bool execute(struct path *path, const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++)
        if (!apply(path, &instruction->effects[i]))
            return false;
    return instruction->flow != FLOW_UNKNOWN;
}

static struct recipe to_recipe(const struct arch *arch, struct value value)
{
    const uint8_t numbers[] = {arch->sp, arch->fp, arch->link, REGISTER_NONE};
    if (value.offset != (int32_t)value.offset)
        value = unknown;
    return (struct recipe){
        .base = numbers[value.base], .offset = value.offset, .load = value.loaded};
}

static bool make_rule(const struct arch *arch, const struct path *path, struct rule *rule)
{
    struct value sp = path->registers[TRACKED_SP], target = path->registers[TRACKED_RETURN];
    bool in_link_register = target.base == TRACKED_RETURN && !target.loaded && !target.offset;
    if (!is_address(sp) || sp.base == TRACKED_RETURN || sp.offset < 0 ||
        !(target.loaded || in_link_register))
        return false;
    rule->kind = RULE_CALL;
    rule->inferred = true;
    rule->kept = arch->constant_registers;
    rule->cfa = to_recipe(arch, sp);
    rule->return_addr = to_recipe(arch, target);
    rule_save(rule, arch->fp, to_recipe(arch, path->registers[TRACKED_FP]));
    return true;
}

// A path that has run off a call and into the next function returns with SP in the wrong place.
static bool may_be_callees_return(const struct arch *arch, const struct path *path)
{
    struct value sp = path->registers[TRACKED_SP];
    return !is_address(sp) ||
           (sp.offset == arch->word_size && path->registers[TRACKED_RETURN].loaded);
}

// Whether it calls nothing on any path. Merely having a path to a return is not enough: glibc's
// __libc_message has one, and its callers know that their arguments rule it out.
static bool is_leaf(const struct arch *arch, const struct code *code, uint64_t addr)
{
    g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
    uint64_t waiting[MAX_LEAF_INSTRUCTIONS + 1] = {addr};
    for (unsigned count = 1; count;) {
        addr = waiting[--count];
        if (!g_hash_table_add(visited, GSIZE_TO_POINTER(addr)))
            continue;
        struct instruction next = arch->decode(code, addr);
        if (next.flow == FLOW_CALL || next.flow == FLOW_UNKNOWN || next.is_tail_call ||
            g_hash_table_size(visited) > MAX_LEAF_INSTRUCTIONS)
            return false;
        if (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH)
            waiting[count++] = next.target_addr;
        if (next.flow == FLOW_NEXT || next.flow == FLOW_BRANCH)
            waiting[count++] = addr + next.size_bytes;
    }
    return true;
}

// On x86-64 the arguments of a call that never returns stay pushed, and the code after it expects
// another SP. So the callee is read if something may have been pushed for it, or if padding follows
// the call: an earlier call's arguments may then be there too.
static bool pass_call(struct search *search, struct path *path)
{
    const struct arch *arch = search->arch;
    struct instruction call = arch->decode(search->code, path->call_addr);
    path->call_addr = 0;
    bool is_read = search->rule && call.target_addr != path->addr &&
                   (path->has_pushed || listing_is_padding(arch, search->code, path->addr) ||
                    (!path->has_called && search->read_count < MAX_CALLEES / 4));
    if (is_read ? search->read_count++ >= MAX_CALLEES ||
                      !scan_may_return(arch, search->code, call.target_addr)
                : never_returns(search->code, call.target_addr))
        return false;
    // GCC does not align SP to call a leaf, and a call's effects would then spoil the return
    // address.
    if (is_read && is_leaf(arch, search->code, call.target_addr))
        return true;
    path->has_called = true;
    return execute(path, &call);
}

// Follows one path until it returns, with an answer, which is true, or ends or must wait its turn.
static bool follow(struct search *search, struct path *path)
{
    if (path->call_addr && !pass_call(search, path))
        return false;
    while (g_hash_table_size(search->visited) < MAX_INSTRUCTIONS &&
           g_hash_table_add(search->visited, GSIZE_TO_POINTER(path->addr))) {
        struct instruction instruction = search->arch->decode(search->code, path->addr);
        if (instruction.is_computed && search->jump_count < MAX_JUMP_TABLES)
            search->jumps[search->jump_count++] = *path;
        if (instruction.flow == FLOW_CALL && search->arch->call_alignment)
            path->call_addr = path->addr;
        else if (!execute(path, &instruction))
            return false;
        if (instruction.flow == FLOW_RETURN)
            return search->rule ? make_rule(search->arch, path, search->rule)
                                : may_be_callees_return(search->arch, path);
        path->addr = instruction.flow == FLOW_JUMP ? instruction.target_addr
                                                   : path->addr + instruction.size_bytes;
        if (instruction.flow == FLOW_CALL) {
            g_queue_push_tail(&search->paths, g_memdup2(path, sizeof *path));
            return false;
        }
        if (instruction.flow == FLOW_BRANCH) {
            struct path *taken = g_memdup2(path, sizeof *path);
            taken->addr = instruction.target_addr;
            g_queue_push_head(&search->paths, taken);
        }
    }
    return false;
}

static struct path *first_path(const struct arch *arch, const struct code *code, uint64_t pc,
                               bool is_return)
{
    struct path *path = g_new0(struct path, 1);
    path->addr = pc;
    for (enum tracked reg = 0; reg <= TRACKED_OTHER; reg++)
        path->registers[reg].base = reg;
    // The call that is in progress has the effects of any other.
    for (unsigned size = 1; is_return && size <= arch->max_call_size; size++) {
        struct instruction call = arch->decode(code, pc - size);
        if (call.flow != FLOW_CALL || call.size_bytes != size)
            continue;
        if (!arch->call_alignment)
            execute(path, &call);
        else if (!path->call_addr || call.target_addr != pc)
            path->call_addr = pc - size;
    }
    return path;
}

static bool follow_all(struct search *search)
{
    bool found = false;
    while (!found && !g_queue_is_empty(&search->paths)) {
        g_autofree struct path *path = g_queue_pop_head(&search->paths);
        found = follow(search, path);
    }
    g_queue_clear_full(&search->paths, g_free);
    return found;
}

static bool follow_jumps(struct search *search, typeof(jump_table_cases) *find)
{
    for (unsigned i = 0; i < search->jump_count; i++) {
        g_autoptr(GArray) addrs = find(search->arch, search->code, search->jumps[i].addr);
        for (unsigned j = 0; j < addrs->len; j++) {
            struct path *path = g_memdup2(&search->jumps[i], sizeof *path);
            path->addr = g_array_index(addrs, uint64_t, j);
            g_queue_push_tail(&search->paths, path);
        }
        if (follow_all(search))
            return true;
    }
    return false;
}

static bool run(struct search *search, uint64_t pc, bool is_return)
{
    g_autoptr(GHashTable) visited = search->visited = g_hash_table_new(NULL, NULL);
    g_queue_push_head(&search->paths, first_path(search->arch, search->code, pc, is_return));
    // A callee that is too long to read may return.
    return follow_all(search) || follow_jumps(search, jump_table_bypasses) ||
           follow_jumps(search, jump_table_cases) ||
           (!search->rule && g_hash_table_size(visited) == MAX_INSTRUCTIONS);
}

bool scan_may_return(const struct arch *arch, const struct code *code, uint64_t addr)
{
    if (never_returns(code, addr))
        return false;
    struct search search = {.arch = arch, .code = code};
    bool may_return = run(&search, addr, false);
    // A computed jump without a frame can be a tail call.
    for (unsigned i = 0; i < search.jump_count; i++)
        may_return |= !search.jumps[i].registers[TRACKED_SP].offset;
    return may_return;
}

bool scan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                struct rule *rule)
{
    return run(&(struct search){.arch = arch, .code = code, .rule = rule}, pc, is_return);
}
