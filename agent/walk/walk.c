#include "agent/walk/walk.h"

#include <stdlib.h>
#include <string.h>

#include "agent/walk/frame_table.h"

enum {
    // The PCs have their own, since they are many and seldom come again.
    RETURN_BITS = 14,
    PC_BITS = 11,
};

struct known_rule {
    uint32_t file, offset;
    struct frame_rule rule;
};

struct walker {
    struct known_rule of_returns[1 << RETURN_BITS], of_pcs[1 << PC_BITS];
    struct arch_frames frames;
    walker_lender *lend;
    void *context;
    struct buffer tables; // by file
    uint64_t chain[SNAPSHOT_MAX_CHAIN];
    struct file_cache cache;
};

struct walker *walker_new(struct arch_frames frames, walker_lender *lend, void *context)
{
    struct walker *walker = must_alloc(sizeof *walker);
    walker->frames = frames;
    walker->lend = lend;
    walker->context = context;
    return walker;
}

void walker_free(struct walker *walker)
{
    if (!walker)
        return;
    buffer_release(&walker->tables);
    free(walker);
}

__attribute__((noinline)) static struct frame_rule look_up(struct walker *walker, uint32_t file,
                                                           uint32_t offset)
{
    while (BUFFER_COUNT(&walker->tables, struct frame_table) <= file)
        buffer_append(&walker->tables, &(struct frame_table){.frames = walker->frames},
                      sizeof(struct frame_table));
    const struct elf_layout *layout;
    struct cached_file cached = {&walker->cache, file,
                                 .fd = walker->lend(walker->context, file, &layout)};
    struct frame_table *table = &BUFFER_ITEMS(&walker->tables, struct frame_table)[file];
    return cached.fd < 0 ? (struct frame_rule){0}
                         : frame_table_find(table, &cached, layout, offset);
}

static struct frame_rule rule_at(struct walker *walker, const struct mapping *mapping,
                                 uint64_t addr, bool is_pc)
{
    uint64_t offset = addr - mapping->runtime_addr + mapping->file_offset;
    if (!mapping->file || offset > UINT32_MAX)
        return (struct frame_rule){0};
    uint32_t hash = (uint32_t)(offset + (mapping->file << 20)) * 0x9e3779b1;
    struct known_rule *known = is_pc ? &walker->of_pcs[hash >> (32 - PC_BITS)]
                                     : &walker->of_returns[hash >> (32 - RETURN_BITS)];
    if (known->offset != offset || known->file != mapping->file || !known->rule.kind)
        *known = (struct known_rule){mapping->file, offset, look_up(walker, mapping->file, offset)};
    return known->rule;
}

// `at` counts from the start of the copy. What is not in it reads as 0, which leads nowhere.
static uint64_t load(struct cursor stack, uint64_t at)
{
    uint64_t word = 0;
    if (at < stack.left && stack.left - at >= sizeof word)
        memcpy(&word, stack.next + at, sizeof word);
    return word;
}

bool walker_walk(struct walker *walker, const struct scrub_rules *rules, struct snapshot *snapshot,
                 struct cursor stack)
{
    struct arch_frames frames = walker->frames;
    const uint64_t *registers = snapshot->registers, start = snapshot->sp;
    uint64_t needed = UINT64_C(1) << frames.pc | UINT64_C(1) << frames.fp | 1u << frames.link;
    if (~snapshot->known_registers & needed)
        return false;
    uint64_t addr = registers[frames.pc], sp = start;
    uint64_t fp_addr = 0; // where FP was saved; 0 while it is in its register
    const struct mapping *mapping = NULL;
    for (uint32_t count = 0; count < SNAPSHOT_MAX_CHAIN; count++) {
        uint64_t inside = (walker->chain[count] = addr) - (count > 0);
        if ((!mapping || inside - mapping->runtime_addr >= mapping->size_bytes) &&
            !(mapping = address_space_find(rules->code, inside)))
            return false;
        struct frame_rule rule = rule_at(walker, mapping, inside, !count);
        // A program's entry point has a stale link register, which leads to the loader's.
        if (rule.kind == FRAME_ROOT && count > 1) {
            snapshot->chain = walker->chain;
            snapshot->chain_count = count + 1;
            return true;
        }
        uint64_t base = rule.kind == FRAME_BY_SP   ? sp
                        : rule.kind != FRAME_BY_FP ? 0
                        : fp_addr                  ? load(stack, fp_addr - start)
                                                   : registers[frames.fp];
        // Only a function that has made no call can be without a frame.
        if (!base || base + rule.size_bytes < sp + (count > 0))
            return false;
        sp = base + rule.size_bytes;
        addr = rule.return_slot < 0 ? load(stack, sp + rule.return_slot - start)
               : rule.return_slot == SLOT_UNCHANGED && !count && frames.link
                   ? registers[frames.link]
                   : 0;
        addr &= rules->code_addr_mask;
        // In an epilogue a rule may still name the slot of a register that has been popped.
        if (rule.fp_slot > 0 || (rule.fp_slot < 0 && sp + rule.fp_slot >= start))
            fp_addr = rule.fp_slot < 0 ? sp + rule.fp_slot : UINT64_MAX;
    }
    return false;
}
