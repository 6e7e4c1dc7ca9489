#include "agent/sources/side/go.h"

#include <sys/param.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/system.h"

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
    FAR_BYTES = 256 << 20,   // a thread's own stack is at least so far from Go's heap
    MAX_CANDIDATES = 16,
    STACK_BYTES = 32 << 10,
};

struct saved_call {
    uint64_t goroutine_addr, depth_bytes;
};

static bool is_supported(void)
{
    return strcmp(arch.name, "x86_64") == 0 || strcmp(arch.name, "aarch64") == 0;
}

bool go_identify(int fd)
{
    char head[4096];
    ssize_t got = is_supported() ? pread(fd, head, sizeof head, 0) : 0;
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

uintptr_t go_find_call(const struct side_reader *reader, const struct sample *sample,
                       struct cursor stack)
{
    unsigned tries = MAX_CANDIDATES;
    for (size_t at = 0; tries-- && (at = next_candidate(sample, stack, at)) < stack.left; at += 8) {
        struct saved_call call = call_at(stack.next + at);
        uint64_t goroutine[G_WORDS];
        side_read(reader, call.goroutine_addr, goroutine, sizeof goroutine);
        if (call.depth_bytes - (goroutine[G_STACK_HIGH] - goroutine[G_SAVED_SP]) <=
                MAX_SAVED_SP_BYTES &&
            runs_on(reader, goroutine, sample->user.sp + at))
            return sample->user.sp + at;
    }
    return 0;
}

static uint32_t read_stamp(const struct side_reader *reader, uint64_t thread_addr)
{
    uint8_t bytes[M_BYTES];
    return side_hash(0, bytes, side_read(reader, thread_addr, bytes, sizeof bytes)) | 1;
}

// `addr` is that of the first frame record, where `stack` begins.
static uint32_t intern_frames(const struct side_reader *reader, uint64_t addr,
                              const uint64_t *stack, size_t size)
{
    uint64_t return_addrs[SIDE_MAX_DEPTH], next_addr = addr;
    unsigned count = 0;
    for (uint64_t at = 0; count < SIDE_MAX_DEPTH && at < size && size - at >= 16 && at % 8 == 0 &&
                          address_space_find(tasks_code(reader->thread), stack[at / 8 + 1]);
         at = next_addr > addr + at ? next_addr - addr : size) {
        return_addrs[count++] = stack[at / 8 + 1];
        next_addr = stack[at / 8];
    }
    uint32_t pid = reader->thread->id.pid;
    uint32_t frame = count && next_addr ? side_frames_frame(reader->frames, 0, 0, 0, 0) : 0;
    while (count &&
           (frame = side_frames_frame(reader->frames, pid, frame, 0, return_addrs[--count])))
        continue;
    return frame;
}

bool go_extend(const struct side_reader *reader, struct side_reading *reading)
{
    uint64_t now_ns = system_now_ns();
    if (reading->stamp && reading->stamp == read_stamp(reader, reading->record_addr))
        reading->until_ns = now_ns;
    else
        reading->stamp = 0;
    return reading->stamp;
}

void go_read(const struct side_reader *reader, uintptr_t call_addr, struct side_reading *reading)
{
    static uint64_t stack[STACK_BYTES / 8];
    uint64_t saved[2], goroutine[G_WORDS], again[G_WORDS];
    if (go_extend(reader, reading))
        return;
    side_read(reader, call_addr, saved, sizeof saved);
    struct saved_call call = call_at(saved);
    side_read(reader, call.goroutine_addr, goroutine, sizeof goroutine);
    uint64_t sp = goroutine[G_SAVED_SP], high = goroutine[G_STACK_HIGH];
    // After the frame pointer comes the SP at which it entered a system call, or its call into C.
    const uint64_t *fp = &goroutine[G_SAVED_FP + !goroutine[G_SAVED_FP]];
    if (call.depth_bytes - (high - sp) > MAX_SAVED_SP_BYTES || fp[1] <= sp || *fp >= high ||
        !runs_on(reader, goroutine, call_addr))
        return;
    uint32_t stamp = read_stamp(reader, goroutine[G_THREAD]);
    uint64_t begin_ns = system_now_ns();
    size_t size = side_read(reader, *fp, stack, MIN(high - *fp, sizeof stack));
    side_read(reader, call.goroutine_addr, again, sizeof again);
    uint64_t now_ns = system_now_ns();
    size_t saved_bytes = sizeof again - G_THREAD * sizeof *again;
    if (memcmp(goroutine + G_THREAD, again + G_THREAD, saved_bytes) != 0 ||
        stamp != read_stamp(reader, goroutine[G_THREAD]))
        return;
    *reading = (struct side_reading){begin_ns,
                                     intern_frames(reader, *fp, stack, size),
                                     goroutine[G_THREAD],
                                     stamp,
                                     now_ns,
                                     call_addr,
                                     sizeof saved,
                                     .hash = side_hash(0, saved, sizeof saved)};
}
