// Usage: registers SECONDS SETUP-SECONDS [apart]
//
// A driver in user space, for QEMU's machine `virt`. It maps a device's registers and then starts
// a thread, so that the kernel puts the thread's stack directly below them. The first register is a
// queue, which loses a byte to each read. Prints "intact" if nobody else has read it.
// With `apart`, it leaves a hole below the registers. $DEVICE may name another node for /dev/mem.
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    FIRMWARE_ADDR = 0x09020000,
    SELECTOR = 8, // writing 0 there puts "QEMU" into the queue
    MAPPED_BYTES = 1 << 20,
};

static double seconds;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) static void filter(void)
{
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("");
}

static void *drive(void *unused)
{
    for (double end_s = now_s() + seconds; now_s() < end_s; usleep(20000))
        filter();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    int fd = open(getenv("DEVICE") ?: "/dev/mem", O_RDWR | O_SYNC);
    volatile uint8_t *registers =
        mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, FIRMWARE_ADDR);
    if (registers == MAP_FAILED)
        return 2;
    if (argv[3]) {
        munmap((void *)(registers + MAPPED_BYTES / 4), MAPPED_BYTES / 4);
        if (mmap((void *)registers, MAPPED_BYTES / 4, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
            return 2;
        registers = mmap((void *)(registers + MAPPED_BYTES / 2), MAPPED_BYTES / 2,
                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, FIRMWARE_ADDR);
    }
    close(fd);
    seconds = strtod(argv[1], NULL);
    *(volatile uint16_t *)(registers + SELECTOR) = 0;
    usleep(strtod(argv[2], NULL) * 1e6);
    pthread_t thread;
    pthread_create(&thread, NULL, drive, NULL);
    pthread_join(thread, NULL);
    puts(*registers == 'Q' ? "intact" : "read by another");
    return 0;
}
