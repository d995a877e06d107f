/* A library that knows only MPI's C API. */
#include <mpi.h>

/* Each rank's number, as the C code sees it. Gives the size. */
int solver_ranks(MPI_Comm comm, int *ranks) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, comm);
    return size;
}

/* The world in reverse. */
MPI_Comm solver_reversed(void) {
    int rank;
    MPI_Comm reversed;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    return reversed;
}

void solver_send(MPI_Comm comm, double value, int to) {
    MPI_Send(&value, 1, MPI_DOUBLE, to, 5, comm);
}

void solver_start(void) {
    MPI_Init(0, 0);
}

void solver_end(void) {
    MPI_Finalize();
}
