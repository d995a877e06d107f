/* Spawns two copies of itself and hears from them. */
#include <mpi.h>

#include "check.h"

int main(int argc, char **argv) {
    int size;
    char *args[] = {"two words", NULL};
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], args, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
        MPI_Comm_remote_size(other, &size);
        printf("spawned %d\n", size);
    } else {
        CHECK(argc == 2 && !strcmp(argv[1], args[0]));
    }
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
