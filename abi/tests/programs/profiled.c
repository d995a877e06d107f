/* Calls MPI_Comm_rank twice. The library's own use of ranks must not reach a tool. */
#include <mpi.h>

int main(void) {
    int first = -1, second = -1;
    MPI_Comm copy;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &first);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_rank(copy, &second);
    MPI_Pcontrol(2, "more", 1.5);
    MPI_Finalize();
    return first != 0 || second != 0;
}
