/* Stands in for the MPI that a binary was built for. It must never run. */
#include <stdio.h>

__attribute__((constructor)) static void complain(void) { puts("the old MPI was loaded"); }

#define STUB(name) int name(void) { return 0; }
STUB(MPI_Init) STUB(PMPI_Init) STUB(MPI_Comm_rank) STUB(MPI_Allreduce)
STUB(MPI_Get_library_version) STUB(MPI_Finalize) STUB(MPIX_Unheard_of)
