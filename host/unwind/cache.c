#include "host/unwind/cache.h"

#include "host/unwind/guess/backscan.h"
#include "host/unwind/guess/entry_scan.h"
#include "host/unwind/guess/landmark.h"
#include "host/unwind/guess/scan.h"
#include "host/unwind/rules/quirks.h"
#include "host/unwind/tables/cfi.h"
#include "host/unwind/tables/go.h"

#include <string.h>

enum {
    FIRST_CAPACITY_BITS = 10
};

struct entry {
    const struct binary *binary; // NULL: free
    uint64_t addr;
    const struct rule *rules[2]; // by `is_return`; NULL until asked for
};

struct rule_cache {
    // Open addressing, at most half full. This is the one lookup that every frame pays for.
    struct entry *entries;
    unsigned capacity_bits;
    size_t used;
    GHashTable *sources; // by binary
    GHashTable *rules;   // the distinct ones: few enough to stay in the processor's cache
};

static const struct rule no_rule = {.kind = RULE_NONE};
static const struct rule missing_rule = {.kind = RULE_MISSING};

static size_t rule_size(const struct rule *rule)
{
    return offsetof(struct rule, saved) + rule->saved_count * sizeof rule->saved[0];
}

static guint rule_hash(const void *rule)
{
    const uint8_t *bytes = rule;
    guint hash = 0;
    for (size_t i = 0, size = rule_size(rule); i < size; i++)
        hash = hash * 31 + bytes[i];
    return hash;
}

static gboolean rule_equal(const void *a, const void *b)
{
    return memcmp(a, b, rule_size(a)) == 0;
}

static struct rule_source *source_new(struct binary *binary)
{
    struct rule_source *source = g_new(struct rule_source, 1);
    source->binary = binary;
    code_init(&source->code, binary_elf(binary));
    source->code.sparse = binary_sparse_file(binary);
    source->code.binary = binary;
    source->stand_in = cfi_stand_in_new(binary_elf(binary));
    source->eh_frame = dwarf_getcfi_elf(source->stand_in ?: binary_elf(binary));
    return source;
}

static void source_free(void *pointer)
{
    struct rule_source *source = pointer;
    dwarf_cfi_end(source->eh_frame);
    cfi_stand_in_free(source->stand_in);
    g_free(source);
}

struct rule_cache *rule_cache_new(void)
{
    struct rule_cache *cache = g_new0(struct rule_cache, 1);
    cache->capacity_bits = FIRST_CAPACITY_BITS;
    cache->entries = g_new0(struct entry, 1 << FIRST_CAPACITY_BITS);
    cache->sources = g_hash_table_new_full(NULL, NULL, NULL, source_free);
    cache->rules = g_hash_table_new_full(rule_hash, rule_equal, g_free, NULL);
    return cache;
}

void rule_cache_free(struct rule_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->rules);
    g_hash_table_unref(cache->sources);
    g_free(cache->entries);
    g_free(cache);
}

// glibc's _dl_runtime_resolve on aarch64 leaves out of its CFA the two words that the PLT pushed.
// That shows as a return address saved in the caller's frame, or a CFA below SP.
static bool has_short_cfa(const struct arch *arch, const struct rule *rule)
{
    const struct recipe *slot = &rule->return_addr;
    return rule->kind == RULE_CALL && !rule->cfa.ops && rule->cfa.base == arch->sp &&
           (rule->cfa.offset < 0 ||
            (slot->load && slot->base == REGISTER_CFA && slot->offset >= 0));
}

static void make_rule(const struct rule_source *source, const struct arch *arch,
                      const struct code_place *place, bool is_return, struct rule *rule)
{
    uint64_t pc = place->addr + is_return;
    if (go_rule_make(arch, place, is_return, rule))
        return;
    if (arch->quirks) {
        arch->quirks->make_rule(source, arch, pc, is_return, rule);
        return;
    }
    rule->after_call = is_return && landmark_follows_call(arch, &source->code, pc);
    if (landmark_find(arch, &source->code, pc, is_return, rule) ||
        !binary_need_cfi(place->binary, place->addr))
        return;
    if (cfi_decode(source->eh_frame, arch, place->addr, rule)) {
        struct rule inferred = {.after_call = rule->after_call};
        // On riscv64 the same function has empty CFI, which would have a call keep the link
        // register.
        bool is_empty = is_return && rule->kind == RULE_CALL && !rule->return_addr.ops &&
                        rule->return_addr.base == arch->link;
        if ((has_short_cfa(arch, rule) || is_empty) &&
            scan_infer(arch, &source->code, pc, is_return, &inferred))
            *rule = inferred;
        return;
    }
    Dwarf *dwarf = binary_dwarf(place->binary);
    if (dwarf && cfi_decode(dwarf_getcfi(dwarf), arch, place->addr, rule))
        return;
    if (scan_infer(arch, &source->code, pc, is_return, rule))
        return;
    if (arch->has_plain_prologues)
        backscan_infer(arch, &source->code, pc, is_return, rule);
    else if (arch->call_alignment)
        entry_scan_infer(arch, &source->code, pc, is_return, rule);
}

static const struct rule *intern_rule(struct rule_cache *cache, const struct arch *arch,
                                      const struct code_place *place, bool is_return)
{
    struct rule_source *source = g_hash_table_lookup(cache->sources, place->binary);
    if (!source) {
        source = source_new(place->binary);
        g_hash_table_insert(cache->sources, place->binary, source);
    }
    struct rule rule = no_rule;
    uint64_t misses = sparse_file_misses(source->code.sparse);
    make_rule(source, arch, place, is_return, &rule);
    if (sparse_file_misses(source->code.sparse) != misses)
        return &missing_rule;
    struct rule *interned = g_hash_table_lookup(cache->rules, &rule);
    if (!interned) {
        interned = g_memdup2(&rule, sizeof rule);
        g_hash_table_add(cache->rules, interned);
    }
    return interned;
}

// The entry for the address, or the free one where it belongs.
static inline struct entry *probe(const struct rule_cache *cache, const struct binary *binary,
                                  uint64_t addr)
{
    size_t mask = ((size_t)1 << cache->capacity_bits) - 1;
    size_t i = (addr + (uintptr_t)binary) * 0x9e3779b97f4a7c15 >> (64 - cache->capacity_bits);
    while (cache->entries[i].binary &&
           (cache->entries[i].binary != binary || cache->entries[i].addr != addr))
        i = (i + 1) & mask;
    return &cache->entries[i];
}

static void grow(struct rule_cache *cache)
{
    g_autofree struct entry *old = cache->entries;
    size_t old_capacity = (size_t)1 << cache->capacity_bits++;
    cache->entries = g_new0(struct entry, 2 * old_capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].binary)
            *probe(cache, old[i].binary, old[i].addr) = old[i];
}

const struct rule *rule_cache_get(struct rule_cache *cache, const struct arch *arch,
                                  const struct code_place *place, bool is_return)
{
    if (!place->binary)
        return &no_rule;
    struct entry *entry = probe(cache, place->binary, place->addr);
    if (!entry->binary) {
        if (++cache->used >> (cache->capacity_bits - 1))
            grow(cache);
        entry = probe(cache, place->binary, place->addr);
        *entry = (struct entry){.binary = place->binary, .addr = place->addr};
    }
    if (!entry->rules[is_return])
        entry->rules[is_return] = intern_rule(cache, arch, place, is_return);
    return entry->rules[is_return];
}
