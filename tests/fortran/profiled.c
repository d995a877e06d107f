/* The tool in C for profiled.f90. */
#include <mpi.h>

static int barriers;

int barriers_in_c(void) { return barriers; }

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}
