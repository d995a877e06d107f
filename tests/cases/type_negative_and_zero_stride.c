/* ranks: 2. Negative strides and extents walk memory backwards and a zero stride repeats a block, in type-map order. */
#include "check.h"
enum { N = 50000 };
static int src[2 * N], got[N];
static void swap(int *from, int count, MPI_Datatype t) {
    MPI_Type_commit(&t);
    MPI_Sendrecv(from, count, t, 1 - rank, 0, got, N, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&t);
}
int main(void) {
    start();
    MPI_Datatype t, part[2] = {MPI_INT, MPI_INT};
    MPI_Aint lb, extent, w = sizeof(int);
    for (int i = 0; i < 2 * N; i++) src[i] = i;
    MPI_Type_vector(N, 1, -2, MPI_INT, &t);
    MPI_Type_get_extent(t, &lb, &extent);
    CHECK(lb == -2 * (N - 1) * w && extent == (2 * N - 1) * w);
    swap(&src[2 * N - 1], 1, t);
    for (int i = 0; i < N; i++) CHECK(got[i] == 2 * N - 1 - 2 * i);
    MPI_Type_create_resized(MPI_INT, 0, -w, &t);
    swap(&src[N], N, t);
    for (int i = 0; i < N; i++) CHECK(got[i] == N - i);
    /* Five copies of one int, then the int where five packed ones would have ended. */
    MPI_Type_vector(5, 1, 0, MPI_INT, &part[0]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 5 * w}, part, &t);
    MPI_Type_free(&part[0]);
    swap(&src[40], 1, t);
    for (int i = 0; i < 6; i++) CHECK(got[i] == (i < 5 ? 40 : 45));
    return finish();
}
