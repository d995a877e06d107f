/* The ways in which a job can end, chosen by the argument. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;

static void say_goodbye(void) { printf("rank %d ran its exit handler\n", rank); }

int main(int argc, char **argv) {
    MPI_Comm others;
    atexit(say_goodbye);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "abort") && rank == 1) MPI_Abort(MPI_COMM_WORLD, 7);
    if (!strcmp(argv[1], "desert") && rank == 1) return 0;
    if (!strcmp(argv[1], "spawn")) {
        MPI_Comm_spawn(argv[0], (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, NULL);
        MPI_Barrier(others);
    }
    if (!strcmp(argv[1], "child")) {
        MPI_Comm_get_parent(&others);
        MPI_Barrier(others);
    }
    MPI_Finalize();
    if (rank != 1) return 0;
    usleep(200000);
    return 3;
}
