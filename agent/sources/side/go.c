#include "agent/sources/side/go.h"

#include <sys/param.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/page.h"
#include "agent/os/system.h"
#include "proto/clock.h"

#define SEARCH_NS (5 * NS_PER_MS)

enum {
    // Words of the runtime's `g`. Go 1.25 moved the frame pointer down by one.
    G_STACK_LOW,
    G_STACK_HIGH,
    G_THREAD = 6,
    G_SAVED_SP,
    G_SAVED_FP = 12,
    G_WORDS = 15,

    M_BYTES = 512, // these hold the count of its calls into C
    MIN_DEPTH_BYTES = 64,
    MAX_DEPTH_BYTES = 1 << 24,
    MAX_SAVED_SP_BYTES = 32, // by which the saved depth and the saved SP differ
    MAX_CALLER_BYTES = 64,   // from that depth to the record of runtime.cgocall
    FAR_BYTES = 256 << 20,   // a thread's own stack is at least so far from Go's heap
    MAX_CANDIDATES = 16,
    STACK_BYTES = 32 << 10,
    RECORD_BYTES = 16, // of a frame: its caller's record, and a return address
    // Two stacks' frames are at least so far apart, and in different pages.
    GUARD_BYTES = 512,
};

struct saved_call {
    uint64_t goroutine_addr, depth_bytes;
};

bool go_identify(int fd)
{
    char head[4096];
    ssize_t got = arch.has_go_frames ? pread(fd, head, sizeof head, 0) : 0;
    return got > 0 && memmem(head, got, "\4\0\0\0Go\0", 8); // the type and name of its note
}

static struct saved_call call_at(const void *bytes)
{
    uint64_t words[2];
    memcpy(words, bytes, sizeof words);
    bool is_depth_first = arch.name[0] == 'x';
    return (struct saved_call){words[is_depth_first], words[!is_depth_first]};
}

// The offset of the next pair that could be one, or the stack's size.
static size_t next_candidate(const struct sample *sample, struct cursor stack, size_t at)
{
    for (; sample->user.word_size == 8 && at + sizeof(struct saved_call) <= stack.left; at += 8) {
        struct saved_call call = call_at(stack.next + at);
        if (call.depth_bytes - MIN_DEPTH_BYTES < MAX_DEPTH_BYTES && call.goroutine_addr >> 32 &&
            call.goroutine_addr - sample->user.sp + FAR_BYTES > 2 * (uint64_t)FAR_BYTES &&
            !(call.goroutine_addr >> 56) && (call.goroutine_addr | call.depth_bytes) % 8 == 0)
            return at;
    }
    return stack.left;
}

bool go_may_call_c(const struct sample *sample, struct cursor stack)
{
    return next_candidate(sample, stack, 0) < stack.left;
}

// The first word of a thread's `m` is the `g` that describes its own stack.
static bool runs_on(const struct side_reader *reader, const uint64_t *goroutine, uint64_t addr)
{
    uint64_t own[2];
    side_read(reader, side_read_word(reader, goroutine[G_THREAD]), own, sizeof own);
    return own[G_STACK_LOW] <= addr && addr < own[G_STACK_HIGH] &&
           own[G_STACK_HIGH] - own[G_STACK_LOW] < FAR_BYTES &&
           goroutine[G_STACK_HIGH] != own[G_STACK_HIGH];
}

// Of the pair that the sample has at `addr`. Fails unless the goroutine is still as deep.
static bool read_goroutine(const struct side_reader *reader, const struct sample *sample,
                           struct cursor stack, uint64_t addr, uint64_t goroutine[G_WORDS])
{
    cursor_take(&stack, addr - sample->user.sp);
    const uint8_t *bytes = cursor_take(&stack, sizeof(struct saved_call));
    if (!bytes)
        return false;
    struct saved_call saved = call_at(bytes);
    return side_read(reader, saved.goroutine_addr, goroutine, G_WORDS * sizeof *goroutine) &&
           saved.depth_bytes - (goroutine[G_STACK_HIGH] - goroutine[G_SAVED_SP]) <=
               MAX_SAVED_SP_BYTES;
}

static void find_call(const struct side_reader *reader, struct go_call *call,
                      const struct sample *sample, struct cursor stack)
{
    unsigned tries = MAX_CANDIDATES;
    for (size_t at = 0; tries-- && (at = next_candidate(sample, stack, at)) < stack.left; at += 8) {
        uint64_t goroutine[G_WORDS], addr = sample->user.sp + at;
        if (read_goroutine(reader, sample, stack, addr, goroutine) &&
            runs_on(reader, goroutine, addr)) {
            call->saved_addr = addr;
            call->record_addr = goroutine[G_THREAD];
            return;
        }
    }
}

void go_look(const struct side_reader *reader, struct go_call *call)
{
    uint8_t bytes[M_BYTES];
    call->until_ns = system_now_ns();
    uint32_t stamp = side_hash(0, bytes, side_read(reader, call->record_addr, bytes, sizeof bytes));
    if (stamp == call->stamp)
        return;
    call->stamp = stamp;
    call->since_ns = call->until_ns = system_now_ns();
    call->frame = 0;
}

static bool is_code(const struct side_reader *reader, uint64_t addr)
{
    return address_space_find(tasks_code(reader->thread), addr);
}

// The host picks the return addresses out by the sizes of frames. Frame pointers would not do:
// before Go 1.21, those of a stack that has moved are wrong on arm64.
static uint32_t intern_words(const struct side_reader *reader, const uint64_t *words, size_t count)
{
    uint32_t frame = 0;
    size_t last = count;
    while (count--) {
        if (!is_code(reader, words[count]))
            continue;
        frame = side_frames_frame(reader->frames, reader->thread->id.pid, frame, 0,
                                  words[count] | (uint64_t)(last - count) << SIDE_DISTANCE_SHIFT);
        if (!frame)
            break;
        last = count;
    }
    return last ? 0 : frame;
}

static uint32_t read_frames(const struct side_reader *reader, const struct go_call *call,
                            const struct sample *sample, struct cursor own_stack)
{
    static uint64_t stack[STACK_BYTES / 8];
    uint64_t goroutine[G_WORDS], again[G_WORDS];
    if (!read_goroutine(reader, sample, own_stack, call->saved_addr, goroutine))
        return 0;
    // After the frame pointer comes the SP at which it entered a system call, or its call into C.
    const uint64_t *fp = &goroutine[G_SAVED_FP + !goroutine[G_SAVED_FP]];
    uint64_t high = goroutine[G_STACK_HIGH];
    if (goroutine[G_THREAD] != call->record_addr || fp[1] <= goroutine[G_SAVED_SP] || *fp >= high)
        return 0;
    size_t size = side_read(reader, *fp + 8, stack, MIN(high - *fp - 8, sizeof stack));
    // A callback could have moved the stack, and left the stamp as it was.
    return read_goroutine(reader, sample, own_stack, call->saved_addr, again) &&
                   memcmp(goroutine + G_THREAD, again + G_THREAD,
                          sizeof again - G_THREAD * sizeof *again) == 0
               ? intern_words(reader, stack, size / 8)
               : 0;
}

// The saved words are the same for all calls from one depth, so only the time can tell.
uint32_t go_read_call(const struct side_reader *reader, struct go_call *call,
                      const struct sample *sample, struct cursor stack)
{
    uint64_t time_ns = sample->time_ns;
    if (time_ns >= call->since_ns && call->record_addr &&
        (!call->frame || time_ns > call->until_ns)) {
        call->frame = call->frame ?: read_frames(reader, call, sample, stack);
        go_look(reader, call);
    }
    if (time_ns < call->since_ns)
        return 0;
    if (!call->frame && time_ns >= call->search_ns) {
        find_call(reader, call, sample, stack);
        call->search_ns = time_ns + SEARCH_NS;
    }
    return call->frame;
}

uint32_t go_take_chain(const struct side_reader *reader, const struct sample *sample,
                       struct cursor stack, uint64_t *addr)
{
    struct cursor chain = sample->user_chain;
    if (!cursor_take(&chain, 8) || sample->user.word_size != 8)
        return 0;
    uint64_t sp = sample->user.sp, last_addr = sp, return_addrs[SIDE_MAX_DEPTH];
    *addr = sample->user.registers[arch.frames.fp];
    while (*addr - sp < stack.left && stack.left - (*addr - sp) >= RECORD_BYTES &&
           (*addr - last_addr < GUARD_BYTES || *addr / PAGE_BYTES == last_addr / PAGE_BYTES) &&
           cursor_take(&chain, 8)) {
        last_addr = *addr;
        memcpy(addr, stack.next + (last_addr - sp), sizeof *addr);
    }
    unsigned count = 0;
    while (chain.left >= 8 && count < SIDE_MAX_DEPTH &&
           is_code(reader, return_addrs[count] = cursor_uint(&chain, 8)))
        count++;
    uint32_t frame = 0;
    while (count && (frame = side_frames_frame(reader->frames, reader->thread->id.pid, frame, 0,
                                               return_addrs[--count])))
        continue;
    return frame;
}

bool go_is_caller(const struct side_reader *reader, const struct go_call *call,
                  const struct sample *sample, struct cursor stack, uint64_t addr)
{
    uint64_t bounds[2];
    cursor_take(&stack, call->saved_addr - sample->user.sp);
    const uint8_t *bytes = cursor_take(&stack, sizeof(struct saved_call));
    if (!bytes)
        return false;
    struct saved_call saved = call_at(bytes);
    side_read(reader, saved.goroutine_addr, bounds, sizeof bounds);
    return addr - (bounds[G_STACK_HIGH] - saved.depth_bytes) <= MAX_CALLER_BYTES;
}
