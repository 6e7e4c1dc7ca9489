// Go's table of functions. The input is an ELF file, whose table is asked about the code that
// follows its entry point.
#include "host/symbols/go/table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    owned(elf_file) file = elf_file_new(fuzz_file(data, size), "input");
    if (!file)
        return 0;
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    struct go_table *table = go_table_new(file, strings);
    for (unsigned offset = 0; table && offset < 64; offset += 8) {
        uint64_t addr = file->header.e_entry + offset;
        struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
        unsigned count = go_table_resolve(table, addr, frames);
        FUZZ_CHECK(count <= BINARY_MAX_INLINE_DEPTH);
        for (unsigned i = 0; i < count; i++)
            FUZZ_CHECK(frames[i].name);
        struct go_frame frame;
        if (go_table_frame(table, addr, &frame))
            FUZZ_CHECK(frame.name && frame.start_addr <= addr);
    }
    go_table_free(table);
    return 0;
}
