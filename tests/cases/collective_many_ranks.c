/* ranks: 19. Collectives on enough ranks for trees and relays, in every form. It runs on any number from 2 up. */
#include "collective_forms.h"
#include <stdint.h>

enum { LONGEST_BLOCK = 1100, LONGEST_VECTOR = 20000 };
static uint64_t *out, *in;
static int *counts, *places;

static uint64_t value(int from, int to, int i) { return (uint64_t)(2 * from + 3) << 32 | (uint32_t)(to * 40503 + i); }

static void put(uint64_t *at, int n, int from, int to) {
    for (int i = 0; i < n; i++) at[i] = value(from, to, i);
}

static void take(uint64_t *at, int n, int from, int to) {
    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += at[i] != value(from, to, i), at[i] = 0;
    CHECK(wrong == 0);
}

/* Each value is a map x -> a x + b on 32 bits; the operation composes two. */
static uint64_t compose(uint64_t left, uint64_t right) {
    uint32_t a = left >> 32, b = left, c = right >> 32, d = right;
    return (uint64_t)(a * c) << 32 | (uint32_t)(a * d + b);
}

static void compose_all(void *input, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((uint64_t *)inout)[i] = compose(((uint64_t *)input)[i], ((uint64_t *)inout)[i]);
}

/* The result must be elements first..first+n of the reduction over the ranks below `upto`. Each
   operand grows by one from element to element, so the result grows by a fixed step. */
static void take_total(MPI_Op op, int first, int n, int upto) {
    uint64_t totals[2];
    for (int i = 0; i < 2; i++) {
        totals[i] = value(0, 0, i);
        for (int r = 1; r < upto; r++) totals[i] = op == MPI_SUM ? totals[i] + value(r, 0, i) : compose(totals[i], value(r, 0, i));
    }
    int wrong = 0;
    for (int i = 0; i < n; i++) {
        uint32_t low = totals[0] + (first + i) * (totals[1] - totals[0]);
        wrong += in[i] != (totals[0] >> 32 << 32 | low), in[i] = 0;
    }
    CHECK(wrong == 0);
}

static void reduce(MPI_Op op, int n, int root) {
    put(out, n, rank, 0);
    RUN(Allreduce, allreduce, out, in, n, MPI_UINT64_T, op, MPI_COMM_WORLD);
    take_total(op, 0, n, size);
    RUN(Reduce, reduce, out, in, n, MPI_UINT64_T, op, root, MPI_COMM_WORLD);
    if (rank == root) take_total(op, 0, n, size);
    RUN(Scan, scan, out, in, n, MPI_UINT64_T, op, MPI_COMM_WORLD);
    take_total(op, 0, n, rank + 1);
    RUN(Reduce_scatter_block, reduce_scatter_block, out, in, n / size, MPI_UINT64_T, op, MPI_COMM_WORLD);
    take_total(op, n / size * rank, n / size, size);
    RUN(Bcast, bcast, out, n, MPI_UINT64_T, root, MPI_COMM_WORLD);
    take(out, n, root, 0);
}

static void move(int n, int root) {
    for (int r = 0; r < size; r++) put(out + r * n, n, rank, r);
    RUN(Alltoall, alltoall, out, n, MPI_UINT64_T, in, n, MPI_UINT64_T, MPI_COMM_WORLD);
    for (int r = 0; r < size; r++) take(in + r * n, n, r, rank);
    RUN(Allgather, allgather, out, n, MPI_UINT64_T, in, n, MPI_UINT64_T, MPI_COMM_WORLD);
    for (int r = 0; r < size; r++) take(in + r * n, n, r, 0);
    RUN(Gather, gather, out, n, MPI_UINT64_T, in, n, MPI_UINT64_T, root, MPI_COMM_WORLD);
    for (int r = 0; rank == root && r < size; r++) take(in + r * n, n, r, 0);
    RUN(Scatter, scatter, out, n, MPI_UINT64_T, in, n, MPI_UINT64_T, root, MPI_COMM_WORLD);
    take(in, n, root, rank);

    for (int r = 0; r < size; r++) counts[r] = r % 3 == 2 ? n : r % 3, places[r] = r * n;
    RUN(Allgatherv, allgatherv, out, counts[rank], MPI_UINT64_T, in, counts, places, MPI_UINT64_T, MPI_COMM_WORLD);
    for (int r = 0; r < size; r++) take(in + r * n, counts[r], r, 0);
    RUN(Gatherv, gatherv, out, counts[rank], MPI_UINT64_T, in, counts, places, MPI_UINT64_T, root, MPI_COMM_WORLD);
    for (int r = 0; rank == root && r < size; r++) take(in + r * n, counts[r], r, 0);
    RUN(Scatterv, scatterv, out, counts, places, MPI_UINT64_T, in, counts[rank], MPI_UINT64_T, root, MPI_COMM_WORLD);
    take(in, counts[rank], root, rank);
}

/* Between rank 0 and all the others. */
static void move_between(MPI_Comm inter) {
    int others = rank ? 1 : size - 1, root = rank ? 0 : MPI_ROOT;
    for (int r = 0; r < size; r++) put(out + r, 1, rank, r);
    RUN(Allgather, allgather, out, 1, MPI_UINT64_T, in, 1, MPI_UINT64_T, inter);
    for (int r = 0; r < others; r++) take(in + r, 1, rank ? 0 : r + 1, 0);
    RUN(Gather, gather, out, 1, MPI_UINT64_T, in, 1, MPI_UINT64_T, root, inter);
    for (int r = 0; !rank && r < others; r++) take(in + r, 1, r + 1, 0);
    RUN(Scatter, scatter, out, 1, MPI_UINT64_T, in, 1, MPI_UINT64_T, root, inter);
    if (rank) take(in, 1, 0, rank - 1);
}

int main(void) {
    start();
    size_t room = LONGEST_VECTOR + (size_t)size * LONGEST_BLOCK;
    out = calloc(room, sizeof *out), in = calloc(room, sizeof *in);
    counts = calloc(size, sizeof *counts), places = calloc(size, sizeof *places);
    MPI_Op ordered;
    MPI_Op_create(compose_all, 0, &ordered);
    MPI_Comm side, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0, 0, &inter);

    const int blocks[] = {1, 70, LONGEST_BLOCK}, vectors[] = {1, 3 * size, LONGEST_VECTOR};
    for (form = 0; form < FORMS; form++) {
        for (int l = 0; l < 3; l++) {
            int root = (7 * l + 5 * form + 1) % size;
            move(blocks[l], root);
            reduce(MPI_SUM, vectors[l], root);
            reduce(ordered, vectors[l], root);
            RUN(Barrier, barrier, MPI_COMM_WORLD);
        }
        move_between(inter);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
    MPI_Op_free(&ordered);
    free(out), free(in), free(counts), free(places);
    return finish();
}
