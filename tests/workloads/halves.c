// halves FIRST SECOND [ENDING]: so many seconds of CPU time in each of two functions. Then it
// sleeps for ENDING seconds or, if that is negative, exits with minus that status, or for -9 dies.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

__attribute__((noinline)) void first(double seconds)
{
    BURN(seconds, 400001);
}

__attribute__((noinline)) void second(double seconds)
{
    BURN(seconds, 400002);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    first(strtod(argv[1], NULL));
    second(strtod(argv[2], NULL));
    double ending = argc > 3 ? strtod(argv[3], NULL) : 0;
    if (ending == -SIGKILL)
        raise(SIGKILL);
    if (ending > 0)
        usleep(ending * 1e6);
    return ending < 0 ? -ending : 0;
}
