/* ranks: 3. Empty Alltoallv transfers (zero count, empty type, idle in-place rank) complete and leave nothing for later calls. */
#include "check.h"
static void real_exchange(void) {
    int out[3], in[3] = {-1, -1, -1}, one[3] = {1, 1, 1}, at[3] = {0, 1, 2};
    for (int i = 0; i < 3; i++) out[i] = 10 * rank + i;
    MPI_Alltoallv(out, one, at, MPI_INT, in, one, at, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < 3; i++) CHECK(in[i] == 10 * i + rank);
}
int main(void) {
    start();
    int a[12] = {0}, b[12] = {0}, none[3] = {0}, some[3] = {4, 4, 4}, at[3] = {0, 4, 8}, pair[3] = {0};
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    /* Only ranks 0 and 2 trade; nobody keeps a block for itself. */
    if (rank != 1) pair[2 - rank] = 1, b[at[2 - rank]] = 50 + rank;
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, b, pair, at, MPI_INT, MPI_COMM_WORLD);
    if (rank != 1) CHECK(b[at[2 - rank]] == 52 - rank);
    real_exchange();
    /* Four empty elements and zero ints have the same (empty) signature. */
    MPI_Alltoallv(a, some, at, empty, b, none, at, MPI_INT, MPI_COMM_WORLD);
    real_exchange();
    MPI_Alltoallv(a, none, at, MPI_INT, b, some, at, empty, MPI_COMM_WORLD);
    real_exchange();
    MPI_Type_free(&empty);
    return finish();
}
