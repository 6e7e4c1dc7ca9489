// The first thread ends at once. A second fills 96 MiB, prints a line, and then for SECONDS
// computes in a library that it loads from the path after it, if there is one.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

static char *volatile block;

__attribute__((noinline)) static void *carry_on(void *context)
{
    char **argv = context;
    usleep(50000);
    block = memset(malloc(96 << 20), 1, 96 << 20);
    (void)!write(1, "filled\n", 7);
    double seconds = strtod(argv[1], NULL);
    if (argv[2]) {
        void *library = dlopen(argv[2], RTLD_NOW);
        unlink(argv[2]);
        ((void (*)(double))dlsym(library, "thirty"))(seconds / 0.3);
    }
    BURN(argv[2] ? 0 : seconds, 40000);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc > 1 && pthread_create(&thread, NULL, carry_on, argv) == 0)
        pthread_exit(NULL);
    return 2;
}
