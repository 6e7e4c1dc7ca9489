#include "agent/record/kallsyms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/os/system.h"
#include "agent/record/symbol_cache.h"
#include "proto/format.h"

enum {
    MAX_LINES_BEFORE_TEXT = 5000
};

struct known_addr {
    uint64_t addr;
    uint32_t symbol; // its index plus 1, or 0 for none
};

struct known_symbol {
    uint64_t addr;
    uint32_t size_bytes;
    bool is_told;
    char *name, *module; // the second is NULL or points into the first
};

// Loading or removing a module is one.
static long long count_device_events(void)
{
    return system_read_number("/sys/kernel/uevent_seqnum", "", 0);
}

static void read_store(struct kallsyms *names, void (*pause)(void *context), void *context)
{
    names->device_events = count_device_events();
    names->is_cached = false;
    FILE *file = fopen("/proc/kallsyms", "re");
    while (file && symbol_store_read(&names->store, file))
        if (pause)
            pause(context);
    if (file)
        file_close(file);
}

void kallsyms_load(struct kallsyms *names, const Pb__Start *start, const char *cache_dir,
                   void (*pause)(void *context), void *context)
{
    if (start->sampler == PB__START__SAMPLER__PTRACE || !(start->sources & AGENT_CPU))
        return;
    struct symbol_cache_key key = {"", kallsyms_text_addr(), count_device_events()};
    bool may_cache =
        cache_dir && key.text_addr && key.device_events &&
        system_read_field("/proc/sys/kernel/random/boot_id", "", key.boot_id, sizeof key.boot_id);
    names->device_events = key.device_events;
    if ((names->is_cached = may_cache && symbol_cache_load(&names->store, cache_dir, &key)))
        return;
    read_store(names, pause, context);
    if (may_cache)
        symbol_cache_save(&names->store, cache_dir, &key);
}

void kallsyms_release(struct kallsyms *names)
{
    for (size_t i = 0; i < BUFFER_COUNT(&names->symbols, struct known_symbol); i++)
        free(BUFFER_ITEMS(&names->symbols, struct known_symbol)[i].name);
    buffer_release(&names->symbols);
    symbol_store_release(&names->store);
    buffer_release(&names->addrs);
}

static struct known_symbol *symbol_at(const struct kallsyms *names, uint32_t number)
{
    return number ? &BUFFER_ITEMS(&names->symbols, struct known_symbol)[number - 1] : NULL;
}

// `index` is where the address belongs among the known ones.
static uint32_t look_up(struct kallsyms *names, uint64_t addr, size_t index)
{
    const struct known_addr *all = BUFFER_ITEMS(&names->addrs, struct known_addr);
    for (size_t i = index - !!index;
         i <= index && i < BUFFER_COUNT(&names->addrs, struct known_addr); i++) {
        const struct known_symbol *near = symbol_at(names, all[i].symbol);
        if (near && addr - near->addr < near->size_bytes)
            return all[i].symbol;
    }
    struct stored_symbol stored;
    bool found = symbol_store_find(&names->store, addr, &stored);
    // BPF programs and ftrace's trampolines come and go without an event.
    bool may_be_stale =
        names->is_cached && (strstr(stored.text, "\t[bpf]") || strstr(stored.text, "\t[__builtin"));
    names->is_unsure |= !found || stored.is_last || may_be_stale;
    if (!found || may_be_stale)
        return 0;
    char *rest = must_strdup(stored.text);
    struct known_symbol symbol = {stored.addr, stored.size_bytes, .name = strsep(&rest, "\t")};
    if (rest && *rest++ == '[')
        symbol.module = strsep(&rest, "]");
    buffer_append(&names->symbols, &symbol, sizeof symbol);
    return BUFFER_COUNT(&names->symbols, struct known_symbol);
}

static struct known_symbol *find(struct kallsyms *names, uint64_t addr)
{
    if (!names->store.blocks.size)
        return NULL;
    const struct known_addr *all = BUFFER_ITEMS(&names->addrs, struct known_addr);
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&names->addrs, struct known_addr); low < high;) {
        size_t middle = (low + high) / 2;
        if (all[middle].addr == addr)
            return symbol_at(names, all[middle].symbol);
        if (all[middle].addr > addr)
            high = middle;
        else
            low = middle + 1;
    }
    struct known_addr known = {addr, look_up(names, addr, low)};
    memcpy(buffer_splice(&names->addrs, low * sizeof known, 0, sizeof known), &known, sizeof known);
    return symbol_at(names, known.symbol);
}

const char *kallsyms_name(struct kallsyms *names, uint64_t addr)
{
    const struct known_symbol *symbol = find(names, addr);
    return symbol ? symbol->name : "";
}

void kallsyms_mention(struct kallsyms *names, uint64_t addr, struct batch *batch)
{
    struct known_symbol *symbol = find(names, addr);
    if (!symbol || symbol->is_told)
        return;
    symbol->is_told = true;
    Pb__KernelSymbol message = PB__KERNEL_SYMBOL__INIT;
    message.addr = symbol->addr;
    message.size_bytes = symbol->size_bytes;
    message.name = symbol->name;
    message.module = symbol->module ?: message.module;
    batch_add_kernel_symbol(batch, &message);
}

void kallsyms_start_segment(struct kallsyms *names)
{
    for (size_t i = 0; i < BUFFER_COUNT(&names->symbols, struct known_symbol); i++)
        BUFFER_ITEMS(&names->symbols, struct known_symbol)[i].is_told = false;
}

void kallsyms_revise(struct kallsyms *names, struct batch *batch)
{
    struct buffer doubted = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&names->addrs, struct known_addr); i++) {
        const struct known_addr *known = &BUFFER_ITEMS(&names->addrs, struct known_addr)[i];
        if (!known->symbol || symbol_at(names, known->symbol)->module)
            buffer_append(&doubted, &known->addr, sizeof known->addr);
    }
    if (doubted.size && (names->is_unsure || names->device_events != count_device_events())) {
        kallsyms_release(names);
        read_store(names, NULL, NULL);
        for (size_t i = 0; i < BUFFER_COUNT(&doubted, uint64_t); i++)
            kallsyms_mention(names, BUFFER_ITEMS(&doubted, uint64_t)[i], batch);
    }
    buffer_release(&doubted);
}

uint64_t kallsyms_text_addr(void)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];
    bool found = false;
    for (int count = 0;
         file && !found && count < MAX_LINES_BEFORE_TEXT && fgets(line, sizeof line, file); count++)
        found = strstr(line, " _stext\n");
    if (file)
        file_close(file);
    return found ? strtoull(line, NULL, 16) : 0;
}
