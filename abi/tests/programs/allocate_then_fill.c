/* On one host, a lock on a new window waits until its target has returned from making it. OpenCoarrays
   fills a window with no barrier after. That is a race, so a rare loss is allowed. */
#include "../../../tests/cases/check.h"

int main(void) {
    enum { ROUNDS = 200 };
    int early = 0;
    start();
    for (int round = 0; round < ROUNDS; round++) {
        int *own, seen, next = (rank + 1) % size;
        MPI_Win win;
        MPI_Win_allocate(sizeof *own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
        *own = 7;
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
        MPI_Get(&seen, 1, MPI_INT, next, 0, 1, MPI_INT, win);
        MPI_Win_unlock(next, win);
        MPI_Win_free(&win);
        early += seen != 7;
    }
    CHECK(early < ROUNDS / 4);
    return finish();
}
