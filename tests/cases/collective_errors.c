/* ranks: 3. Bad arguments to collectives give the right class, and leave the communicator usable. */
#include "check.h"
#include <stdint.h>

int main(void) {
    start();
    return_errors();
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Datatype uncommitted;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    int a[6] = {1, 1}, b[6] = {0}, one[3] = {1, 1, 1}, at[3] = {0, 1, 2}, negative[3] = {1, -1, 1};

    CHECK_ERROR(MPI_ERR_COMM, MPI_Barrier(MPI_COMM_NULL));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Ibarrier(world, NULL));
    CHECK_ERROR(MPI_ERR_ROOT, MPI_Bcast(a, 1, MPI_INT, size, world));
    CHECK_ERROR(MPI_ERR_ROOT, MPI_Ibcast(a, 1, MPI_INT, MPI_ROOT, world, &request));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Bcast(a, -1, MPI_INT, 0, world));
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Bcast(a, 1, uncommitted, 0, world));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Bcast(NULL, 1, MPI_INT, 0, world));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, world));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Gather(MPI_IN_PLACE, 1, MPI_INT, b, 1, MPI_INT, (rank + 1) % size, world));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Allgatherv(a, 1, MPI_INT, b, negative, at, MPI_INT, world));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Allgatherv(a, 1, MPI_INT, b, one, NULL, MPI_INT, world));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Alltoallv(a, one, at, MPI_INT, a, one, at, MPI_INT, world));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Alltoall_c(a, INT64_MAX / 2, MPI_INT, b, 1, MPI_INT, world));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world));
    CHECK_ERROR(MPI_ERR_OP, MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BAND, world));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce(a, b, 1, MPI_INT, MPI_OP_NULL, 0, world));
    CHECK_ERROR(MPI_ERR_OP, MPI_Scan_init(a, b, 1, MPI_INT, MPI_REPLACE, world, MPI_INFO_NULL, &request));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Reduce_scatter(a, b, negative, MPI_INT, MPI_SUM, world));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Reduce_scatter_block_c(a, b, INT64_MAX, MPI_INT, MPI_SUM, world));
    CHECK_ERROR(MPI_ERR_TOPOLOGY, MPI_Neighbor_allgather(a, 1, MPI_INT, b, 1, MPI_INT, world));

    /* A rank that is still waiting when another gives up fails too. With --check, that can be any. */
    int class = class_of(MPI_Allgather(a, 2, MPI_INT, b, 1, MPI_INT, world));
    CHECK(class == MPI_ERR_TRUNCATE || (is_checked() && class == MPI_ERR_NOT_SAME));
    CHECK(b[3] == 0);
    class = class_of(MPI_Bcast(rank ? b + 4 : a, rank == 2 ? 1 : 2, MPI_INT, 0, world));
    CHECK(class == (rank == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS) || ((is_checked() || rank == 1) && class == MPI_ERR_NOT_SAME));
    CHECK(rank == 1 ? class != MPI_SUCCESS || b[5] == 1 : b[5] == 0);

    CHECK_ERROR(MPI_SUCCESS, MPI_Allreduce(a, b, 1, MPI_INT, MPI_SUM, world));
    CHECK(b[0] == size);
    MPI_Type_free(&uncommitted);
    return finish();
}
