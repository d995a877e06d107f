/* Spawns more jobs than it remembers, and then waits for a message that nobody sends. */
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Comm link;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&link);
    if (link != MPI_COMM_NULL) return MPI_Comm_disconnect(&link) || MPI_Finalize();
    for (int i = 0; i < 10; i++) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link, MPI_ERRCODES_IGNORE);
        MPI_Comm_disconnect(&link);
    }
    return MPI_Recv(&argc, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
