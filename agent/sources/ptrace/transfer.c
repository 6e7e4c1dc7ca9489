#include "agent/sources/ptrace/transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "agent/os/system.h"

enum {
    MAX_TRANSFER_BYTES = 0x7ffff000,                    // the kernel's
    ENDLESS_MINORS = 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9, // zero, full, random and urandom
    MEMORY_DEVICES = 1,                                 // their major number
    RED_ZONE_BYTES = 128,
    FIRST_SOCKET_CALL = 9, // of those that move bytes, which are in the order of enum call
    FIRST_MESSAGE_CALL = 16,
};

// The words that the rest is given below the thread's stack.
enum {
    AT_BUFFER = 0,  // a struct iovec
    AT_MESSAGE = 2, // a struct msghdr
    AT_ARGUMENTS = 9,
    SCRATCH_WORDS = 16,
};

enum {
    MESSAGE_BUFFERS = 2,
    MESSAGE_CONTROL = 4
};

// A call with its arguments, out of socketcall's wrapping if it has that.
struct request {
    enum call kind;
    unsigned long arguments[LAYOUT_ARGUMENTS];
};

static struct request read_request(const struct transfer *transfer)
{
    const struct tracee *call = &transfer->call;
    struct request request = {.kind = transfer->kind};
    for (int i = 0; i < LAYOUT_ARGUMENTS; i++)
        request.arguments[i] = call->slots[call->layout->arguments[i]];
    unsigned long number = request.arguments[0], addr = request.arguments[1];
    if (arch.ptrace.has_socketcall && request.kind == CALL_SOCKETCALL) {
        request.kind = number - FIRST_SOCKET_CALL < 4 ? CALL_SEND + number - FIRST_SOCKET_CALL
                       : number - FIRST_MESSAGE_CALL < 2
                           ? CALL_SENDMSG + number - FIRST_MESSAGE_CALL
                           : CALL_COUNT;
        for (int i = 0; i < LAYOUT_ARGUMENTS; i++)
            request.arguments[i] = tracee_take_word(call, &addr);
    }
    return request;
}

static unsigned long word_at(const struct tracee *tracee, unsigned long addr, unsigned long index)
{
    addr += index * tracee->layout->word_size;
    return tracee_take_word(tracee, &addr);
}

// Datagrams must not be joined.
static bool is_stream_socket(pid_t tid, const char *fd_path, unsigned long inode)
{
    char text[256] = "", end[24];
    getxattr(fd_path, "system.sockprotoname", text, sizeof text - 1);
    bool found = strstr(text, "TCP");
    snprintf(text, sizeof text, "/proc/%d/net/unix", tid);
    FILE *file = found ? NULL : fopen(text, "re");
    // A line has the type, which is 2 on MIPS, the state and then the inode.
    int length = snprintf(end, sizeof end, " 000%d 03 %5lu", SOCK_STREAM, inode);
    for (const char *at; file && !found && fgets(text, sizeof text, file);)
        found = (at = strstr(text, end)) && at[length] <= ' ';
    if (file)
        file_close(file);
    return found;
}

bool transfer_is_resumable(const struct transfer *transfer)
{
    struct request request = read_request(transfer);
    enum call kind = request.kind;
    char path[48];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%u", transfer->call.tid,
             (unsigned)request.arguments[0]);
    if (kind == CALL_GETRANDOM || kind == CALL_COPY_FILE_RANGE)
        return true;
    if (kind > CALL_RECVMSG || stat(path, &status) != 0)
        return false;
    // Any other read gives what there is.
    if (kind < CALL_GETRANDOM)
        return S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICES &&
               ENDLESS_MINORS >> MIN(minor(status.st_rdev), 31) & 1;
    // A write to a file is short only for a reason of its own, such as a size limit.
    if (kind <= CALL_PWRITEV2)
        return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
               (S_ISCHR(status.st_mode) && kind != CALL_PWRITEV2);
    // Into a pipe it sends only what fits.
    if (kind <= CALL_SENDFILE64)
        return !S_ISFIFO(status.st_mode);
    if ((kind - CALL_SEND) % 2 == 0)
        return true;
    // Descriptors that came with the rest would be lost.
    return (request.arguments[kind == CALL_RECVMSG ? 2 : 3] & (MSG_WAITALL | MSG_PEEK | MSG_OOB)) ==
               MSG_WAITALL &&
           (kind != CALL_RECVMSG ||
            !word_at(&transfer->call, request.arguments[1], MESSAGE_CONTROL)) &&
           is_stream_socket(transfer->call.tid, path, status.st_ino);
}

// `list` is the address and the count of the buffers. The application's own list is not written to,
// so the rest of a buffer that is partly done goes by itself.
static bool skip_buffers(struct transfer *transfer, unsigned long list[2], unsigned long *scratch,
                         unsigned long scratch_addr)
{
    for (unsigned long left = transfer->done_bytes; list[1]; list[1]--) {
        unsigned long next = list[0], addr = tracee_take_word(&transfer->call, &next),
                      size = tracee_take_word(&transfer->call, &next);
        if (left && left < size) {
            scratch[AT_BUFFER] = addr + left;
            scratch[AT_BUFFER + 1] = transfer->piece_bytes = size - left;
            list[0] = scratch_addr;
            list[1] = 1;
        }
        if (left < size)
            return true;
        left -= size;
        list[0] = next;
    }
    return false;
}

static bool write_scratch(const struct tracee *tracee, unsigned long addr,
                          const unsigned long *scratch)
{
    unsigned word_size = tracee->layout->word_size;
    unsigned long packed[SCRATCH_WORDS];
    for (int i = 0; i < SCRATCH_WORDS; i++)
        memcpy((char *)packed + i * word_size, &scratch[i], word_size);
    for (unsigned i = 0; i < SCRATCH_WORDS * word_size / sizeof *packed; i++)
        if (tracee_request(PTRACE_POKEDATA, tracee->tid, addr + i * sizeof *packed, packed[i]) != 0)
            return false;
    return true;
}

bool transfer_resume(struct transfer *transfer)
{
    static const unsigned vectors = 1 << CALL_READV | 1 << CALL_PREADV | 1 << CALL_PREADV2 |
                                    1 << CALL_WRITEV | 1 << CALL_PWRITEV2;
    struct request request = read_request(transfer);
    struct tracee rest = transfer->call;
    enum call kind = request.kind;
    unsigned word_size = rest.layout->word_size;
    unsigned long *arguments = request.arguments, done = transfer->done_bytes;
    unsigned long scratch[SCRATCH_WORDS] = {0}, *list = vectors >> kind & 1 ? &arguments[1] : NULL;
    unsigned long scratch_addr =
        (rest.slots[rest.layout->sp] - RED_ZONE_BYTES - sizeof scratch) & -8;
    transfer->piece_bytes = 0;
    // Its address and control data went with the first part.
    if (kind >= CALL_SENDMSG) {
        list = &scratch[AT_MESSAGE + MESSAGE_BUFFERS];
        for (int i = 0; i < 2; i++)
            list[i] = word_at(&rest, arguments[1], MESSAGE_BUFFERS + i);
        arguments[1] = scratch_addr + AT_MESSAGE * word_size;
    }
    if (list) {
        if (done >= MAX_TRANSFER_BYTES || !skip_buffers(transfer, list, scratch, scratch_addr))
            return false;
    } else {
        // The kernel itself moves the offsets of the calls that have no buffer.
        int at = kind == CALL_GETRANDOM                             ? 1
                 : kind == CALL_SENDFILE || kind == CALL_SENDFILE64 ? 3
                 : kind == CALL_COPY_FILE_RANGE                     ? 4
                                                                    : 2;
        if (done >= MIN(arguments[at], MAX_TRANSFER_BYTES))
            return false;
        arguments[at] = MIN(arguments[at], MAX_TRANSFER_BYTES) - done;
        arguments[at - 1] += at <= 2 ? done : 0;
    }
    bool is_wrapped = transfer->kind == CALL_SOCKETCALL;
    // The last two arguments of sendto and recvfrom are then 0: no address.
    if (is_wrapped) {
        memcpy(&scratch[AT_ARGUMENTS], arguments, 4 * sizeof *arguments);
        rest.slots[rest.layout->arguments[1]] = scratch_addr + AT_ARGUMENTS * word_size;
    }
    for (int i = 0; i < LAYOUT_ARGUMENTS && !is_wrapped; i++)
        rest.slots[rest.layout->arguments[i]] = arguments[i];
    return (!(list || is_wrapped) || write_scratch(&rest, scratch_addr, scratch)) &&
           tracee_store(&rest);
}
