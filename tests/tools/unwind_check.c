// unwind_check RECORDING [SEARCH-DIR...]: unwinds each sample of a recording made with
// stack-data=full four ways: as it is, after scrubbing, by the agent's walk, and with libdwfl.
// Prints the counts as JSON, and the first differences on stderr.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/walk/walk.h"
#include "host/base/architecture.h"
#include "host/finalize/replay.h"
#include "host/result/frame_file.h"
#include "host/unwind/rules/arch.h"
#include "proto/scrub.h"
#include "tests/tools/reference_unwinder.h"

enum {
    MAX_SHOWN = 5
};

struct check {
    struct unwinder *unwinder;
    struct reference *reference;
    struct modules *modules;
    int lent_fd;
    struct elf_layout lent_layout;
    struct walker *walker; // NULL until a sample needs it
    struct unwind_stack full, scrubbed;
    struct reference_stack expected;
    uint8_t bytes[SNAPSHOT_MAX_STACK_BYTES];
    struct stack_word words[SCRUB_MAX_WORDS];
    unsigned samples, unmapped; // the PC is in no mapping, as in execve
    unsigned no_stack;          // cut, and the kernel copied nothing: the page at SP was absent
    unsigned cut;               // for any other reason
    unsigned whole, frames, frames_compared, scrubbed_differ, reference_differ;
    unsigned walked, walked_differ;
};

static void show(const char *title, const struct unwind_stack *stack)
{
    fprintf(stderr, "%s%s:", title, stack->whole ? "" : " (cut)");
    for (unsigned i = 0; i < MIN(stack->count, 20); i++) {
        const struct code_place *place = &stack->frames[i].place;
        const char *name = place->binary ? binary_symbol_at(place->binary, place->addr) : NULL;
        fprintf(stderr, " %s+%" PRIx64 "@%" PRIx64, name ?: "", place->addr,
                stack->frames[i].runtime_addr);
    }
    fputc('\n', stderr);
}

static uint64_t kept_registers(const struct arch *arch)
{
    const struct architecture *const *each = architectures;
    while ((*each)->unwinding != arch)
        each++;
    return (*each)->perf.kept;
}

static struct cursor restore_copy(struct check *check, const struct snapshot *full)
{
    size_t size = 0;
    for (uint32_t i = 0; i < full->word_count; i++) {
        size_t at = full->words[i].addr - full->sp;
        size = at + full->word_size;
        memcpy(check->bytes + at, &full->words[i].value, full->word_size);
    }
    return cursor_over(check->bytes, size, false);
}

static bool keep_code_file(void *fd, int file_fd, const char *name)
{
    (void)name;
    *(int *)fd = dup(file_fd);
    return false;
}

static int lend_file(void *context, uint32_t module, const struct elf_layout **layout)
{
    struct check *check = context;
    struct binary *binary = modules_find_binary(check->modules, module);
    if (check->lent_fd > 0)
        close(check->lent_fd);
    check->lent_fd = -1;
    if (binary)
        binary_each_file(binary, keep_code_file, &check->lent_fd);
    elf_layout_read(check->lent_fd, 0, &check->lent_layout);
    *layout = &check->lent_layout;
    return check->lent_fd;
}

static uint8_t perf_number(const struct arch *arch, unsigned column)
{
    for (unsigned i = 0; i < arch->register_count; i++)
        if (arch->registers[i].dwarf == column)
            return arch->registers[i].perf;
    return 0;
}

static void compare_reduced(struct check *check, const struct unwind_process *process,
                            const struct snapshot *reduced, unsigned *differ)
{
    unwinder_walk(check->unwinder, process, reduced, &check->scrubbed);
    bool same =
        check->full.count == check->scrubbed.count && check->full.whole == check->scrubbed.whole;
    for (unsigned i = 0; same && i < check->full.count; i++)
        same = check->full.frames[i].runtime_addr == check->scrubbed.frames[i].runtime_addr;
    if (!same && (*differ)++ < MAX_SHOWN) {
        show("full", &check->full);
        show(reduced->chain_count ? "walked" : "scrubbed", &check->scrubbed);
    }
}

static void check_reductions(struct check *check, const struct snapshot *full,
                             const struct unwind_process *process, const struct address_space *code)
{
    const struct arch *arch = process->arch;
    struct cursor copy = restore_copy(check, full);
    struct scrub_rules rules = {.code = code,
                                .code_addr_mask = process->code_addr_mask,
                                .kept_registers = kept_registers(arch)};
    struct snapshot reduced = *full;
    scrub_snapshot(&rules, &reduced, copy.next, copy.left, check->words, NULL);
    compare_reduced(check, process, &reduced, &check->scrubbed_differ);
    if (full->word_size != 8 || arch->save_area_bytes)
        return;
    struct arch_frames frames = {arch->sp, arch->fp, perf_number(arch, arch->pc),
                                 perf_number(arch, arch->fp), perf_number(arch, arch->link)};
    check->walker = check->walker ?: walker_new(frames, lend_file, check);
    reduced = *full;
    if (!walker_walk(check->walker, &rules, &reduced, copy))
        return;
    check->walked++;
    compare_reduced(check, process, &reduced, &check->walked_differ);
}

static void compare_reference(struct check *check)
{
    const struct reference_stack *expected = &check->expected;
    unsigned count = MIN(expected->count, check->full.count);
    // Where ours is cut, which is counted, libdwfl may go on with frames that we would not trust.
    bool same = expected->count == check->full.count ||
                (count == expected->count ? expected->gave_up : !check->full.whole);
    for (unsigned i = 0; same && i < count; i++) {
        // libdwfl ends at a return address that no call pushed, and takes one off it like any
        // other.
        uint64_t excess = check->full.frames[i].runtime_addr - expected->addrs[i];
        same = excess == 0 || (excess == 1 && i > 0 && i + 1 == expected->count);
    }
    check->frames_compared += count;
    if (same || check->reference_differ++ >= MAX_SHOWN)
        return;
    show("ours", &check->full);
    fputs("libdwfl:", stderr);
    for (unsigned i = 0; i < MIN(expected->count, 20); i++)
        fprintf(stderr, " %" PRIx64, expected->addrs[i]);
    fputc('\n', stderr);
}

static void check_sample(void *context, const Pb__Batch *batch, const struct sample *sample,
                         const struct unwind_process *process, const struct address_space *code)
{
    (void)batch;
    struct check *check = context;
    if (!process->arch)
        return;
    unwinder_walk(check->unwinder, process, &sample->user, &check->full);
    check->samples++;
    check->unmapped += !check->full.count;
    if (!check->full.count)
        return;
    check->whole += check->full.whole;
    check->frames += check->full.count;
    if (!check->full.whole && !sample->user.word_count)
        check->no_stack++;
    else if (!check->full.whole && check->cut++ < MAX_SHOWN)
        show("truncated", &check->full);
    check_reductions(check, &sample->user, process, code);
    if (!reference_knows(process->arch))
        return;
    // libdwfl would take the registers of a half-delivered signal at face value.
    if (check->full.frames[0].runtime_addr != arch_pc(process->arch, &sample->user))
        return;
    reference_walk(check->reference, process, &sample->user, &check->expected);
    compare_reference(check);
}

static bool play(int fd, struct store *store, struct check *check)
{
    owned(frame_reader) reader = frame_reader_new(fd, &pb__packet__descriptor);
    struct modules *modules = check->modules = modules_new(store, (struct fetcher){0});
    struct replay *replay = NULL;
    bool intact = true;
    for (const Pb__Packet *packet; (packet = frame_reader_next(reader, false));)
        if (packet->kind_case == PB__PACKET__KIND_HELLO)
            replay = replay_new(modules, packet->hello,
                                (struct replay_listener){NULL, check_sample, check, NULL});
        else if (packet->kind_case == PB__PACKET__KIND_BATCH)
            intact &= replay && replay_batch(replay, packet->batch);
    replay_free(replay);
    walker_free(check->walker);
    modules_free(modules);
    return intact;
}

int main(int argc, char **argv)
{
    int fd = argc > 1 ? open(argv[1], O_RDONLY) : -1;
    if (fd < 0)
        return 2;
    g_autofree char *cache_dir = g_build_filename(g_get_user_cache_dir(), "sonde", NULL);
    owned(store) store = store_new(
        &(struct store_options){.search_paths = (const char **)argv + 2, .cache_dir = cache_dir});
    owned(unwinder) unwinder = unwinder_new();
    owned(reference) reference = reference_new();
    g_autofree struct check *check = g_new0(struct check, 1);
    check->unwinder = unwinder;
    check->reference = reference;
    bool intact = play(fd, store, check);
    printf("{\"samples\": %u, \"unmapped\": %u, \"no_stack\": %u, \"cut\": %u, "
           "\"whole\": %u, \"frames\": %u, \"frames_compared\": %u, "
           "\"scrubbed_differ\": %u, \"reference_differ\": %u, "
           "\"walked\": %u, \"walked_differ\": %u}\n",
           check->samples, check->unmapped, check->no_stack, check->cut, check->whole,
           check->frames, check->frames_compared, check->scrubbed_differ, check->reference_differ,
           check->walked, check->walked_differ);
    close(fd);
    return !intact;
}
