// teams MODE: OpenMP that a tool does not expect. It also serves as a plugin with `count`.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LOADER
// Without OpenMP of its own: loads each plugin in turn, twice, and prints its count.
__attribute__((weak)) void GOMP_barrier(void);

int main(int argc, char **argv)
{
    if (GOMP_barrier)
        GOMP_barrier();
    printf("%d", dlsym(RTLD_DEFAULT, "clFinish") != NULL);
    for (int i = 0; i < 2 * (argc - 1); i++) {
        void *plugin = dlopen(argv[1 + i % (argc - 1)], RTLD_NOW);
        printf(" %d", ((int (*)(void))dlsym(plugin, "count"))());
        if (i >= argc - 1)
            dlclose(plugin);
    }
    puts("");
    return 0;
}
#else
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include "burn.h"

int count(void)
{
    int sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
    for (int i = 0; i < 1000; i++)
        sum++;
    return sum;
}

static void *stranger(void *unused)
{
    usleep(50000);
#pragma omp parallel num_threads(2)
    {
        usleep(omp_get_thread_num() ? 200000 : 0);
#pragma omp barrier
        usleep(1);
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    pthread_t thread;
    int copied = 0;
    if (strcmp(mode, "endless") == 0) {
#pragma omp parallel num_threads(2)
        pause();
    } else if (strcmp(mode, "stranger") == 0) {
        pthread_create(&thread, NULL, stranger, NULL);
#pragma omp parallel num_threads(1)
        pthread_join(thread, NULL);
    } else if (strcmp(mode, "even") == 0) {
        for (int i = 0; i < 4; i++) {
#pragma omp parallel num_threads(2)
            BURN(0.1, 10000);
        }
    } else {
        usleep(200000);
#pragma omp parallel num_threads(2) firstprivate(copied)
#pragma omp single copyprivate(copied)
        copied = usleep(600000);
    }
    return copied;
}
#endif
