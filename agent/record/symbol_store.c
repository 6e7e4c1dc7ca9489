#include "agent/record/symbol_store.h"

#include <lz4.h>
#include <string.h>
#include <sys/param.h>

#include "agent/os/page.h"
#include "proto/codec_state.h"

enum {
    BLOCK_BYTES = 4096,
    LINE_BYTES = 1024,
    // A larger gap to the next symbol means code that has none, such as a trampoline.
    MAX_FUNCTION_BYTES = 256 << 10,
};

// Each entry is the change in the address, and a terminated text. A module's come in no order.
struct block {
    uint64_t lowest_addr, highest_addr;
    uint32_t offset, size_bytes;
};

void symbol_store_release(struct symbol_store *store)
{
    buffer_release(&store->blocks);
    buffer_release(&store->packed);
}

// Several times faster than strtoull, which counts with 100,000 lines.
static uint64_t parse_addr(char *line, char **rest)
{
    uint64_t addr = 0;
    for (*rest = line; **rest > ' '; ++*rest)
        addr = addr << 4 | ((**rest & 15) + (**rest > '9' ? 9 : 0));
    return addr;
}

// `rest` is " T name". The others are data, labels, and the padding before each function.
static bool is_function(const char *rest)
{
    return strlen(rest) > 4 && strchr("tTwW", rest[1]) && rest[3] != '$' && rest[3] != '.' &&
           strncmp(rest + 3, "__pfx_", 6) != 0;
}

bool symbol_store_read(struct symbol_store *store, FILE *file)
{
    struct block block = {UINT64_MAX, 0, store->packed.size, 0};
    struct buffer raw = {0};
    char line[LINE_BYTES], *rest;
    bool has_more = true;
    for (uint64_t last_addr = 0; raw.size < BLOCK_BYTES && has_more;) {
        uint64_t addr = (has_more = fgets(line, sizeof line, file)) ? parse_addr(line, &rest) : 0;
        // With addresses hidden by kptr_restrict, all are 0.
        if (!has_more || !is_function(rest) || !(has_more = addr))
            continue;
        rest[strcspn(rest, "\n")] = '\0';
        buffer_append_varint(&raw, zigzag(addr - last_addr));
        buffer_append(&raw, rest + 3, strlen(rest + 3) + 1);
        block.lowest_addr = MIN(block.lowest_addr, addr);
        block.highest_addr = MAX(block.highest_addr, addr);
        last_addr = addr;
    }
    if (raw.size) {
        int bound = LZ4_COMPRESSBOUND(raw.size);
        block.size_bytes = LZ4_compress_default(
            (char *)raw.bytes, (char *)buffer_reserve(&store->packed, bound), raw.size, bound);
        store->packed.size += block.size_bytes;
        buffer_append(&store->blocks, &block, sizeof block);
    }
    buffer_release(&raw);
    return has_more;
}

// The nearest symbols at or below an address, and above it.
struct neighbours {
    struct stored_symbol *below, above;
};

static void keep(struct stored_symbol *symbol, uint64_t addr, const char *text)
{
    symbol->addr = addr;
    snprintf(symbol->text, sizeof symbol->text, "%.*s", (int)sizeof symbol->text - 1, text);
}

static void search_block(const struct symbol_store *store, const struct block *block,
                         uint64_t wanted_addr, struct neighbours *near)
{
    char raw[BLOCK_BYTES + 2 * LINE_BYTES];
    int size = LZ4_decompress_safe((const char *)store->packed.bytes + block->offset, raw,
                                   block->size_bytes, sizeof raw);
    struct cursor in = cursor_over(raw, MAX(size, 0), false);
    uint64_t addr = 0, below_addr = near->below->addr;
    const char *below = NULL;
    while (in.left) {
        addr += unzigzag(cursor_varint(&in));
        const char *text =
            (const char *)cursor_take(&in, strnlen(raw + size - in.left, in.left) + 1);
        if (!text)
            break;
        // Of several names for one address, a function's beats a marker such as _stext.
        if (addr <= wanted_addr &&
            (addr > below_addr ||
             (addr == below_addr && *(below ?: near->below->text) == '_' && *text != '_'))) {
            below_addr = addr;
            below = text;
        }
        if (addr > wanted_addr && addr < near->above.addr)
            keep(&near->above, addr, text);
    }
    if (below)
        keep(near->below, below_addr, below);
}

bool symbol_store_find(const struct symbol_store *store, uint64_t addr,
                       struct stored_symbol *symbol)
{
    const struct block *before = NULL, *after = NULL;
    struct neighbours near = {symbol, {.addr = UINT64_MAX}};
    *symbol = (struct stored_symbol){0};
    for (const struct block *block = BUFFER_ITEMS(&store->blocks, struct block);
         block != BUFFER_END(&store->blocks, struct block); block++)
        if (block->highest_addr < addr)
            before = before && before->highest_addr > block->highest_addr ? before : block;
        else if (block->lowest_addr > addr)
            after = after && after->lowest_addr < block->lowest_addr ? after : block;
        else
            search_block(store, block, addr, &near);
    if (before && before->highest_addr >= symbol->addr)
        search_block(store, before, addr, &near);
    if (after && after->lowest_addr < near.above.addr)
        search_block(store, after, addr, &near);
    symbol->size_bytes = near.above.addr - symbol->addr;
    symbol->is_last =
        symbol->size_bytes > MAX_FUNCTION_BYTES ||
        strcmp(strchr(symbol->text, '\t') ?: "", strchr(near.above.text, '\t') ?: "") != 0;
    if (symbol->is_last)
        symbol->size_bytes = MIN(symbol->size_bytes, 2 * PAGE_BYTES - symbol->addr % PAGE_BYTES);
    return symbol->addr && addr - symbol->addr < symbol->size_bytes;
}
