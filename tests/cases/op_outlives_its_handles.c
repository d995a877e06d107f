/* ranks: 3. A persistent reduction keeps its operation, and the datatype handle that it passes to it, after both are freed. */
#include "check.h"

static void add_pairs(void *in, void *inout, int *len, MPI_Datatype *type) {
    int bytes;
    MPI_Type_size(*type, &bytes);
    CHECK(bytes == 2 * sizeof(int));
    for (int i = 0; i < 2 * *len; i++) ((int *)inout)[i] += ((int *)in)[i];
}

int main(void) {
    start();
    MPI_Datatype pair, other;
    MPI_Op op;
    MPI_Request request;
    int mine[2] = {1, rank}, sum[2];
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Allreduce_init(mine, sum, 1, pair, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    /* This would take the freed handle's place. */
    MPI_Type_contiguous(5, MPI_INT, &other);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum[0] == size && sum[1] == size * (size - 1) / 2);
    MPI_Request_free(&request);
    MPI_Type_free(&other);
    return finish();
}
