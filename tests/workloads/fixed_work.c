// fixed_work [PERCENT] COUNT: does 5, 3 and 2 times that many multiplications, whatever the clock
// says. The first function does PERCENT more. Each waits for the last one's result, so its speed is
// steady. That of a loop through memory varies by half from run to run on some processors.
#include <stdlib.h>

#define WORK(name, share)                                                                          \
    __attribute__((noinline)) static void name(long count)                                         \
    {                                                                                              \
        unsigned long value = 1;                                                                   \
        for (long step = 0; step < (share)*count; step++) {                                        \
            value = value * 1664525 + 1;                                                           \
            __asm__ volatile("" : "+r"(value));                                                    \
        }                                                                                          \
    }

WORK(fifty, 5)
WORK(thirty, 3)
WORK(twenty, 2)

int main(int argc, char **argv)
{
    long count = strtol(argv[argc - 1], NULL, 10);
    fifty(count + (argc > 2 ? count * strtol(argv[1], NULL, 10) / 100 : 0));
    thirty(count);
    twenty(count);
    return 0;
}
