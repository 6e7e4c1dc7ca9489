#include "host/unwind/guess/scan.h"

enum {
    MAX_INSTRUCTIONS = 8192,
    MAX_STORES = 8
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
};

struct search {
    const struct arch *arch;
    const struct code *code;
    // A call may never return, and what follows it is then unrelated. So the paths that have
    // passed fewest calls are followed first: those at the head.
    GQueue paths;
    GHashTable *visited;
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

// Follows one path until it returns, which is true, or ends or must wait its turn.
static bool follow(struct search *search, struct path *path)
{
    while (g_hash_table_size(search->visited) < MAX_INSTRUCTIONS &&
           g_hash_table_add(search->visited, GSIZE_TO_POINTER(path->addr))) {
        struct instruction instruction = search->arch->decode(search->code, path->addr);
        if (!execute(path, &instruction))
            return false;
        if (instruction.flow == FLOW_RETURN)
            return true;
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
        if (call.flow == FLOW_CALL && call.size_bytes == size)
            execute(path, &call);
    }
    return path;
}

bool scan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                struct rule *rule)
{
    g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
    struct search search = {arch, code, G_QUEUE_INIT, visited};
    g_queue_push_head(&search.paths, first_path(arch, code, pc, is_return));
    bool found = false;
    while (!found && !g_queue_is_empty(&search.paths)) {
        g_autofree struct path *path = g_queue_pop_head(&search.paths);
        found = follow(&search, path) && make_rule(arch, path, rule);
    }
    g_queue_clear_full(&search.paths, g_free);
    return found;
}
