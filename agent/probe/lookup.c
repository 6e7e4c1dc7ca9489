#include "agent/probe/lookup.h"

#include <link.h>
#include <sys/mman.h>

enum {
    VERSION_HIDDEN = 0x8000
};

struct object {
    uintptr_t bias, start_addr, end_addr;
    const struct dl_phdr_info *info; // valid only during a visit
    ElfW(Sym) * symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash;
    const Elf_Symndx *hash;
};

// glibc's list of loaded files.
extern struct r_debug loaded __asm__("_r_debug") __attribute__((weak));

static int (*each_object)(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);

static struct object read_tables(struct object object, const ElfW(Dyn) * entry)
{
    for (; entry && entry->d_tag; entry++) {
        // glibc relocates these in place on most architectures, and musl never does.
        uintptr_t addr = entry->d_un.d_ptr;
        void *table = (void *)(addr - object.start_addr < object.end_addr - object.start_addr
                                   ? addr
                                   : addr + object.bias);
        object.symbols = entry->d_tag == DT_SYMTAB ? table : object.symbols;
        object.names = entry->d_tag == DT_STRTAB ? table : object.names;
        object.versions = entry->d_tag == DT_VERSYM ? table : object.versions;
        object.gnu_hash = entry->d_tag == DT_GNU_HASH ? table : object.gnu_hash;
        object.hash = entry->d_tag == DT_HASH ? table : object.hash;
    }
    return object;
}

static struct object read_object(const struct dl_phdr_info *info)
{
    struct object object = {.bias = info->dlpi_addr, .start_addr = UINTPTR_MAX, .info = info};
    const ElfW(Dyn) *entry = NULL;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        uintptr_t addr = object.bias + at->p_vaddr;
        if (at->p_type == PT_DYNAMIC)
            entry = (const void *)addr;
        if (at->p_type == PT_LOAD) {
            object.start_addr = addr < object.start_addr ? addr : object.start_addr;
            object.end_addr = addr + at->p_memsz;
        }
    }
    return read_tables(object, entry);
}

static bool is_probe(const struct object *object)
{
    return object->start_addr <= (uintptr_t)read_object &&
           (uintptr_t)read_object < object->end_addr;
}

static bool is_named(const struct object *object, size_t index, const char *wanted)
{
    const char *name = object->names + object->symbols[index].st_name;
    if (object->symbols[index].st_shndx == SHN_UNDEF ||
        (object->versions && object->versions[index] & VERSION_HIDDEN))
        return false;
    while (*wanted && *name == *wanted)
        name++, wanted++;
    return *name == *wanted;
}

// Without a division, for which some processors would need a library.
static uint32_t modulo(uint32_t value, uint32_t divisor)
{
    for (int shift = 31; shift >= 0; shift--)
        value -= value >> shift >= divisor ? divisor << shift : 0;
    return value;
}

// Both return the symbol's index, or 0.
static size_t find_by_gnu_hash(const struct object *object, const char *name)
{
    const uint32_t *table = object->gnu_hash;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(uintptr_t) / 4);
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + *letter;
    size_t index = table[0] ? buckets[modulo(hash, table[0])] : 0;
    while (index && !is_named(object, index, name))
        index = buckets[table[0] + index - table[1]] & 1 ? 0 : index + 1;
    return index;
}

static size_t find_by_hash(const struct object *object, const char *name)
{
    const Elf_Symndx *table = object->hash;
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = hash * 16 + *letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    size_t index = table[0] ? table[2 + modulo(hash, table[0])] : 0;
    while (index && !is_named(object, index, name))
        index = table[2 + table[0] + index];
    return index;
}

static size_t find(const struct object *object, const char *name)
{
    return object->gnu_hash ? find_by_gnu_hash(object, name)
           : object->hash   ? find_by_hash(object, name)
                            : 0;
}

// A sanitizer has a dl_iterate_phdr too, which crashes while its start-up allocates. The last is
// the C library's.
void lookup_init(void)
{
    each_object = dl_iterate_phdr;
    for (const struct link_map *map = &loaded ? loaded.r_map : NULL; map; map = map->l_next) {
        struct object object = read_tables((struct object){.bias = map->l_addr,
                                                           .start_addr = map->l_addr,
                                                           .end_addr = UINTPTR_MAX},
                                           map->l_ld);
        size_t index = find(&object, "dl_iterate_phdr");
        if (index)
            each_object = (void *)(object.bias + object.symbols[index].st_value);
    }
}

struct search {
    const char *name;
    bool has_passed_probe;
    struct definition found;
};

static int search_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    struct object object = read_object(info);
    if (is_probe(&object)) {
        search->has_passed_probe = true;
        return false;
    }
    size_t index = find(&object, search->name);
    search->found.is_bypassed |= index && !search->has_passed_probe;
    if (!index || !search->has_passed_probe)
        return false;
    void *function = (void *)(object.bias + object.symbols[index].st_value);
    bool is_chooser = ELF32_ST_TYPE(object.symbols[index].st_info) == STT_GNU_IFUNC;
    search->found.function = is_chooser ? ((void *(*)(long))function)(0) : function;
    search->found.start_addr = object.start_addr;
    search->found.end_addr = object.end_addr;
    return true;
}

struct definition lookup_next(const char *name)
{
    struct search search = {.name = name};
    each_object(search_object, &search);
    return search.found;
}

static int search_all(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    struct object object = read_object(info);
    size_t index = is_probe(&object) ? 0 : find(&object, search->name);
    if (index)
        search->found.function = (void *)(object.bias + object.symbols[index].st_value);
    return false;
}

void *lookup_last(const char *name)
{
    struct search search = {.name = name};
    each_object(search_all, &search);
    return search.found.function;
}

static int rights_at(const struct object *object, const void *addr)
{
    const struct dl_phdr_info *info = object->info;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (at->p_type == PT_LOAD && (uintptr_t)addr - object->bias - at->p_vaddr < at->p_memsz)
            return PROT_READ | (at->p_flags & PF_W ? PROT_WRITE : 0) |
                   (at->p_flags & PF_X ? PROT_EXEC : 0);
    return 0;
}

struct redirection {
    const char *name;
    uintptr_t function;
    lookup_protector *protect;
    uintptr_t wrapper; // once the probe has been passed
};

static int redirect_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct redirection *redirection = context;
    struct object object = read_object(info);
    size_t index = find(&object, redirection->name);
    if (!index)
        return false;
    ElfW(Sym) *symbol = &object.symbols[index];
    uintptr_t addr = object.bias + symbol->st_value;
    if (is_probe(&object))
        redirection->wrapper = addr;
    if (addr != redirection->function || !redirection->wrapper)
        return false;
    // Code may share the page, so it stays executable throughout. A policy may refuse that.
    int rights = rights_at(&object, symbol);
    if (rights && redirection->protect(symbol, symbol + 1, rights | PROT_WRITE)) {
        symbol->st_value = redirection->wrapper - object.bias;
        redirection->protect(symbol, symbol + 1, rights);
    }
    return true;
}

void lookup_redirect(const char *name, const void *function, lookup_protector *protect)
{
    each_object(redirect_object, &(struct redirection){name, (uintptr_t)function, protect, 0});
}

static int find_path(struct dl_phdr_info *info, size_t size, void *path)
{
    (void)size;
    struct object object = read_object(info);
    *(const char **)path = info->dlpi_name;
    return is_probe(&object);
}

const char *lookup_own_path(void)
{
    const char *path;
    each_object(find_path, &path);
    return path;
}

struct range_list {
    struct code_range *all;
    size_t count, room;
};

static int add_ranges(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct range_list *list = context;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (at->p_type == PT_LOAD && at->p_flags & PF_X && list->count < list->room)
            list->all[list->count++] =
                (struct code_range){info->dlpi_addr + at->p_vaddr, at->p_memsz};
    return false;
}

size_t lookup_code_ranges(struct code_range *ranges, size_t room)
{
    struct range_list list = {ranges, 0, room};
    each_object(add_ranges, &list);
    return list.count;
}

static int find_probe(struct dl_phdr_info *info, size_t size, void *object)
{
    (void)size;
    *(struct object *)object = read_object(info);
    return is_probe(object);
}

// Loaders pass over a symbol whose value is 0. The table is in a segment without code.
void lookup_withdraw(const char *const *names, size_t count, lookup_protector *protect)
{
    struct object probe;
    each_object(find_probe, &probe);
    size_t last = 0;
    for (size_t i = 0; i < count; i++)
        last = find(&probe, names[i]) > last ? find(&probe, names[i]) : last;
    if (!protect(probe.symbols, probe.symbols + last + 1, PROT_READ | PROT_WRITE))
        return;
    for (size_t i = 0; i < count; i++)
        probe.symbols[find(&probe, names[i])].st_value = 0;
    protect(probe.symbols, probe.symbols + last + 1, PROT_READ);
}
