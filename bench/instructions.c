/* Repeats one small call, for bench/instructions.sh. Rank 1 is always there first, so rank 0 never spins. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double in[2], out[2];

static void call(const char *name, int rank) {
    if (strcmp(name, "allreduce") == 0) MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (strcmp(name, "barrier") == 0) MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(name, "bcast") == 0) MPI_Bcast(in, 1, MPI_DOUBLE, 1, MPI_COMM_WORLD);
    if (strcmp(name, "send") == 0 && rank == 0) MPI_Send(in, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    if (strcmp(name, "send") == 0 && rank == 1) MPI_Recv(in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (strcmp(name, "recv") == 0 && rank == 1) MPI_Send(in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    if (strcmp(name, "recv") == 0 && rank == 0) MPI_Recv(in, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 40; i++) call("allreduce", rank), call(argv[1], rank);
    for (int i = 0; i < atoi(argv[2]); i++) {
        if (rank == 0) usleep(20000);
        /* callgrind writes one file for each stretch between two of these. */
        getppid();
        call(argv[1], rank);
    }
    MPI_Finalize();
}
