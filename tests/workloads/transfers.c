// transfers SECONDS: makes each kind of call that a stop by ptrace could cut short, for that long,
// and prints those that were short or moved the wrong bytes.
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    SIZE = 1 << 20,
    DATAGRAM_BYTES = 30000,
};

enum kind {
    READ,
    READV,
    GETRANDOM,
    WRITEV,
    SEND,
    SENDMSG,
    SENDFILE,
    DATAGRAMS,
    KINDS
};

static const char *const names[] = {"read", "readv",   "getrandom", "writev",
                                    "send", "sendmsg", "sendfile",  "datagrams"};
static unsigned char pattern[SIZE], block[SIZE];
static int file_fd, random_fd, zero_fd;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

#define PARTS(bytes)                                                                               \
    {                                                                                              \
        {bytes, 1001}, {bytes, 0}, {(bytes) + 1001, SIZE / 2},                                     \
        {                                                                                          \
            (bytes) + 1001 + SIZE / 2, SIZE / 2 - 1001                                             \
        }                                                                                          \
    }

static int goes_right(enum kind kind, int fd)
{
    struct iovec out[] = PARTS(pattern), in[] = PARTS(block);
    struct msghdr message = {.msg_iov = out, .msg_iovlen = 4};
    switch (kind) {
    case READ:
        return read(random_fd, block, SIZE) == SIZE;
    case READV:
        memset(block, 1, SIZE);
        return readv(zero_fd, in, 4) == SIZE && !memchr(block, 1, SIZE);
    case GETRANDOM:
        return getrandom(block, SIZE, 0) == SIZE;
    case WRITEV:
        return writev(fd, out, 4) == SIZE;
    case SEND:
        return send(fd, pattern, SIZE, 0) == SIZE;
    case SENDMSG:
        return sendmsg(fd, &message, 0) == SIZE;
    case SENDFILE:
        return sendfile(fd, file_fd, &(off_t){0}, SIZE) == SIZE;
    default:
        return send(fd, pattern, DATAGRAM_BYTES, 0) == DATAGRAM_BYTES;
    }
}

// With MSG_WAITALL, by recv and recvmsg in turn.
static int receives_right(int fd, ssize_t size)
{
    struct iovec in[] = PARTS(block);
    int is_right = 1;
    for (ssize_t got, turn = 0;
         (got = turn % 2 ? recv(fd, block, SIZE, MSG_WAITALL)
                         : recvmsg(fd, &(struct msghdr){.msg_iov = in, .msg_iovlen = 4},
                                   MSG_WAITALL)) != 0;
         turn++)
        is_right &= got == size && memcmp(block, pattern, size) == 0;
    return is_right;
}

static void connect_by_tcp(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || ends[0] < 0 || bind(listener, (void *)&address, size) != 0 ||
        listen(listener, 1) != 0 || getsockname(listener, (void *)&address, &size) != 0 ||
        connect(ends[0], (void *)&address, size) != 0)
        exit(2);
    ends[1] = accept(listener, NULL, NULL);
}

static void try_kind(enum kind kind, double seconds)
{
    int ends[2], status, is_right = 1;
    if (kind == SEND)
        connect_by_tcp(ends);
    else if (socketpair(AF_UNIX, kind == DATAGRAMS ? SOCK_SEQPACKET : SOCK_STREAM, 0, ends) != 0)
        exit(2);
    if (fork() == 0) {
        close(ends[0]);
        _exit(!receives_right(ends[1], kind == DATAGRAMS ? DATAGRAM_BYTES : SIZE));
    }
    for (double end_s = now_s() + seconds; now_s() < end_s;)
        is_right &= goes_right(kind, ends[0]);
    close(ends[0]);
    if (wait(&status) < 0 || status || !is_right)
        printf("%s%s\n", is_right ? "receiving from " : "", names[kind]);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < SIZE; i++)
        pattern[i] = i % 251;
    file_fd = fileno(tmpfile());
    random_fd = open("/dev/urandom", O_RDONLY);
    zero_fd = open("/dev/zero", O_RDONLY);
    if (argc != 2 || write(file_fd, pattern, SIZE) != SIZE)
        return 2;
    for (enum kind kind = 0; kind < KINDS; kind++)
        try_kind(kind, strtod(argv[1], NULL));
    return puts("done") < 0;
}
