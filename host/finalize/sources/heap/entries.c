#include "host/finalize/sources/heap/entries.h"

// jemalloc's, that of Rust's jemalloc, mimalloc's and tcmalloc's.
static const char *const prefixes[] = {"", "je_", "_rjem_", "mi_", "tc_"};

// Each may have a prefix.
static const struct heap_entry functions[] = {
    {"malloc", HEAP_AT_MALLOC, false},
    {"valloc", HEAP_AT_MALLOC, false},
    {"pvalloc", HEAP_AT_MALLOC, false},
    {"mallocx", HEAP_AT_MALLOC, false},
    {"calloc", HEAP_AT_CALLOC, false},
    {"realloc", HEAP_AT_REALLOC, false},
    {"rallocx", HEAP_AT_REALLOC, false},
    {"memalign", HEAP_AT_MEMALIGN, false},
    {"aligned_alloc", HEAP_AT_MEMALIGN, false},
    {"posix_memalign", HEAP_AT_POSIX_MEMALIGN, false},
    {"free", HEAP_AT_FREE, false},
    {"cfree", HEAP_AT_FREE, false},
    {"free_sized", HEAP_AT_FREE, false},
    {"free_aligned_sized", HEAP_AT_FREE, false},
    {"dallocx", HEAP_AT_FREE, false},
    {"sdallocx", HEAP_AT_FREE, false},
    {NULL, 0, false},
};

static const struct heap_entry whole_names[] = {
    {"mi_zalloc", HEAP_AT_MALLOC, false},
    {"mi_malloc_aligned", HEAP_AT_MALLOC, false},
    {"mi_zalloc_aligned", HEAP_AT_MALLOC, false},
    {"mi_realloc_aligned", HEAP_AT_REALLOC, false},
    {"_Znwm", HEAP_AT_MALLOC, true},
    {"_ZnwmRKSt9nothrow_t", HEAP_AT_MALLOC, true},
    {"_ZnwmSt11align_val_t", HEAP_AT_MALLOC, true},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", HEAP_AT_MALLOC, true},
    {"_Znam", HEAP_AT_MALLOC, true},
    {"_ZnamRKSt9nothrow_t", HEAP_AT_MALLOC, true},
    {"_ZnamSt11align_val_t", HEAP_AT_MALLOC, true},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", HEAP_AT_MALLOC, true},
    {"_ZdlPv", HEAP_AT_FREE, true},
    {"_ZdlPvm", HEAP_AT_FREE, true},
    {"_ZdlPvRKSt9nothrow_t", HEAP_AT_FREE, true},
    {"_ZdlPvSt11align_val_t", HEAP_AT_FREE, true},
    {"_ZdlPvmSt11align_val_t", HEAP_AT_FREE, true},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", HEAP_AT_FREE, true},
    {"_ZdaPv", HEAP_AT_FREE, true},
    {"_ZdaPvm", HEAP_AT_FREE, true},
    {"_ZdaPvRKSt9nothrow_t", HEAP_AT_FREE, true},
    {"_ZdaPvSt11align_val_t", HEAP_AT_FREE, true},
    {"_ZdaPvmSt11align_val_t", HEAP_AT_FREE, true},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", HEAP_AT_FREE, true},
    {NULL, 0, false},
};

static bool has(heap_entry_lookup *look_up, void *context, const char *prefix, const char *name)
{
    g_autofree char *whole = g_strconcat(prefix, name, NULL);
    return look_up(context, whole, &(uint64_t){0});
}

// The linker drops what a program does not call, and Rust may call neither malloc nor free.
static bool has_family(heap_entry_lookup *look_up, void *context, const char *prefix)
{
    return (has(look_up, context, prefix, "free") || has(look_up, context, prefix, "sdallocx")) &&
           (has(look_up, context, prefix, "malloc") || has(look_up, context, prefix, "mallocx") ||
            has(look_up, context, prefix, "malloc_aligned"));
}

static void add_entries(heap_entry_lookup *look_up, void *context, const char *prefix,
                        const struct heap_entry *entry, GHashTable *by_addr)
{
    for (uint64_t addr; entry->name; entry++) {
        g_autofree char *name = g_strconcat(prefix, entry->name, NULL);
        if (look_up(context, name, &addr) &&
            !g_hash_table_contains(by_addr, GSIZE_TO_POINTER(addr)))
            g_hash_table_insert(by_addr, GSIZE_TO_POINTER(addr), (void *)entry);
    }
}

void heap_entries_find(heap_entry_lookup *look_up, void *context, GHashTable *by_addr)
{
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (has_family(look_up, context, prefixes[i]))
            add_entries(look_up, context, prefixes[i], functions, by_addr);
    if (g_hash_table_size(by_addr))
        add_entries(look_up, context, "", whole_names, by_addr);
}
