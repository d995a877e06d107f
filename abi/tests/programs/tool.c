/* A profiling tool: it counts calls of MPI_Comm_rank, and reports at the end. */
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Comm_rank(MPI_Comm comm, int *rank) {
    calls++;
    return PMPI_Comm_rank(comm, rank);
}

int MPI_Finalize(void) {
    printf("%d calls\n", calls);
    return PMPI_Finalize();
}
