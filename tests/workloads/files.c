// Usage: files DIRECTORY WAY [COUNT]
// Does I/O in known amounts, in one of the ways in the table at the end.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))

enum {
    BLOCK = 4096
};

static char block[BLOCK] __attribute__((aligned(BLOCK))) = "contents-stay-on-the-target";
static int count = 100;

static long must(long result)
{
    if (result < 0) {
        perror("files");
        exit(1);
    }
    return result;
}

static int create(const char *name, int flags)
{
    return must(open(name, O_RDWR | O_CREAT | O_TRUNC | flags, 0600));
}

NAMED static void write_blocks(int fd, size_t bytes)
{
    for (int i = 0; i < count; i++)
        must(write(fd, block, bytes));
}

NAMED static void read_blocks(int fd, size_t bytes)
{
    for (int i = 0; i < count; i++)
        must(pread(fd, block, bytes, (off_t)i * bytes));
}

// Its pages are on the device alone, and are read one by one.
static int create_cold(const char *name)
{
    int fd = create(name, 0);
    write_blocks(fd, BLOCK);
    must(fsync(fd));
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    return fd;
}

NAMED static void twice(void)
{
    int fd = create_cold("cold");
    read_blocks(fd, BLOCK);
    read_blocks(fd, BLOCK);
}

// The kernel reads ahead of it.
NAMED static void through(void)
{
    int fd = create_cold("through");
    posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL);
    read_blocks(fd, BLOCK);
}

NAMED static void tiny(void)
{
    int fd = create("tiny", 0);
    write_blocks(fd, 3);
    read_blocks(fd, 2);
}

NAMED static void write_header(int fd)
{
    must(write(fd, block, 1000));
}

NAMED static void write_field(int fd)
{
    must(write(fd, block, 100));
}

NAMED static void mixed(void)
{
    int fd = create("mixed", 0);
    for (int i = 0; i < 10 * count; i++)
        (i % 10 ? write_field : write_header)(fd);
}

NAMED static void commit(int fd)
{
    must(fsync(fd));
}

NAMED static void synced(void)
{
    int fd = create("log", 0);
    for (int i = 0; i < count; i++) {
        must(write(fd, block, 100));
        commit(fd);
    }
}

// Two names take turns at one descriptor, each for some microseconds.
NAMED static void brief(void)
{
    for (int i = 0; i < 2 * count; i++) {
        const char *name = i % 2 ? "odd" : "./even";
        int fd = i % 2 ? must(creat(name, 0600)) : create(name, 0);
        must(write(fd, block, i % 2 ? 300 : 200));
        close(fd);
        unlink(name);
    }
}

NAMED static void touch_pages(const volatile char *pages)
{
    for (int i = 0; i < count; i++)
        (void)pages[(size_t)i * BLOCK];
}

NAMED static void mapped(void)
{
    size_t size = (size_t)count * BLOCK;
    char *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, create_cold("mapped"), 0);
    must(madvise(pages, size, MADV_RANDOM));
    touch_pages(pages);
}

NAMED static void copied(void)
{
    int from = create("from", 0), to = create("to", 0);
    write_blocks(from, BLOCK);
    for (off_t at = 0; at < (off_t)count * BLOCK;)
        must(sendfile(to, from, &at, BLOCK));
}

// Both stay open for long enough to be asked for their names.
NAMED static void streams(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int ends[2], fd = must(socket(AF_INET, SOCK_DGRAM, 0));
    must(pipe(ends));
    must(bind(fd, (struct sockaddr *)&address, size));
    must(getsockname(fd, (struct sockaddr *)&address, &size));
    must(connect(fd, (struct sockaddr *)&address, size));
    printf("port %d\n", ntohs(address.sin_port));
    for (int i = 0; i < count; i++) {
        must(send(fd, block, 500, 0));
        must(recv(fd, block, BLOCK, MSG_PEEK));
        must(recv(fd, block, BLOCK, 0));
        must(write(ends[1], block, 70));
        must(read(ends[0], block, BLOCK));
        usleep(5000);
    }
}

NAMED static void real_time(void)
{
    int fd = create("urgent", 0);
    must(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}));
    for (int i = 0; i < count; i++) {
        must(write(fd, block, BLOCK));
        usleep(5000);
    }
}

// It opens its file, says so, and writes once for each line of its input.
NAMED static void served(void)
{
    int fd = create("served", 0);
    must(write(STDOUT_FILENO, "ready\n", 6));
    while (getchar() == '\n') {
        write_blocks(fd, BLOCK);
        must(write(STDOUT_FILENO, "done\n", 5));
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"twice", twice},         {"through", through}, {"tiny", tiny},
                {"mixed", mixed},         {"synced", synced},   {"brief", brief},
                {"mapped", mapped},       {"copied", copied},   {"streams", streams},
                {"real-time", real_time}, {"served", served}};
    count = argc > 3 ? atoi(argv[3]) : count;
    must(chdir(argv[1]));
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strstr(argv[2], ways[i].name))
            ways[i].run();
    return 0;
}
