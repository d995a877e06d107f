/* ranks: 5. Every reduction, in every form and in place, with a predefined operation and with one that does not commute. */
#include "collective_forms.h"
#include <stdint.h>

enum { MOST = 9000, RANKS = 5 };
static uint64_t out[RANKS * MOST], in[RANKS * MOST];
static int me, ranks, ordered;

/* Each value is a map x -> a x + b on 32 bits; the operation composes two. */
static uint64_t compose(uint64_t left, uint64_t right) {
    uint32_t a = left >> 32, b = left, c = right >> 32, d = right;
    return (uint64_t)(a * c) << 32 | (uint32_t)(a * d + b);
}

static void compose_all(void *input, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_UINT64_T);
    uint64_t *left = input, *right = inout;
    for (int i = 0; i < *count; i++) right[i] = compose(left[i], right[i]);
}

static uint64_t value(int from, int i) { return (uint64_t)(2 * from + 3) << 32 | (uint32_t)(i + 7 * from * from); }

/* Fills the operand, and gives the send buffer. */
static void *operand(int n, int in_place) {
    for (int i = 0; i < n; i++) in[i] = 0, (in_place ? in : out)[i] = value(me, i);
    return in_place ? MPI_IN_PLACE : out;
}

/* The result must be elements first..first+n of the reduction over the ranks below `upto`. */
static int holds(int first, int n, int upto) {
    for (int i = 0; i < n; i++) {
        uint64_t total = value(0, first + i);
        for (int r = 1; r < upto; r++) total = ordered ? compose(total, value(r, first + i)) : total + value(r, first + i);
        if (in[i] != total) return 0;
    }
    return 1;
}

static void reduce_all_ways(MPI_Comm comm, MPI_Op op, int n, int in_place) {
    int root = n % ranks, counts[RANKS], total = 0, before = 0;
    RUN(Reduce, reduce, operand(n, in_place && me == root), me == root ? in : NULL, n, MPI_UINT64_T, op, root, comm);
    CHECK(me != root || holds(0, n, ranks));
    RUN_C(Allreduce, allreduce, operand(n * ranks, in_place), in, n * ranks, MPI_UINT64_T, op, comm);
    CHECK(holds(0, n * ranks, ranks));
    RUN(Scan, scan, operand(n, in_place), in, n, MPI_UINT64_T, op, comm);
    CHECK(holds(0, n, me + 1));
    RUN_C(Exscan, exscan, operand(n, in_place), me || in_place ? in : NULL, n, MPI_UINT64_T, op, comm);
    CHECK(me == 0 || holds(0, n, me));
    RUN_C(Reduce_scatter_block, reduce_scatter_block, operand(n * ranks, in_place), in, n, MPI_UINT64_T, op, comm);
    CHECK(holds(n * me, n, ranks));
    for (int r = 0; r < ranks; r++) {
        if (r == me) before = total;
        total += counts[r] = (r + 1) % 3 * n / 2;
    }
    RUN(Reduce_scatter, reduce_scatter, operand(total, in_place), in, counts, MPI_UINT64_T, op, comm);
    CHECK(holds(before, counts[me], ranks));
}

static void restart_persistent(void) {
    MPI_Request request;
    int mine, sum;
    MPI_Allreduce_init(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (mine = 0; mine < 20; mine++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == mine * size);
    }
    MPI_Request_free(&request);
}

int main(void) {
    start();
    MPI_Op ops[2] = {MPI_SUM};
    MPI_Op_create(compose_all, 0, &ops[1]);
    MPI_Comm comms[3] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &comms[2]);
    const int lengths[] = {0, 1, 103, MOST};
    for (int c = 0; c < 3; c++) {
        MPI_Comm_rank(comms[c], &me);
        MPI_Comm_size(comms[c], &ranks);
        for (form = 0; form < FORMS; form++)
            for (ordered = 0; ordered < 2; ordered++)
                for (int l = 0; l < 8; l++) reduce_all_ways(comms[c], ops[ordered], lengths[l / 2], l % 2);
    }
    restart_persistent();
    MPI_Comm_free(&comms[2]);
    MPI_Op_free(&ops[1]);
    return finish();
}
