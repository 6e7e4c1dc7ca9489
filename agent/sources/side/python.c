#include "agent/sources/side/python.h"

#include <sys/param.h>

#include "agent/arch/arch.h"
#include "agent/os/page.h"
#include "agent/os/system.h"
#include "proto/clock.h"

#define SEARCH_NS (20 * NS_PER_MS)

enum {
    MAX_STATES = 256,
    RUNTIME_BYTES = 1536,
    FRAME_BYTES = 112,
    OWNED_BY_GENERATOR = 1,
    RESUME_TRIES = 32,
    CACHE_SLOTS = 1024,
    BELOW_ANCHOR_BYTES = 512,
    ABOVE_ANCHOR_BYTES = 768,
    SAVED_REGISTER_BYTES = 64,
    EVALUATOR_BYTES = 384, // about its frame, from a register that a callee has saved
};

// The file may have any name, so its version is that of the newest function that it exports.
static unsigned find_minor(int fd, const struct elf_layout *layout)
{
    static const char *const firsts[] = {"PyType_GetDict", "Py_Version", "PyIter_Send",
                                         "PyCMethod_New", "PyCode_NewWithPosOnlyArgs"};
    for (unsigned i = 0; i < sizeof firsts / sizeof *firsts; i++)
        if (elf_layout_find_symbol(fd, layout, firsts[i]))
            return 12 - i;
    return 0;
}

bool python_identify(int fd, const struct elf_layout *layout, struct python *python)
{
    if (!(python->runtime_addr = elf_layout_find_symbol(fd, layout, "_PyRuntime")))
        return false;
    python->minor = find_minor(fd, layout);
    python->code_type_addr = elf_layout_find_symbol(fd, layout, "PyCode_Type");
    python->text_type_addr = elf_layout_find_symbol(fd, layout, "PyUnicode_Type");
    return python->minor && python->minor < 12 && python->code_type_addr && python->text_type_addr;
}

static unsigned count_mentions(const struct side_reader *reader, const struct sample *sample,
                               struct cursor stack, uintptr_t value, unsigned enough)
{
    unsigned count = 0;
    for (uint64_t left = sample->user.known_registers; left; left &= left - 1)
        count += sample->user.registers[__builtin_ctzll(left)] == value;
    for (size_t at = 0; at + reader->word_size <= stack.left && count < enough;
         at += reader->word_size)
        count += side_word(reader, stack.next, at) == value;
    return count;
}

static uintptr_t interpreters_addr(const struct side_reader *reader, const struct python *python)
{
    size_t word = reader->word_size;
    return python->runtime_addr + roundup(python->minor == 11 ? 20 : 16, word) + 2 * word;
}

// The runtime begins with the newest interpreter and the main one. It names the latter once more,
// just after the state that holds the global lock, or in Python 3.8 after one more word.
uintptr_t python_find_holder(const struct side_reader *reader, const struct python *python)
{
    uint8_t bytes[RUNTIME_BYTES];
    size_t word = reader->word_size;
    side_read(reader, interpreters_addr(reader, python), bytes, sizeof bytes);
    for (size_t at = 2 * word; at < sizeof bytes; at += word)
        if (side_word(reader, bytes, at) == side_word(reader, bytes, word))
            return side_word(reader, bytes, at - (python->minor == 8 ? 2 * word : word));
    return 0;
}

// A state does not say which thread it is of, but that thread passes it from function to function.
static uintptr_t find_state(const struct side_reader *reader, const struct python *python,
                            const struct sample *sample, struct cursor stack)
{
    size_t word = reader->word_size;
    bool is_new = python->minor == 11, is_i386 = word == 4 && strchr("xi", arch.name[0]);
    uintptr_t interpreter = side_read_word(reader, interpreters_addr(reader, python));
    uintptr_t best = 0;
    for (unsigned left = MAX_STATES, most = 0; interpreter && left && left--;
         interpreter = side_read_word(reader, interpreter))
        for (uintptr_t state = side_read_word(reader, interpreter + (!is_new   ? word
                                                                     : is_i386 ? 12
                                                                               : 16));
             state && left && left--; state = side_read_word(reader, state + word)) {
            unsigned count = count_mentions(reader, sample, stack, state, UINT32_MAX);
            best = count > most ? state : best;
            most = MAX(most, count);
        }
    return best;
}

static bool is_next_instruction(uintptr_t value, const struct side_reading *reading)
{
    return value - reading->instruction_addr <= PYTHON_INSTRUCTION_BYTES;
}

bool python_learn(const struct side_reader *reader, struct python_thread *thread,
                  const struct sample *sample, struct cursor stack, const struct side_reading *near)
{
    size_t word = reader->word_size;
    bool is_in_doubt =
        !thread->state_addr || count_mentions(reader, sample, stack, thread->state_addr, 2) < 2;
    if (is_in_doubt && sample->time_ns >= thread->search_ns) {
        thread->state_addr = find_state(reader, &thread->python, sample, stack);
        thread->search_ns = sample->time_ns + SEARCH_NS;
    }
    for (size_t at = 0; near->instruction_addr && !near->size_bytes && at + word <= stack.left;
         at += word)
        if (is_next_instruction(side_word(reader, stack.next, at), near))
            thread->anchors[near->callers % PYTHON_ANCHORS] = sample->user.sp + at;
    return thread->state_addr;
}

static bool is_code(const struct side_reader *reader, const void *bytes, size_t offset)
{
    return address_space_find(tasks_code(reader->thread), side_word(reader, bytes, offset));
}

// While native code runs, the interpreter's next instruction is saved on the stack: in its own
// frame, or next to a return address. From there up, the stack is that of this call and of no
// other.
static void find_witness(const struct side_reader *reader, uintptr_t anchor,
                         struct side_reading *reading)
{
    uint8_t bytes[BELOW_ANCHOR_BYTES + ABOVE_ANCHOR_BYTES];
    size_t word = reader->word_size, high = sizeof bytes - EVALUATOR_BYTES;
    size_t size = side_read(reader, anchor - BELOW_ANCHOR_BYTES, bytes, sizeof bytes);
    while (high && !is_next_instruction(side_word(reader, bytes, high), reading))
        high -= word;
    bool has_return_addr = false;
    for (size_t at = high + word; at <= high + SAVED_REGISTER_BYTES; at += word)
        has_return_addr |= is_code(reader, bytes, at);
    size_t low = high;
    while (low && !has_return_addr && !is_code(reader, bytes, low))
        low -= word;
    if (!low || size <= high)
        return;
    reading->addr = anchor - BELOW_ANCHOR_BYTES + low;
    reading->size_bytes = MIN(high + EVALUATOR_BYTES, size) - low;
    reading->hash = side_hash(0, bytes + low, reading->size_bytes);
}

// A code object can be freed and another made in its place, so what is known lasts only while each
// round meets it again.
static bool find_place(const struct side_reader *reader, const struct python *python,
                       uintptr_t code_addr, uintptr_t position, struct python_place *place)
{
    static struct known_place {
        uintptr_t code_addr, position;
        uint32_t pid, round;
        struct python_place place;
    } cache[CACHE_SLOTS];
    struct known_place *known = &cache[(code_addr / 16 + position * 31) % CACHE_SLOTS];
    uint32_t pid = reader->thread->id.pid;
    if (known->code_addr == code_addr && known->position == position && known->pid == pid &&
        reader->round - known->round <= 1)
        *place = known->place;
    else if (!python_code_read(reader, python, code_addr, position, place))
        return false;
    *known = (struct known_place){code_addr, position, pid, reader->round, *place};
    return true;
}

struct raw_frame {
    uintptr_t code_addr, position;
};

static bool is_generator(const struct side_reader *reader, unsigned minor, const uint8_t *frame)
{
    size_t word = reader->word_size;
    return minor == 11 ? frame[8 * word + 5] == OWNED_BY_GENERATOR
                       : side_word(reader, frame, minor == 10 ? 10 * word + 8 : 12 * word) != 0;
}

// A generator that has just yielded has no caller, until it is resumed. Returns false if it stays
// so.
static bool read_caller(const struct side_reader *reader, unsigned minor, const uint8_t *frame,
                        uintptr_t *addr)
{
    size_t offset = (minor < 11 ? 3 : 6) * (size_t)reader->word_size;
    uintptr_t caller = side_word(reader, frame, offset);
    bool needs_one = is_generator(reader, minor, frame);
    for (int i = 0; i < RESUME_TRIES && !caller && needs_one; i++)
        caller = side_read_word(reader, *addr + offset);
    *addr = caller;
    return caller || !needs_one;
}

// As quickly as it can, since they change all the while. Returns how many.
static unsigned read_frames(const struct side_reader *reader, const struct python_thread *thread,
                            struct raw_frame frames[SIDE_MAX_DEPTH])
{
    size_t word = reader->word_size;
    unsigned minor = thread->python.minor, count = 0;
    uintptr_t addr = side_read_word(
        reader, thread->state_addr + (minor < 11 ? 3 * word : roundup(3 * word + 28, word)));
    if (minor == 11 && addr)
        addr = side_read_word(reader, addr + word);
    // From Python 3.11 a frame's callers lie just below it, so one read gets most of them.
    uint8_t page[PAGE_BYTES + FRAME_BYTES];
    for (uintptr_t read_addr = 0; addr && count < SIDE_MAX_DEPTH;) {
        size_t offset = addr % PAGE_BYTES;
        if (addr >= read_addr || read_addr - addr > read_addr % PAGE_BYTES)
            side_read(reader, (read_addr = addr) - offset, page, offset + FRAME_BYTES);
        const uint8_t *bytes = page + offset;
        int32_t last;
        memcpy(&last, bytes + (minor < 10 ? 13 * word : 11 * word + 8), sizeof last);
        frames[count++] =
            (struct raw_frame){side_word(reader, bytes, 4 * word),
                               minor < 11 ? (uintptr_t)last : side_word(reader, bytes, 7 * word)};
        if (!read_caller(reader, minor, bytes, &addr))
            return 0;
    }
    return count;
}

void python_read(const struct side_reader *reader, const struct python_thread *thread,
                 struct side_reading *reading)
{
    struct raw_frame frames[SIDE_MAX_DEPTH];
    *reading = (struct side_reading){.time_ns = system_now_ns()};
    unsigned count = read_frames(reader, thread, frames);
    uint32_t frame = count == SIDE_MAX_DEPTH ? side_frames_frame(reader->frames, 0, 0, 0, 0) : 0;
    struct python_place place = {0};
    bool is_recursive = false;
    for (unsigned i = count; i-- > 0;) {
        is_recursive |= i && memcmp(&frames[i], frames, sizeof *frames) == 0;
        reading->callers = frame;
        if (!find_place(reader, &thread->python, frames[i].code_addr, frames[i].position, &place) ||
            !(frame = side_frames_frame(reader->frames, 0, frame, place.function, place.line)))
            return;
    }
    reading->frame = frame;
    // A caller at the same instruction would pass for it.
    reading->instruction_addr = is_recursive ? 0 : place.instruction_addr;
    uintptr_t anchor = thread->anchors[reading->callers % PYTHON_ANCHORS];
    if (reading->instruction_addr && anchor)
        find_witness(reader, anchor, reading);
    // Meanwhile another caller may have come to the same instruction, and the witness be of its
    // call.
    struct raw_frame again[SIDE_MAX_DEPTH];
    if (reading->size_bytes && (read_frames(reader, thread, again) != count ||
                                memcmp(frames, again, count * sizeof *frames) != 0))
        reading->size_bytes = 0;
}
