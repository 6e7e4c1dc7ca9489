// Loops that are hard to unwind without tables. Each runs for a tenth of a second.
#include <stdlib.h>

#include "burn.h"

#define FUNCTION __attribute__((noinline))

static volatile long value;

// It follows the start-up code's jumps through a register, and only data has its address.
static void by_pointer(long count)
{
    for (long i = 0; i < count; i++)
        value = value * 7 - i;
}

static void (*volatile pointer)(long) = by_pointer;

FUNCTION static void with_default(long count)
{
    for (long i = 0; i < count; i++)
        switch (i & 7) {
        case 0:
            value += 1;
            break;
        case 1:
            value *= 3;
            break;
        case 2:
            value ^= 9;
            break;
        case 3:
            value -= i;
            break;
        case 4:
            value <<= 1;
            break;
        case 5:
            value |= i;
            break;
        default:
            value = i;
        }
}

// The only way out is through the table.
FUNCTION static void interpret(const unsigned char *next)
{
    for (;;)
        switch (*next++) {
        case 0:
            return;
        case 1:
            value += 1;
            break;
        case 2:
            value *= 3;
            break;
        case 3:
            value ^= 9;
            break;
        case 4:
            value <<= 1;
            break;
        case 5:
            value |= 5;
            break;
        }
}

FUNCTION __attribute__((noreturn)) static void run_and_exit(void)
{
    static unsigned char program[100000];
    for (unsigned i = 0; i + 1 < sizeof program; i++)
        program[i] = 1 + i % 5;
    for (double end_s = thread_time_s() + 0.1; thread_time_s() < end_s;)
        pointer(sizeof program);
    for (double end_s = thread_time_s() + 0.1; thread_time_s() < end_s;)
        with_default(sizeof program);
    for (double end_s = thread_time_s() + 0.1; thread_time_s() < end_s;)
        interpret(program);
    exit(0);
}

int main(void)
{
    value = 1;
    run_and_exit();
}
