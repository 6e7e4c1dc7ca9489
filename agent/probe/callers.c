#include "agent/probe/callers.h"

#include "agent/probe/lookup.h"

enum {
    STACK_EVERY_NS = 2000000, // at most, for one chain
    // A program with ever new chains must not pay for a stack at each region.
    NEW_CHAIN_NS = 200000,
    NEW_CHAIN_BURST = 256,
    CHAIN_COUNT = 64,
    MAX_CALLS = 256,
    MAX_RANGES = 512,
    MAX_WORDS = PROBE_MAX_PAYLOAD_BYTES / sizeof(uintptr_t),
};

struct chain {
    uintptr_t code_addr, stack_addr, key;
    uint64_t sent_ns;
    size_t count;
    uint16_t places[MAX_CALLS]; // the rising indices of the words that point into code
};

static struct chain chains[CHAIN_COUNT];
static size_t next_chain;
static uint64_t debt_ns; // until when the new chains so far would take, at their greatest rate

struct stack {
    const volatile uintptr_t *words;
    size_t count;
};

// The result may be shorter, and lasts until the next call.
static struct stack read_stack(const struct link *link, uintptr_t addr, size_t size_bytes)
{
    static uintptr_t copy[MAX_WORDS];
    size_bytes = size_bytes < sizeof copy ? size_bytes : sizeof copy;
    if (system_known_stack_bytes(addr) >= size_bytes)
        return (struct stack){(const uintptr_t *)addr, size_bytes / sizeof *copy};
    return (struct stack){copy,
                          system_copy_stack(copy, addr, size_bytes, link->pid) / sizeof *copy};
}

static uintptr_t key_of(const struct chain *chain, struct stack stack)
{
    uintptr_t key = chain->code_addr * 31 + chain->stack_addr;
    for (size_t i = 0; i < chain->count && chain->places[i] < stack.count; i++)
        key = (key ^ key >> 15 ^ stack.words[chain->places[i]]) * 0x9e3779b1u;
    return key | 1;
}

static struct chain *find_chain(const struct link *link, uintptr_t code_addr, uintptr_t stack_addr)
{
    struct stack stack = {0};
    for (struct chain *chain = chains; chain < chains + CHAIN_COUNT; chain++) {
        if (chain->code_addr != code_addr || chain->stack_addr != stack_addr)
            continue;
        size_t needed = chain->count ? chain->places[chain->count - 1] + 1u : 0;
        if (stack.count < needed)
            stack = read_stack(link, stack_addr, needed * sizeof(uintptr_t));
        if (key_of(chain, stack) == chain->key)
            return chain;
    }
    return NULL;
}

static void find_calls(struct chain *chain, struct stack stack)
{
    static struct code_range ranges[MAX_RANGES];
    size_t count = lookup_code_ranges(ranges, MAX_RANGES);
    // A signed return address has its signature above the bits that any code's address uses.
    uintptr_t lowest = UINTPTR_MAX, mask = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = ranges[i].addr < lowest ? ranges[i].addr : lowest;
        while (mask < ranges[i].addr + ranges[i].size_bytes)
            mask = 2 * mask + 1;
    }
    chain->count = 0;
    for (size_t place = 0; place < stack.count && chain->count < MAX_CALLS; place++) {
        uintptr_t addr = stack.words[place] & mask;
        size_t i = addr < lowest ? count : 0;
        while (i < count && addr - ranges[i].addr >= ranges[i].size_bytes)
            i++;
        if (i < count)
            chain->places[chain->count++] = place;
    }
}

// NULL if there have been too many of late.
static struct chain *add_chain(const struct link *link, uintptr_t code_addr, uintptr_t stack_addr,
                               uint64_t now_ns)
{
    if (debt_ns > now_ns + (uint64_t)NEW_CHAIN_BURST * NEW_CHAIN_NS)
        return NULL;
    debt_ns = (debt_ns > now_ns ? debt_ns : now_ns) + NEW_CHAIN_NS;
    struct chain *chain = &chains[next_chain++ % CHAIN_COUNT];
    chain->code_addr = code_addr;
    chain->stack_addr = stack_addr;
    chain->sent_ns = 0;
    struct stack stack = read_stack(link, stack_addr, link_stack_bytes_from(link, stack_addr));
    find_calls(chain, stack);
    chain->key = key_of(chain, stack);
    return chain;
}

struct callers callers_identify(const struct link *link, uintptr_t code_addr, uintptr_t stack_addr)
{
    if (!link->shared->stack_bytes)
        return (struct callers){0};
    uint64_t now_ns = system_now_ns();
    struct chain *chain =
        find_chain(link, code_addr, stack_addr) ?: add_chain(link, code_addr, stack_addr, now_ns);
    if (!chain)
        return (struct callers){0};
    bool needs_stack = now_ns - chain->sent_ns > STACK_EVERY_NS;
    chain->sent_ns = needs_stack ? now_ns : chain->sent_ns;
    return (struct callers){chain->key, needs_stack};
}

void callers_forget(void)
{
    for (size_t i = 0; i < CHAIN_COUNT; i++)
        chains[i].stack_addr = 0;
}
