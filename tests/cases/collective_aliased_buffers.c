/* ranks: 4. A send buffer that is the rank's own part of the receive buffer works as MPI_IN_PLACE does.
   It is an error under --check, and in an all-to-all that would overwrite what it has yet to send. */
#include "check.h"

enum { LONG = 70000, MOST_RANKS = 8 };
static int all[MOST_RANKS * LONG * 2], counts[MOST_RANKS], at[MOST_RANKS], elsewhere[MOST_RANKS];

/* This rank's block of n, filled, in a buffer of zeros. */
static int *own_block(int n) {
    memset(all, 0, sizeof *all * size * n);
    for (int i = 0; i < n; i++) all[rank * n + i] = rank + 1;
    return all + rank * n;
}

static int holds(const int *values, int n, int value) {
    for (int i = 0; i < n; i++)
        if (values[i] != value) return 0;
    return 1;
}

static int is_gathered(int n) {
    for (int from = 0; from < size; from++)
        if (!holds(all + from * n, n, from + 1)) return 0;
    return 1;
}

static void run(int n, int root) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    int total = size * (size + 1) / 2, *own;
    for (int i = 0; i < size; i++) counts[i] = n, at[i] = i * n, elsewhere[i] = i == rank ? i * n : (size + i) * n;

    CHECK(!MPI_Allgather(own_block(n), n, MPI_INT, all, n, MPI_INT, world) && is_gathered(n));
    CHECK(!MPI_Allgatherv(own_block(n), n, MPI_INT, all, counts, at, MPI_INT, world) && is_gathered(n));
    CHECK(!MPI_Gather(own_block(n), n, MPI_INT, all, n, MPI_INT, root, world) && (rank != root || is_gathered(n)));
    /* Every rank receives at the start of the buffer, which at the root is another rank's block. */
    CHECK(!MPI_Scatter(all, n, MPI_INT, all, n, MPI_INT, root, world) && holds(all, n, rank + 1));
    /* And now every rank sends from there. */
    CHECK(!MPI_Allgather(all, n, MPI_INT, all, n, MPI_INT, world) && is_gathered(n));

    own = own_block(n);
    CHECK(!MPI_Allreduce(own, own, n, MPI_INT, MPI_SUM, world) && holds(own, n, total));
    CHECK(!MPI_Scan(own_block(n), own, n, MPI_INT, MPI_SUM, world) && holds(own, n, (rank + 1) * (rank + 2) / 2));
    CHECK(!MPI_Exscan(own_block(n), own, n, MPI_INT, MPI_SUM, world) && (!rank || holds(own, n, rank * (rank + 1) / 2)));
    CHECK(!MPI_Reduce(own_block(n), own, n, MPI_INT, MPI_SUM, root, world) && holds(own, n, rank == root ? total : rank + 1));
    CHECK(!MPI_Reduce(MPI_IN_PLACE, own_block(n), n, MPI_INT, MPI_SUM, root, world));
    CHECK(holds(own, n, rank == root ? total : rank + 1));
    own_block(n);
    CHECK(!MPI_Reduce_scatter_block(all, all, n, MPI_INT, MPI_SUM, world) && holds(all, n, rank + 1));
    CHECK(!MPI_Iallreduce(own_block(n), own, n, MPI_INT, MPI_SUM, world, &request));
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE) && holds(own, n, total));

    /* Only the block that a rank sends to itself is in both buffers. */
    own_block(n);
    for (int i = size * n; i < 2 * size * n; i++) all[i] = rank + 1;
    CHECK(!MPI_Alltoallv(all, counts, elsewhere, MPI_INT, all, counts, at, MPI_INT, world) && is_gathered(n));
}

int main(void) {
    MPI_Comm world = MPI_COMM_WORLD;
    start();
    return_errors();
    CHECK(size <= MOST_RANKS);
    if (is_checked()) {
        CHECK_ERROR(MPI_ERR_BUFFER, MPI_Scatter(all, 1, MPI_INT, all + rank, 1, MPI_INT, rank, world));
        CHECK_ERROR(MPI_ERR_BUFFER, MPI_Allgather(all + rank, 1, MPI_INT, all, 1, MPI_INT, world));
        CHECK_ERROR(MPI_ERR_BUFFER, MPI_Allreduce(all, all, 1, MPI_INT, MPI_SUM, world));
        CHECK_ERROR(MPI_ERR_BUFFER, MPI_Exscan(all, all, 1, MPI_INT, MPI_SUM, world));
        CHECK_ERROR(MPI_ERR_BUFFER, MPI_Reduce(MPI_IN_PLACE, all, 1, MPI_INT, MPI_SUM, (rank + 1) % size, world));
    } else {
        const int lengths[] = {1, 300, 9000, LONG};
        for (int round = 0; round < 8; round++) run(lengths[round % 4], round % size);
    }
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Alltoall(all, 1, MPI_INT, all, 1, MPI_INT, world));
    return finish();
}
