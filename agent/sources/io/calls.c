#include "agent/sources/io/calls.h"

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "agent/arch/arch.h"
#include "proto/buffer.h"

#define NONE UINT16_MAX

// Not every architecture has these.
#ifdef SYS_open
#define OLDER(name) SYS_##name
#else
#define OLDER(name) NONE
#endif
#ifdef SYS_fcntl64
#define NARROW(name) SYS_##name
#else
#define NARROW(name) NONE
#endif
#ifndef SYS_send
#define SYS_send NONE
#define SYS_recv NONE
#endif
#ifndef SYS_accept
#define SYS_accept NONE
#endif
#ifndef SYS_socketcall
#define SYS_socketcall NONE
#endif
#ifndef SYS_sync_file_range
#define SYS_sync_file_range 341 // ARM's, which goes by other names
#endif

enum {
    // Since Linux 5.1 a call has one number on all architectures, counted from their first.
    SHARED = 0x8000,
    NUMBERS = 512,
    LEAF_NUMBERS = 3,
};

// With the agent's own number, and those that 32-bit programs use under a 64-bit kernel.
// clang-format off
static const struct {
    uint16_t call, own, of_i386, of_arm;
} rows[] = {
    {IO_CALL_READ, SYS_read, 3, 3},
    {IO_CALL_READ, SYS_pread64, 180, 180},
    {IO_CALL_READ, SYS_readv, 145, 145},
    {IO_CALL_READ, SYS_preadv, 333, 361},
    {IO_CALL_READ, SYS_preadv2, 378, 392},
    {IO_CALL_RECEIVE, SYS_recv, NONE, 291},
    {IO_CALL_RECEIVE, SYS_recvfrom, 371, 292},
    {IO_CALL_RECEIVE_MESSAGE, SYS_recvmsg, 372, 297},
    {IO_CALL_WRITE, SYS_write, 4, 4},
    {IO_CALL_WRITE, SYS_pwrite64, 181, 181},
    {IO_CALL_WRITE, SYS_writev, 146, 146},
    {IO_CALL_WRITE, SYS_pwritev, 334, 362},
    {IO_CALL_WRITE, SYS_pwritev2, 379, 393},
    {IO_CALL_WRITE, SYS_send, NONE, 289},
    {IO_CALL_WRITE, SYS_sendto, 369, 290},
    {IO_CALL_WRITE, SYS_sendmsg, 370, 296},
    {IO_CALL_MESSAGES, SYS_recvmmsg, 337, 365},
    {IO_CALL_MESSAGES, SHARED | 417, 417, 417},
    {IO_CALL_MESSAGES, SYS_sendmmsg, 345, 374},
    {IO_CALL_SENDFILE, SYS_sendfile, 187, 187},
    {IO_CALL_SENDFILE, NARROW(sendfile64), 239, 239},
    {IO_CALL_SPLICE, SYS_splice, 313, 340},
    {IO_CALL_SPLICE, SYS_copy_file_range, 377, 391},
    {IO_CALL_SOCKETCALL, SYS_socketcall, 102, NONE},
    {IO_CALL_IOCTL, SYS_ioctl, 54, 54},
    {IO_CALL_ASYNC, SYS_io_submit, 248, 246},
    {IO_CALL_ASYNC, SYS_io_getevents, 247, 245},
    {IO_CALL_ASYNC, SHARED | 426, 426, 426}, // io_uring_enter
    {IO_CALL_SYNC, SYS_fsync, 118, 118},
    {IO_CALL_SYNC, SYS_fdatasync, 148, 148},
    {IO_CALL_SYNC, SYS_sync_file_range, 314, 341},
    {IO_CALL_SYNC, SYS_syncfs, 344, 373},
    {IO_CALL_SYNC_ALL, SYS_sync, 36, 36},
    {IO_CALL_MSYNC, SYS_msync, 144, 144},
    {IO_CALL_OPEN, OLDER(open), 5, 5},
    {IO_CALL_CREAT, OLDER(creat), 8, 8},
    {IO_CALL_OPENAT, SYS_openat, 295, 322},
    {IO_CALL_OPENAT2, SHARED | 437, 437, 437},
    {IO_CALL_SOCKET, SYS_socket, 359, 281},
    {IO_CALL_SOCKET, SYS_accept, NONE, 285},
    {IO_CALL_SOCKET, SYS_accept4, 364, 366},
    {IO_CALL_CLOSE, SYS_close, 6, 6},
    {IO_CALL_CLOSE_RANGE, SHARED | 436, 436, 436},
    {IO_CALL_DUP, SYS_dup, 41, 41},
    {IO_CALL_DUP2, OLDER(dup2), 63, 63},
    {IO_CALL_DUP3, SYS_dup3, 330, 358},
    {IO_CALL_FCNTL, SYS_fcntl, 55, 55},
    {IO_CALL_FCNTL, NARROW(fcntl64), 221, 221},
    {IO_CALL_CHDIR, SYS_chdir, 12, 12},
    {IO_CALL_FCHDIR, SYS_fchdir, 133, 133},
    {IO_CALL_CHROOT, SYS_chroot, 61, 61},
    {IO_CALL_CHROOT, SYS_pivot_root, 217, 218},
    {IO_CALL_CHROOT, SYS_setns, 346, 375},
    {IO_CALL_MREMAP, SYS_mremap, 163, 163},
    {IO_CALL_SCHEDULE, SYS_sched_setscheduler, 156, 156},
    {IO_CALL_SCHEDULE, SYS_sched_setattr, 351, 380},
};
// clang-format on

// By number from the architecture's first: for the agent's own size of word, and for the other.
static const uint8_t *calls_by_number(bool is_narrower)
{
    static uint8_t calls[2][NUMBERS];
    static bool is_filled;
    for (size_t i = 0; i < sizeof rows / sizeof *rows && !is_filled; i++) {
        unsigned own = rows[i].own;
        unsigned numbers[] = {own != NONE && own & SHARED ? own - SHARED : own - arch.first_call,
                              sizeof(long) == 4                   ? NONE
                              : strcmp(arch.name_32, "arm") == 0  ? rows[i].of_arm
                              : strcmp(arch.name_32, "i386") == 0 ? rows[i].of_i386
                                                                  : NONE};
        for (int abi = 0; abi < 2; abi++)
            if (numbers[abi] < NUMBERS)
                calls[abi][numbers[abi]] = rows[i].call;
    }
    is_filled = true;
    return calls[is_narrower];
}

enum io_call io_call_of(uint64_t number, unsigned word_size)
{
    number -= arch.first_call;
    return number < NUMBERS && word_size ? calls_by_number(word_size < sizeof(long))[number]
                                         : IO_CALL_NONE;
}

static void append_test(struct buffer *text, const char *before, const char *test, unsigned number,
                        const char *after)
{
    enum {
        TEST_BYTES = 32
    };
    text->size += snprintf((char *)buffer_reserve(text, TEST_BYTES), TEST_BYTES, "%sid%s%u%s",
                           before, test, number, after);
}

// As a search by halves, since the kernel runs it for every call that the application makes.
static void append_search(struct buffer *text, const unsigned *numbers, size_t count)
{
    if (count <= LEAF_NUMBERS) {
        for (size_t i = 0; i < count; i++)
            append_test(text, i ? "||" : "", "==", numbers[i], "");
        return;
    }
    append_test(text, "", "<", numbers[count / 2], "&&(");
    append_search(text, numbers, count / 2);
    append_test(text, ")||", ">=", numbers[count / 2], "&&(");
    append_search(text, numbers + count / 2, count - count / 2);
    buffer_append(text, ")", 1);
}

char *io_calls_filter(enum io_call first, enum io_call last)
{
    unsigned numbers[NUMBERS], count = 0;
    for (unsigned i = 0; i < NUMBERS; i++)
        if (calls_by_number(false)[i] - first <= last - first ||
            calls_by_number(true)[i] - first <= last - first)
            numbers[count++] = arch.first_call + i;
    struct buffer text = {0};
    append_search(&text, numbers, count);
    buffer_append(&text, "", 1);
    return (char *)text.bytes;
}
