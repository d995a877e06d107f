/* ranks: 3. Every access, in each form, moves the right bytes and no others at short and long sizes. */
#include "window.h"

enum { MOST = 100003, BYTES = 2 * MOST * sizeof(int) };
static const int COUNTS[] = {1, 7, 1024, 1025, 16384, MOST};
static int out[MOST], in[MOST];

static int value(int owner, int index) { return owner * 1000003 + index; }

static void settle(Window w, int form, MPI_Request *request) {
    if (form >= 2) MPI_Wait(request, MPI_STATUS_IGNORE);
    else MPI_Win_flush_local(w.right, w.win);
}

static void meet(Window w) {
    MPI_Win_flush_all(w.win);
    MPI_Barrier(w.comm);
    MPI_Win_sync(w.win);
}

/* The forms are plain, large-count, request, and both. */
#define ISSUE(plain, requested, ...) \
    do { \
        MPI_Request request; \
        if (form == 0) MPI_##plain(__VA_ARGS__, w.win); \
        if (form == 1) MPI_##plain##_c(__VA_ARGS__, w.win); \
        if (form == 2) MPI_##requested(__VA_ARGS__, w.win, &request); \
        if (form == 3) MPI_##requested##_c(__VA_ARGS__, w.win, &request); \
        settle(w, form, &request); \
    } while (0)

/* The target's elements are `step` ints apart. */
static void round_trip(Window w, int form, int count, int step) {
    int *mine = w.base, n = step == 1 ? count : 1, wrong = 0;
    MPI_Aint at = w.start[w.right];
    MPI_Datatype type = MPI_INT;
    if (step > 1) MPI_Type_vector(count, 1, step, MPI_INT, &type), MPI_Type_commit(&type);
    int span = count * step + 1 < 2 * MOST ? count * step + 1 : 2 * MOST;
    memset(mine, 0, span * sizeof *mine);
    MPI_Win_sync(w.win);
    MPI_Barrier(w.comm);

    for (int i = 0; i < count; i++) out[i] = value(w.me, i);
    ISSUE(Put, Rput, out, count, MPI_INT, w.right, at, n, type);
    for (int i = 0; i < count; i++) out[i] = i;
    MPI_Win_flush(w.right, w.win);
    ISSUE(Accumulate, Raccumulate, out, count, MPI_INT, w.right, at, n, type, MPI_SUM);
    ISSUE(Get_accumulate, Rget_accumulate, out, count, MPI_INT, in, count, MPI_INT, w.right, at, n, type, MPI_SUM);
    for (int i = 0; i < count; i++) wrong += in[i] != value(w.me, i) + i;
    meet(w);
    ISSUE(Get, Rget, in, count, MPI_INT, w.right, at, n, type);
    for (int i = 0; i < count; i++) wrong += in[i] != value(w.me, i) + 2 * i;
    for (int i = 0; i < span; i++) {
        int is_element = i % step == 0 && i / step < count;
        wrong += mine[i] != (is_element ? value(w.left, i / step) + 2 * (i / step) : 0);
    }
    CHECK(wrong == 0);
    MPI_Barrier(w.comm);
    if (step > 1) MPI_Type_free(&type);
}

static void sizes(Window w) {
    MPI_Win_lock_all(0, w.win);
    for (int c = 0; c < 6; c++)
        for (int step = 1; step <= 2; step++) round_trip(w, (c + step + w.flavor) % 4, COUNTS[c], step);
    MPI_Win_unlock_all(w.win);
}

/* More types than a target remembers, each with a description longer than a message. */
static void many_types(Window w) {
    enum { TYPES = 10, BLOCKS = 9000 };
    static int places[BLOCKS];
    int *mine = w.base, wrong = 0;
    MPI_Datatype types[TYPES];
    for (int t = 0; t < TYPES; t++) {
        for (int i = 0; i < BLOCKS; i++) places[i] = (i * 7919 % BLOCKS) * TYPES + t, out[i] = i;
        MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &types[t]);
        MPI_Type_commit(&types[t]);
    }
    MPI_Win_fence(0, w.win);
    for (int t = 0; t < 2 * TYPES; t++)
        MPI_Accumulate(out, BLOCKS, MPI_INT, w.right, w.start[w.right], 1, types[t % TYPES], MPI_SUM, w.win);
    for (int t = 0; t < TYPES; t++) MPI_Type_free(&types[t]);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    for (int i = 0; i < BLOCKS * TYPES; i++) wrong += mine[(i / TYPES * 7919 % BLOCKS) * TYPES + i % TYPES] != 2 * (i / TYPES);
    CHECK(wrong == 0);
}

/* A pair with padding, whose size does not divide a message. */
static void pairs(Window w) {
    enum { PAIRS = 6000 };
    static struct Pair { double value; int index; } pairs[PAIRS];
    struct Pair *mine = w.base;
    int wrong = 0;
    for (int i = 0; i < PAIRS; i++) pairs[i] = (struct Pair){1 + (i % w.ranks == w.me), w.me};
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    MPI_Accumulate(pairs, PAIRS, MPI_DOUBLE_INT, 0, w.start[0], PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC, w.win);
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < PAIRS && w.me == 0; i++) wrong += mine[i].value != 2 || mine[i].index != i % w.ranks;
    CHECK(wrong == 0);
}

/* All ranks update rank 0 at once, by every atomic call. */
static void contention(Window w) {
    enum { ROUNDS = 40, CELLS = 3000 };
    int *mine = w.base, one = 1, wrong = 0;
    for (int i = 0; i < CELLS; i++) out[i] = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
    for (int round = 0; round < ROUNDS; round++) {
        int seen, next, old;
        MPI_Accumulate(out, CELLS, MPI_INT, 0, w.start[0], CELLS, MPI_INT, MPI_SUM, w.win);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 0, w.start[0], MPI_SUM, w.win);
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, w.start[0], MPI_NO_OP, w.win);
        MPI_Win_flush_local_all(w.win);
        CHECK(seen > old);
        do {
            old = seen, next = old + 1;
            MPI_Compare_and_swap(&next, &old, &seen, MPI_INT, 0, w.start[0], w.win);
            MPI_Win_flush(0, w.win);
        } while (seen != old);
    }
    MPI_Win_unlock(0, w.win);
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < CELLS && w.me == 0; i++) wrong += mine[i] != ROUNDS * w.ranks * (i ? 1 : 3);
    CHECK(wrong == 0);
}

int main(void) {
    start();
    on_each_flavor(BYTES, sizes);
    on_each_flavor(BYTES, many_types);
    on_each_flavor(BYTES, pairs);
    on_each_flavor(BYTES, contention);
    return finish();
}
