/* ranks: 2. On periodic dimensions of size 1 or 2, the block sent downwards lands in the neighbour's upper slot and vice versa. */
#include "check.h"
static int in[4];
static int crossed(void) {
    int right = 1;
    for (int s = 0; s < 4; s++) right &= in[s] == 10 * (s < 2 ? 1 - rank : rank) + (s ^ 1);
    memset(in, -1, sizeof in);
    return right;
}
int main(void) {
    start();
    MPI_Comm torus;
    MPI_Request rq;
    int out[4], one[4] = {1, 1, 1, 1}, at[4] = {0, 1, 2, 3};
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 1}, (int[]){1, 1}, 0, &torus);
    for (int s = 0; s < 4; s++) out[s] = 10 * rank + s;
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, torus);
    CHECK(crossed());
    MPI_Neighbor_alltoallv(out, one, at, MPI_INT, in, one, at, MPI_INT, torus);
    CHECK(crossed());
    MPI_Ineighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, torus, &rq);
    MPI_Wait(&rq, MPI_STATUS_IGNORE);
    CHECK(crossed());
    MPI_Ineighbor_alltoallv(out, one, at, MPI_INT, in, one, at, MPI_INT, torus, &rq);
    MPI_Wait(&rq, MPI_STATUS_IGNORE);
    CHECK(crossed());
    MPI_Comm_free(&torus);
    return finish();
}
