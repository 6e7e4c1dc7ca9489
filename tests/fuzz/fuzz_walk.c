// What the agent reads of a mapped file. The input is an ELF file, and also the stack that is
// walked from each of several places in it.
#include <unistd.h>

#include "agent/os/elf_layout.h"
#include "agent/walk/walk.h"
#include "tests/fuzz/fuzz.h"

struct lent {
    int fd;
    struct elf_layout layout;
};

static int lend(void *context, uint32_t file, const struct elf_layout **layout)
{
    (void)file;
    const struct lent *lent = context;
    *layout = &lent->layout;
    return lent->fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lent lent = {.fd = fuzz_file(data, size)};
    if (elf_layout_read(lent.fd, 0, &lent.layout))
        elf_layout_find_symbol(lent.fd, &lent.layout, "outer");
    struct address_space code = {0};
    address_space_map(&code, &(struct mapping){0, size, 0, 1});
    struct walker *walker = walker_new((struct arch_frames){7, 6, 8, 6, size % 2}, lend, &lent);
    for (uint64_t pc = 0; pc < size; pc += 13) {
        struct snapshot snapshot = {8, 0x100, UINT64_MAX,
                                    .registers = {[1] = pc / 2, [6] = 0x120, [8] = pc}};
        if (!walker_walk(walker, &(struct scrub_rules){&code, .code_addr_mask = 0xffff}, &snapshot,
                         cursor_over(data + size / 2, size - size / 2, false)))
            continue;
        FUZZ_CHECK(snapshot.chain_count <= SNAPSHOT_MAX_CHAIN && *snapshot.chain == pc);
        for (uint32_t i = 1; i < snapshot.chain_count; i++)
            FUZZ_CHECK(address_space_find(&code, snapshot.chain[i] - 1));
    }
    walker_free(walker);
    address_space_release(&code);
    close(lent.fd);
    return 0;
}
