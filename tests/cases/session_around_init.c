/* ranks: 3. A session starts before MPI_Init, outlives MPI_Finalize, and ends in an exit handler. */
#include "session.h"

static MPI_Session session;
static MPI_Comm comm;

static void last(void) {
    check_and_close(comm, &session);
    if (bad) _Exit(1);
    if (rank == 0) puts("ok");
}

int main(void) {
    int result, level;
    atexit(last);
    comm = open_world(&session);
    start_threaded(MPI_THREAD_FUNNELED);
    MPI_Query_thread(&level);
    MPI_Comm_compare(comm, MPI_COMM_WORLD, &result);
    CHECK(result == MPI_CONGRUENT && level == MPI_THREAD_FUNNELED);
    MPI_Finalize();
    MPI_Finalized(&result);
    CHECK(result);
    check_and_close(comm, &session);
    comm = open_world(&session);
    return 0;
}
