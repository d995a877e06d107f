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

/* The progress thread is then often inside the library at the moment of the fork. */
static void fork_while_sending(void) {
    enum { BYTES = 64 << 20 };
    char *data = calloc(BYTES, 1);
    for (int round = 0; round < 20; round++) {
        MPI_Request request;
        if (rank == 0) MPI_Isend(data, BYTES, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        else MPI_Irecv(data, BYTES, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
        for (int forks = 0; rank == 0 && forks < 5; forks++) {
            int status = -1;
            usleep(100);
            pid_t child = fork();
            if (child == 0) in_child();
            CHECK(waitpid(child, &status, 0) == child && status == 0);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    free(data);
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
    fork_while_sending();
    return finish();
}
