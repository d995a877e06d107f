/* ranks: 4. Bcast and Gather need equal type signatures only: one big element may meet many ints at any size. */
#include "check.h"
int main(void) {
    start();
    for (int n = 3; n < 1000000; n = n * 8 + 1) {
        int *buf = malloc(n * sizeof *buf), *all = calloc(4 * (size_t)n, sizeof *all);
        MPI_Datatype whole;
        MPI_Type_contiguous(n, MPI_INT, &whole);
        MPI_Type_commit(&whole);
        for (int i = 0; i < n; i++) buf[i] = rank ? -1 : i;
        MPI_Bcast(buf, rank % 2 ? n : 1, rank % 2 ? MPI_INT : whole, 0, MPI_COMM_WORLD);
        for (int i = 0; i < n; i++) CHECK(buf[i] == i);
        for (int i = 0; i < n; i++) buf[i] = rank * n + i;
        MPI_Gather(buf, 1, whole, all, n, MPI_INT, 0, MPI_COMM_WORLD);
        for (int i = 0; rank == 0 && i < 4 * n; i++) CHECK(all[i] == i);
        MPI_Type_free(&whole);
        free(buf);
        free(all);
    }
    return finish();
}
