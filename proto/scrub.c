#include "proto/scrub.h"

#include <string.h>
#include <sys/param.h>

// A saved pointer matters only if a frame is found from it inside the copy. With
// -fstack-clash-protection that pointer can lie a whole frame below SP.
#define BELOW_SP_BYTES (UINT64_C(8) << 20)
// In 32 bits one word of data in 500 would lie in that much.
#define NARROW_BELOW_SP_BYTES (UINT64_C(64) << 10)
#define ABOVE_COPY_BYTES 4096

enum {
    MIN_SKIPPED_BYTES = 1024,
    CEILING_USES = 255,
    GAPS_SEARCHED = 8,
};

struct range {
    uint64_t addr, size_bytes;
};

struct sieve {
    const struct scrub_rules *rules;
    unsigned word_size;
    struct range stack;
    struct range code; // from the lowest mapping to the highest
    struct range gap;  // the widest between two of them, where the heap usually is
    struct range hit;  // the mapping of the last word that was code
};

static inline unsigned holds(struct range range, uint64_t addr)
{
    return addr - range.addr < range.size_bytes;
}

static struct sieve sieve_for(const struct scrub_rules *rules, const struct snapshot *snapshot,
                              size_t size_bytes)
{
    uint64_t sp = snapshot->sp;
    uint64_t below_bytes = snapshot->word_size == 8 ? BELOW_SP_BYTES : NARROW_BELOW_SP_BYTES;
    struct sieve sieve = {rules, snapshot->word_size, .stack.addr = sp - MIN(sp / 2, below_bytes)};
    sieve.stack.size_bytes = sp - sieve.stack.addr + size_bytes + ABOVE_COPY_BYTES;
    size_t count = address_space_count(rules->code);
    const struct mapping *all = BUFFER_ITEMS(&rules->code->mappings, struct mapping);
    if (count)
        sieve.code =
            (struct range){all->runtime_addr, mapping_end(&all[count - 1]) - all->runtime_addr};
    // It follows the program or the first libraries.
    for (size_t i = 1; i < MIN(count, GAPS_SEARCHED); i++)
        if (all[i].runtime_addr - mapping_end(&all[i - 1]) > sieve.gap.size_bytes)
            sieve.gap = (struct range){mapping_end(&all[i - 1]),
                                       all[i].runtime_addr - mapping_end(&all[i - 1])};
    return sieve;
}

static bool keeps(struct sieve *sieve, uint64_t value)
{
    // A call that never returns can be a mapping's last instruction.
    uint64_t call_addr = (value & sieve->rules->code_addr_mask) - 1;
    if ((holds(sieve->stack, value) && (sieve->word_size == 8 || value % 4 == 0)) ||
        holds(sieve->hit, call_addr) || sieve->rules->keep_all)
        return true;
    const struct mapping *mapping = address_space_find(sieve->rules->code, call_addr);
    if (mapping)
        sieve->hit = (struct range){mapping->runtime_addr, mapping->size_bytes};
    return mapping;
}

__attribute__((always_inline)) static inline uint64_t word_at(const void *stack, size_t at,
                                                              unsigned word_size)
{
    uint64_t wide;
    uint32_t narrow;
    if (word_size == 8) {
        memcpy(&wide, (const char *)stack + at, 8);
        return wide;
    }
    memcpy(&narrow, (const char *)stack + at, 4);
    return narrow;
}

// Lists the words that may be kept. Every word of the stack passes through here, and which ones
// do is too random for a branch.
__attribute__((noinline)) static uint32_t sift(const struct sieve *sieve,
                                               const struct snapshot *snapshot, const void *stack,
                                               size_t size_bytes, struct stack_word *words)
{
    unsigned word_size = snapshot->word_size;
    uint64_t mask = sieve->rules->code_addr_mask;
    struct range on_stack = sieve->stack, code = sieve->code, gap = sieve->gap;
    struct stack_word *next = words;
    unsigned keep_all = sieve->rules->keep_all;
    for (size_t at = -snapshot->sp & (word_size - 1); at + word_size <= size_bytes;
         at += word_size) {
        uint64_t value = word_at(stack, at, word_size), call_addr = (value & mask) - 1;
        *next = (struct stack_word){at, value};
        next +=
            (holds(code, call_addr) - holds(gap, call_addr)) | holds(on_stack, value) | keep_all;
    }
    return next - words;
}

// Frames above that word can only have changed if the thread has returned past it, and so beyond
// the copy's reach. Were that wrong, the stack would show as truncated.
static bool is_under_ceiling(const struct scrub_ceiling *ceiling, const struct snapshot *snapshot,
                             const void *stack, size_t size_bytes)
{
    uint64_t at = ceiling->last.addr - snapshot->sp;
    return ceiling->uses_left && at < size_bytes && size_bytes - at >= MIN_SKIPPED_BYTES &&
           snapshot->sp + size_bytes <= ceiling->end_addr &&
           word_at(stack, at, snapshot->word_size) == ceiling->last.value;
}

void scrub_snapshot(const struct scrub_rules *rules, struct snapshot *snapshot, const void *stack,
                    size_t size_bytes, struct stack_word *words, struct scrub_ceiling *ceiling)
{
    size_bytes = MIN(size_bytes, SNAPSHOT_MAX_STACK_BYTES);
    struct sieve sieve = sieve_for(rules, snapshot, size_bytes);
    for (uint64_t left = snapshot->known_registers & ~rules->kept_registers; left; left &= left - 1)
        if (!keeps(&sieve, snapshot->registers[__builtin_ctzll(left)]))
            snapshot->known_registers &= ~(left & -left);

    unsigned word_size = snapshot->word_size;
    uint64_t sp = snapshot->sp;
    bool is_cut = ceiling && is_under_ceiling(ceiling, snapshot, stack, size_bytes);
    if (is_cut) {
        size_bytes = ceiling->last.addr - sp + word_size;
        ceiling->uses_left--;
    }
    uint32_t count = 0;
    for (uint32_t i = 0, sifted = sift(&sieve, snapshot, stack, size_bytes, words); i < sifted; i++)
        if (keeps(&sieve, words[i].value))
            words[count++] = (struct stack_word){sp + words[i].addr, words[i].value};
    if (ceiling && !is_cut && count)
        *ceiling = (struct scrub_ceiling){words[count - 1], sp + size_bytes, CEILING_USES};
    snapshot->words = words;
    snapshot->word_count = count;
}
