/* ranks: 5. Every collective that moves data, in every form, in place or not, small and large, on 1, 2, 3 and 5 ranks. */
#include "collective_forms.h"

enum { MOST = 40000, RANKS = 5, GAP = -7 };
static int out[RANKS * (MOST + RANKS)], in[2 * RANKS * (MOST + RANKS)];
static int me, ranks;

static int value(int from, int to, int i) { return (i * RANKS + from) * RANKS + to; }

static void put(int *at, int n, int from, int to) {
    for (int i = 0; i < n; i++) at[i] = value(from, to, i);
}

/* Checks n values that are `step` apart, and leaves gaps in their place. */
static void take(int *at, int n, int step, int from, int to) {
    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += at[i * step] != value(from, to, i), at[i * step] = GAP;
    CHECK(wrong == 0);
}

static void even(MPI_Comm comm, int n, int root, MPI_Datatype spaced) {
    put(out, n, me, 0);
    if (me == root) RUN(Bcast, bcast, out, n, MPI_INT, root, comm);
    else RUN_C(Bcast, bcast, in, n, spaced, root, comm);
    if (me != root) take(in, n, 2, root, 0);

    RUN(Gather, gather, out, n, MPI_INT, me == root ? in : NULL, n, me == root ? spaced : MPI_DATATYPE_NULL, root, comm);
    for (int r = 0; me == root && r < ranks; r++) take(in + 2 * r * n, n, 2, r, 0);

    RUN(Allgather, allgather, out, n, MPI_INT, in, n, spaced, comm);
    for (int r = 0; r < ranks; r++) take(in + 2 * r * n, n, 2, r, 0);
    put(in + me * n, n, me, 0);
    RUN_C(Allgather, allgather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, n, MPI_INT, comm);
    for (int r = 0; r < ranks; r++) take(in + r * n, n, 1, r, 0);

    for (int r = 0; r < ranks; r++) put(out + r * n, n, me, r);
    RUN_C(Scatter, scatter, out, n, MPI_INT, me == root ? MPI_IN_PLACE : in, n, spaced, root, comm);
    if (me != root) take(in, n, 2, root, me);

    RUN(Alltoall, alltoall, out, n, MPI_INT, in, n, spaced, comm);
    for (int r = 0; r < ranks; r++) take(in + 2 * r * n, n, 2, r, me);
    RUN_C(Alltoall, alltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, n, MPI_INT, comm);
    for (int r = 0; r < ranks; r++) take(out + r * n, n, 1, r, me);
}

/* Blocks lie in reverse order, and some are empty. */
static void uneven(MPI_Comm comm, int n, int root, MPI_Datatype spaced) {
    int counts[RANKS], mutual[RANKS], at[RANKS], byte_at[RANKS];
    MPI_Count large[RANKS];
    MPI_Aint large_at[RANKS];
    MPI_Datatype types[RANKS];
    for (int r = 0; r < ranks; r++) {
        large[r] = counts[r] = r == 1 ? 0 : n + r;
        mutual[r] = (r + me) % 3 * n / 2;
        large_at[r] = at[r] = (ranks - 1 - r) * (n + RANKS);
        byte_at[r] = at[r] * sizeof(int);
        types[r] = mutual[r] ? MPI_INT : MPI_DATATYPE_NULL;
    }
    put(out, counts[me], me, 0);
    RUN(Gatherv, gatherv, out, counts[me], MPI_INT, in, me == root ? counts : NULL, at, spaced, root, comm);
    for (int r = 0; me == root && r < ranks; r++) take(in + 2 * at[r], counts[r], 2, r, 0);
    RUN_C(Allgatherv, allgatherv, out, counts[me], MPI_INT, in, large, large_at, spaced, comm);
    for (int r = 0; r < ranks; r++) take(in + 2 * at[r], counts[r], 2, r, 0);

    for (int r = 0; r < ranks; r++) put(out + at[r], n + r, me, r);
    RUN_C(Scatterv, scatterv, out, large, large_at, MPI_INT, in, counts[me], spaced, root, comm);
    take(in, counts[me], 2, root, me);
    RUN(Alltoallv, alltoallv, out, mutual, at, MPI_INT, in, mutual, at, spaced, comm);
    for (int r = 0; r < ranks; r++) take(in + 2 * at[r], mutual[r], 2, r, me);
    RUN(Alltoallw, alltoallw, MPI_IN_PLACE, NULL, NULL, NULL, out, mutual, byte_at, types, comm);
    for (int r = 0; r < ranks; r++) take(out + at[r], mutual[r], 1, r, me);
}

int main(void) {
    start();
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Comm comms[3] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &comms[2]);
    for (size_t i = 0; i < sizeof in / sizeof *in; i++) in[i] = GAP;

    const int lengths[] = {0, 1, 11, 3000, MOST};
    for (int c = 0; c < 3; c++) {
        MPI_Comm_rank(comms[c], &me);
        MPI_Comm_size(comms[c], &ranks);
        for (form = 0; form < FORMS; form++)
            for (int l = 0; l < 5; l++) {
                RUN(Barrier, barrier, comms[c]);
                even(comms[c], lengths[l], l % ranks, spaced);
                uneven(comms[c], lengths[l], l % ranks, spaced);
            }
    }
    for (size_t i = 0; i < sizeof in / sizeof *in; i++) CHECK(in[i] == GAP);
    MPI_Comm_free(&comms[2]);
    MPI_Type_free(&spaced);
    return finish();
}
