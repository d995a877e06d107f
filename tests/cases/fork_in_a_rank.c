/* ranks: 2. A forked child can ask who it is and finalize, but cannot disturb its parent's messages. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void in_child(void) {
    int own = -1, word = 666;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    CHECK(own == rank);
    CHECK_ERROR(MPI_ERR_OTHER, MPI_Send(&word, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD));
    CHECK_ERROR(MPI_ERR_OTHER, MPI_Recv(&word, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    exit(bad);
}

int main(void) {
    start();
    return_errors();
    for (int round = 0; round < 3; round++) {
        int theirs = -1, status = -1;
        MPI_Send(&round, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
        pid_t child = fork();
        if (child == 0) in_child();
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK(system("exit 5") == 5 << 8);
        MPI_Recv(&theirs, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(theirs == round);
    }
    return finish();
}
