#include "host/import/perf_stack.h"

static void add_kernel_frame(struct sample *sample, uint64_t addr)
{
    if (sample->kernel_count < SAMPLE_MAX_KERNEL_FRAMES)
        sample->kernel_addrs[sample->kernel_count++] = addr;
}

// Where there are no frame pointers the kernel follows data, so a chain ends when it leaves code.
static void read_chain(struct perf_stack *stack, struct cursor chain,
                       const struct scrub_rules *rules)
{
    struct imported_sample *user = &stack->imported;
    uint64_t context = 0;
    while (chain.left) {
        uint64_t addr = cursor_uint(&chain, 8);
        if (addr >= (uint64_t)PERF_CONTEXT_MAX) {
            context = addr;
        } else if (context == (uint64_t)PERF_CONTEXT_KERNEL) {
            add_kernel_frame(&stack->sample, addr);
        } else if (context == (uint64_t)PERF_CONTEXT_USER) {
            addr &= rules->code_addr_mask;
            if (user->frame_count == IMPORT_MAX_FRAMES ||
                (user->frame_count && !address_space_find(rules->code, addr - 1)))
                return;
            user->frame_addrs[user->frame_count++] = addr;
        }
    }
}

static const uint8_t *in_host_order(struct perf_stack *stack, struct cursor in)
{
    if (in.big_endian == (G_BYTE_ORDER == G_BIG_ENDIAN))
        return in.next;
    unsigned word_size = stack->sample.user.word_size;
    size_t at = -stack->sample.user.sp & (word_size - 1);
    cursor_take(&in, at);
    for (const uint8_t *word; (word = cursor_take(&in, word_size));)
        for (unsigned i = word_size; i-- > 0;)
            stack->swapped[at++] = word[i];
    return stack->swapped;
}

static void read_snapshot(struct perf_stack *stack, const struct perf_sample *sample,
                          const struct architecture *arch, struct scrub_rules *rules)
{
    uint64_t mask = sample->event->layout.register_mask;
    if (!(mask >> arch->perf.sp & mask >> arch->perf.pc & 1))
        return;
    struct snapshot *user = &stack->sample.user;
    perf_fields_snapshot(&sample->fields, mask, arch->perf.sp, user);
    if (!stack->imported.frame_count)
        stack->imported.frame_addrs[stack->imported.frame_count++] = user->registers[arch->perf.pc];
    rules->kept_registers = (architecture_of_task(arch, user->word_size) ?: arch)->perf.kept;
    scrub_snapshot(rules, user, in_host_order(stack, sample->fields.stack),
                   sample->fields.stack.left, stack->words, NULL);
}

void perf_stack_read(struct perf_stack *stack, const struct perf_sample *sample, unsigned mode,
                     const struct architecture *arch, const struct address_space *code)
{
    struct scrub_rules rules = {.code = code,
                                .code_addr_mask = ~(arch ? arch->pointer_tag_bits : 0)};
    stack->sample.kernel_count = stack->sample.user.word_size = stack->imported.frame_count = 0;
    // A guest's or a hypervisor's addresses mean nothing here.
    if (mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER)
        return;
    read_chain(stack, sample->fields.chain, &rules);
    // A precise event's address is better than that of the interrupt, where the chain starts.
    if (mode == PERF_RECORD_MISC_KERNEL) {
        stack->sample.kernel_addrs[0] = sample->fields.ip;
        stack->sample.kernel_count = MAX(stack->sample.kernel_count, 1);
    } else {
        stack->sample.kernel_count = 0;
        stack->imported.frame_addrs[0] = sample->fields.ip;
        stack->imported.frame_count = MAX(stack->imported.frame_count, 1);
    }
    if (arch && sample->fields.word_size &&
        sample->event->layout.sample_type & PERF_SAMPLE_STACK_USER)
        read_snapshot(stack, sample, arch, &rules);
}
