/* ranks: 4. Each kind of epoch orders accesses, and a passive target serves them while it computes. */
#include <pthread.h>
#include <unistd.h>

#include "window.h"

enum { ROUNDS = 30, THREADS = 3, CELLS = 16 };

/* A value goes round the ring by gets that land in the window, which the next epoch reads. */
static void fences(Window w) {
    int *mine = w.base;
    mine[0] = w.me;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    for (int round = 0; round < ROUNDS; round++) {
        int from = round % 2, stamp = round * 100 + w.me;
        MPI_Get(&mine[1 - from], 1, MPI_INT, w.right, w.start[w.right] + 4 * from, 1, MPI_INT, w.win);
        /* A different origin writes this cell in each epoch. */
        int target = (w.me + round) % w.ranks;
        MPI_Put(&stamp, 1, MPI_INT, target, w.start[target] + 8 + 4 * from, 1, MPI_INT, w.win);
        MPI_Win_fence(0, w.win);
        CHECK(mine[1 - from] == (w.me + round + 1) % w.ranks);
        CHECK(mine[2 + from] == round * 100 + (w.me + ROUNDS * w.ranks - round) % w.ranks);
    }
}

static void posts(Window w) {
    int *mine = w.base;
    MPI_Group all, left, right;
    MPI_Win_get_group(w.win, &all);
    MPI_Group_incl(all, 1, &w.left, &left);
    MPI_Group_incl(all, 1, &w.right, &right);
    for (int round = 0; round < ROUNDS; round++) {
        int mode = round % 3 == 2 ? MPI_MODE_NOCHECK : 0, stamp = round * 100 + w.me, got = -1;
        mine[0] = -1, mine[1] = stamp;
        MPI_Win_post(left, mode, w.win);
        if (mode) MPI_Barrier(w.comm);
        MPI_Win_start(right, mode, w.win);
        MPI_Put(&stamp, 1, MPI_INT, w.right, w.start[w.right], 1, MPI_INT, w.win);
        MPI_Get(&got, 1, MPI_INT, w.right, w.start[w.right] + 4, 1, MPI_INT, w.win);
        MPI_Win_complete(w.win);
        CHECK(got == round * 100 + w.right);
        if (round % 2) MPI_Win_wait(w.win);
        else for (int done = 0; !done;) MPI_Win_test(w.win, &done);
        CHECK(mine[0] == round * 100 + w.left);
    }
    MPI_Group_free(&all), MPI_Group_free(&left), MPI_Group_free(&right);
}

/* Writers keep two cells equal, in two steps; readers must never see between them. */
static void locks(Window w) {
    int cells[2];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Get(cells, 2, MPI_INT, 0, w.start[0], 2, MPI_INT, w.win);
        for (int i = 0; i < 2; i++) {
            MPI_Win_flush(0, w.win);
            cells[i]++;
            MPI_Put(&cells[i], 1, MPI_INT, 0, w.start[0] + 4 * i, 1, MPI_INT, w.win);
        }
        /* Long enough for those that wait to fall asleep. */
        if (round == w.me) usleep(5000);
        MPI_Win_unlock(0, w.win);
        round % 2 ? MPI_Win_lock_all(0, w.win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Get(cells, 2, MPI_INT, 0, w.start[0], 2, MPI_INT, w.win);
        round % 2 ? MPI_Win_unlock_all(w.win) : MPI_Win_unlock(0, w.win);
        CHECK(cells[0] == cells[1]);
    }
    MPI_Win_fence(0, w.win);
    CHECK(w.me != 0 || *(int *)w.base == ROUNDS * w.ranks);
}

/* Rank 0 makes no MPI call until every other rank has written to it. */
static void computing_target(Window w) {
    volatile int *mine = w.base;
    int one = 1, got = -1;
    MPI_Request request;
    for (int origin = 1; origin < w.ranks && w.me == 0; origin++)
        while (!mine[origin]) usleep(100);
    if (w.me == 0) return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
    usleep(5000);
    MPI_Rget(&got, 1, MPI_INT, 0, w.start[0], 1, MPI_INT, w.win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(got == 0);
    MPI_Put(&one, 1, MPI_INT, 0, w.start[0] + 4 * w.me, 1, MPI_INT, w.win);
    MPI_Win_unlock(0, w.win);
}

/* Each rank waits for a put that its origin never flushes. */
static void no_flush(Window w) {
    volatile int *mine = w.base;
    int one = 1;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    MPI_Put(&one, 1, MPI_INT, w.right, w.start[w.right], 1, MPI_INT, w.win);
    while (!mine[0]) MPI_Win_sync(w.win);
    MPI_Win_unlock_all(w.win);
}

static void *count_up(void *window) {
    Window w = *(Window *)window;
    int one = 1, last = -1, old;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(&one, &old, MPI_INT, w.right, w.start[w.right], MPI_SUM, w.win);
        round % 2 ? MPI_Win_flush(w.right, w.win) : MPI_Win_flush_all(w.win);
        CHECK(old > last);
        last = old;
    }
    return NULL;
}

static void threads(Window w) {
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, count_up, &w);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(w.win);
    MPI_Win_fence(0, w.win);
    CHECK(*(int *)w.base == THREADS * ROUNDS);
}

int main(void) {
    start_threaded(MPI_THREAD_MULTIPLE);
    void (*checks[])(Window) = {fences, posts, locks, computing_target, no_flush, threads};
    for (int i = 0; i < 6; i++) on_each_flavor((CELLS + size) * sizeof(int), checks[i]);
    return finish();
}
