/* ranks: 3. A collective whose arguments only the root refuses does not spoil the later ones. */
#include "check.h"

int main(void) {
    int one = 1, sum = 0;
    start();
    return_errors();
    /* These give the communicator its shared memory. */
    for (int call = 0; call < 4; call++) MPI_Barrier(MPI_COMM_WORLD);

    /* Only the root makes this call. */
    if (rank == 0) CHECK_ERROR(MPI_ERR_BUFFER, MPI_Reduce(&sum, NULL, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD));
    CHECK_ERROR(MPI_SUCCESS, MPI_Barrier(MPI_COMM_WORLD));

    /* All make this one. With --check the others would wait for the root, and only shared memory
     * tells the root that they have gone on. */
    if (is_one_host() && !is_checked())
        CHECK_ERROR(rank ? MPI_SUCCESS : MPI_ERR_BUFFER, MPI_Reduce(&one, NULL, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD));
    CHECK_ERROR(MPI_SUCCESS, MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK(sum == size);
    sum = rank;
    CHECK_ERROR(MPI_SUCCESS, MPI_Bcast(&sum, 1, MPI_INT, 2, MPI_COMM_WORLD));
    CHECK(sum == 2);
    return finish();
}
