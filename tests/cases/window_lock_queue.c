/* ranks: 12. Ranks that fall asleep in the queue for a lock are each woken in their turn, and a writer overlaps nobody. */
#include <unistd.h>

#include "window.h"

enum { ROUNDS = 6, WRITER_EVERY = 3 };

static void queue(Window w) {
    int seen, again;
    for (int round = 0; round < ROUNDS; round++) {
        int target = round % w.ranks, writes = (w.me + round) % WRITER_EVERY == 0;
        /* The others queue while the target holds its lock for longer than a wait stays awake. */
        if (w.me == target) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win);
        MPI_Barrier(w.comm);
        if (w.me == target) {
            *(int *)w.base = 0;
            usleep(20000);
            MPI_Win_unlock(target, w.win);
        }
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, w.win);
        MPI_Get(&seen, 1, MPI_INT, target, w.start[target], 1, MPI_INT, w.win);
        MPI_Win_flush(target, w.win);
        usleep(1000);
        MPI_Get(&again, 1, MPI_INT, target, w.start[target], 1, MPI_INT, w.win);
        MPI_Win_flush(target, w.win);
        CHECK(seen++ == again);
        if (writes) MPI_Put(&seen, 1, MPI_INT, target, w.start[target], 1, MPI_INT, w.win);
        MPI_Win_unlock(target, w.win);
        MPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_INT, MPI_SUM, w.comm);
        if (w.me == target) CHECK(*(int *)w.base == writes);
    }
}

int main(void) {
    start();
    on_each_flavor(sizeof(int), queue);
    return finish();
}
