// steps [PERCENT] COUNT: runs 60, 30 and 10 times that many steps, whatever the clock says. The
// first function runs PERCENT more.
#include <stdlib.h>

#define STEPS(name, share)                                                                         \
    __attribute__((noinline)) static void name(long count)                                         \
    {                                                                                              \
        for (volatile long step = 0; step < (share)*count; step++)                                 \
            continue;                                                                              \
    }

STEPS(sixty, 60)
STEPS(thirty, 30)
STEPS(ten, 10)

int main(int argc, char **argv)
{
    long count = strtol(argv[argc - 1], NULL, 10);
    sixty(count + (argc > 2 ? count * strtol(argv[1], NULL, 10) / 100 : 0));
    thirty(count);
    ten(count);
    return 0;
}
