#include <mpi.h>
#include <stdio.h>

int main(void) {
    int one = 1, sum, rank;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    /* Only our header has this macro. */
    if (rank == 0) printf("%d%.0s\n", sum, OXMPI_VERSION);
    return MPI_Finalize();
}
