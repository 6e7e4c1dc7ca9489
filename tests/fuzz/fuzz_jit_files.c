// The agent's reading of a perf map or, if the input begins as one does, of a jitdump.
#include <string.h>

#include "agent/record/jit_files.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct batch *batch = batch_new(NULL, 0);
    struct jit_files files = {.search_ns = UINT64_MAX, .is_wanted = true};
    (size >= 4 && !memcmp(data, "DTiJ", 4) ? &files.dump : &files.map)->fd = fuzz_file(data, size);
    jit_files_follow(&files, 1, true, batch);
    struct jit_names *child = jit_names_inherit(files.names);
    jit_files_close(&files, 1);
    batch_start_segment(batch);
    struct sample sample = {.time_ns = UINT64_MAX, .user = {.word_size = 8, .known_registers = 1}};
    for (uint64_t addr = 1; addr; addr <<= 1) {
        sample.user.registers[0] = addr;
        jit_names_mention(child, &sample, UINT64_MAX, batch);
        FUZZ_CHECK(strlen(jit_names_find(child, addr) ?: "") <= size);
    }
    jit_names_free(child);
    batch_free(batch);
    return 0;
}
