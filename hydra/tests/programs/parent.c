/* `parent PROGRAM [ARG...]` spawns two of PROGRAM and waits for them. As a child, it looks up a name that
 * its parent published before the spawn. DIES=parent or DIES=child makes that one exit early. */
#include <mpi.h>

#include "check.h"

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME];
    const char *dies = getenv("DIES") ? getenv("DIES") : "";
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Publish_name("service", MPI_INFO_NULL, "somewhere");
        MPI_Comm_spawn(argv[1], argv + 2, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        if (!strcmp(dies, "parent")) return 5;
    } else {
        MPI_Lookup_name("service", MPI_INFO_NULL, port);
        if (!strcmp(dies, "child")) return 5;
        printf("child found %s\n", port);
    }
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
