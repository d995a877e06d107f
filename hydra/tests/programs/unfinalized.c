/* unfinalized error|session: skips its exit handlers after an MPI_Finalize that could not leave the
   job, because a session is open. With "error", that call also fails. */
#include <mpi.h>
#include <unistd.h>

#include "check.h"

static int refuse_deletion(MPI_Comm comm, int key, void *value, void *extra) { return MPI_ERR_OTHER; }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    int key, should_fail = !strcmp(argv[1], "error");
    if (should_fail) {
        /* As in Python, which drops the error. */
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, refuse_deletion, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    }
    CHECK((MPI_Finalize() != MPI_SUCCESS) == should_fail);
    _exit(7);
}
