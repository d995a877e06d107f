/* ranks: 4. A collective of no data may be skipped by some ranks, and so may a gatherv by those that send nothing.
   Under --check every rank makes every call. */
#include "check.h"

enum { MOST_RANKS = 8 };

static void empty_calls(MPI_Comm comm) {
    int in = 0, out = 0, none[MOST_RANKS] = {0};
    MPI_Request request;
    MPI_Bcast(&in, 0, MPI_INT, 0, comm);
    MPI_Gather(&in, 0, MPI_INT, &out, 0, MPI_INT, 0, comm);
    MPI_Scatter(&in, 0, MPI_INT, &out, 0, MPI_INT, 0, comm);
    MPI_Allgather(&in, 0, MPI_INT, &out, 0, MPI_INT, comm);
    MPI_Allgatherv(&in, 0, MPI_INT, &out, none, none, MPI_INT, comm);
    MPI_Alltoall(&in, 0, MPI_INT, &out, 0, MPI_INT, comm);
    MPI_Reduce(&in, &out, 0, MPI_INT, MPI_SUM, 0, comm);
    MPI_Allreduce(&in, &out, 0, MPI_INT, MPI_SUM, comm);
    MPI_Reduce_scatter(&in, &out, none, MPI_INT, MPI_SUM, comm);
    MPI_Scan(&in, &out, 0, MPI_INT, MPI_SUM, comm);
    MPI_Ibcast(&in, 0, MPI_INT, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    start();
    CHECK(size <= MOST_RANKS);
    for (int step = 0; step < 6 * size; step++) {
        int idle = step % size, root = (step + 1) % size, skips = rank == idle && step % 3 && !is_checked();
        if (!skips) empty_calls(world);

        int counts[MOST_RANKS], at[MOST_RANKS], got[MOST_RANKS], own = 100 * step + rank;
        for (int i = 0; i < size; i++) counts[i] = i != idle, at[i] = i, got[i] = -1;
        if (!skips) MPI_Gatherv(&own, counts[rank], MPI_INT, got, counts, at, MPI_INT, root, world);
        for (int i = 0; i < size && rank == root; i++) CHECK(got[i] == (i == idle ? -1 : 100 * step + i));

        /* The next call is by turns another gatherv, and one of each form. */
        int sum = 0;
        if (step % 4 == 1) MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world);
        if (step % 4 == 2) MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world, &request);
        if (step % 4 == 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (step % 4 == 3) MPI_Bcast(&own, 1, MPI_INT, 0, world);
        CHECK(step % 4 == 0 || (step % 4 == 3 ? own == 100 * step : sum == size * (size - 1) / 2));
    }
    return finish();
}
