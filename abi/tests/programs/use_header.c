/* The header can be included twice, and its constants used where programs use them. */
#include <mpi.h>
#include <mpi.h>

#if MPI_VERSION != 5 || !defined(OXMPI_VERSION) || defined(MPICH) || defined(MPICH_VERSION)
#error "wrong version macros"
#endif
#if defined(MPI_ABI) != defined(MPI_ABI_VERSION)
#error "MPI_ABI did not choose the standard ABI"
#endif

MPI_Comm world = MPI_COMM_WORLD;
MPI_Datatype pair = MPI_LONG_DOUBLE_INT;
MPI_Comm_copy_attr_function *copy = MPI_COMM_DUP_FN;
MPI_Status *ignored = MPI_STATUS_IGNORE;
MPI_Offset current = MPI_DISPLACEMENT_CURRENT;
char text[MPI_MAX_ERROR_STRING];
