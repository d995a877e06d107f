/* unfinalized error|session: exits with 7 after an MPI_Finalize that could not leave the job. */
#include <mpi.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "session")) {
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Finalize();
        _exit(7);
    }
    /* As in Python, where a rank that raises an exception finalizes while the others go on. */
    int rank, word = 0;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        pause();
    }
    CHECK(MPI_Finalize() != MPI_SUCCESS);
    return 7;
}
