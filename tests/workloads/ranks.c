// An MPI program whose rank N uses 0.3 * (N + 1) s of CPU in `work`, or with an argument, for ever.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "burn.h"

__attribute__((noinline)) void work(double seconds)
{
    BURN(seconds, 400000);
}

static void end_slowly(int number)
{
    sleep(1);
    _exit(128 + number);
}

int main(int argc, char **argv)
{
    int rank, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        signal(SIGTERM, end_slowly);
    printf("rank %d has joined\n", rank);
    fflush(stdout);
    work(argc > 1 ? 1e6 : 0.3 * (rank + 1));
    MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("sum %d\n", sum);
    return MPI_Finalize();
}
