// The readers of Python's and Go's frames. The input is a process's memory from address 0. Its
// first byte chooses the version of Python and the size of a word.
#include <string.h>
#include <sys/param.h>

#include "agent/sources/side/go.h"
#include "agent/sources/side/python.h"
#include "tests/fuzz/fuzz.h"

enum {
    CODE_TYPE_ADDR = 1,
    TEXT_TYPE_ADDR = 2,
    CALL_ADDR = 0x20,
    STATE_ADDR = 0x40,
};

static struct cursor memory;

// NOLINTBEGIN(bugprone-reserved-identifier)
const struct address_space *__wrap_tasks_code(const struct thread *thread);

const struct address_space *__wrap_tasks_code(const struct thread *thread)
{
    (void)thread;
    static struct address_space code;
    address_space_map(&code, &(struct mapping){0x400000, 0x10000, 0, 1});
    return &code;
}

size_t __wrap_process_memory_read(uint32_t tid, uint64_t addr, void *bytes, size_t size);

size_t __wrap_process_memory_read(uint32_t tid, uint64_t addr, void *bytes, size_t size)
{
    (void)tid;
    if (addr >= memory.left)
        return 0;
    size = MIN(size, memory.left - addr);
    memcpy(bytes, memory.next + addr, size);
    return size;
}
// NOLINTEND(bugprone-reserved-identifier)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct thread thread;
    static struct sample sample;
    static uint32_t round;
    uint8_t choice = size ? *data : 0;
    struct side_reader reader = {side_frames_new(), &thread, choice & 4 ? 4 : 8, round += 2};
    struct python_thread python = {{8 + choice % 4, 0, CODE_TYPE_ADDR, TEXT_TYPE_ADDR, 0, 0},
                                   .state_addr = STATE_ADDR};
    struct cursor stack = memory = cursor_over(data, size, false);
    struct side_reading reading = {0};
    sample.user.word_size = reader.word_size;
    // The second reading has what the sample has taught.
    for (int i = 0; i < 2 && python.state_addr; i++) {
        python_read(&reader, &python, &reading);
        FUZZ_CHECK(reading.frame <= SIDE_FRAMES);
        python_learn(&reader, &python, &sample, stack, &reading);
    }
    struct go_call call = {.saved_addr = CALL_ADDR, .record_addr = STATE_ADDR};
    uint64_t addr = 0;
    sample.time_ns = UINT64_MAX / 2;
    sample.user_chain = stack;
    go_look(&reader, &call);
    FUZZ_CHECK(go_read_call(&reader, &call, &sample, stack) <= SIDE_FRAMES);
    FUZZ_CHECK(go_take_chain(&reader, &sample, stack, &addr) <= SIDE_FRAMES);
    go_is_caller(&reader, &call, &sample, stack, addr);
    side_frames_free(reader.frames);
    return 0;
}
