/* ranks: 1. A communicator or window for which no handler was ever chosen reports to
   MPI_COMM_WORLD's, as in MPICH. One that has inherited a choice keeps it. */
#include "check.h"

static int on_world, on_others;

static void count(MPI_Comm *comm, int *code, ...) { *(*comm == MPI_COMM_WORLD ? &on_world : &on_others) += *code != 0; }

int main(void) {
    MPI_Comm early, later;
    MPI_Errhandler counting, found;
    MPI_Win window;
    int word = 0;
    start();
    MPI_Comm_dup(MPI_COMM_WORLD, &early);
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &later);
    MPI_Comm_create_errhandler(count, &counting);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, counting);

    CHECK_ERROR(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, 9, 0, early));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Win_lock(MPI_LOCK_SHARED, 9, 0, window));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, 9, 0, later));
    CHECK(on_world == 2 && on_others == 0);

    MPI_Comm_get_errhandler(early, &found);
    CHECK(found == MPI_ERRORS_ARE_FATAL);
    MPI_Win_get_errhandler(window, &found);
    CHECK(found == MPI_ERRORS_ARE_FATAL);

    MPI_Errhandler_free(&counting);
    MPI_Win_free(&window);
    MPI_Comm_free(&early);
    MPI_Comm_free(&later);
    return finish();
}
