/* ranks: 1. Zero-length blocks add nothing to a type map, so they change neither size nor bounds. */
#include "check.h"
static int shaped(MPI_Datatype t, int size, MPI_Aint lb, MPI_Aint extent) {
    int s;
    MPI_Aint l, e;
    MPI_Type_commit(&t);
    MPI_Type_size(t, &s);
    MPI_Type_get_extent(t, &l, &e);
    MPI_Type_free(&t);
    if (s != size || l != lb || e != extent) fprintf(stderr, "size %d lb %ld extent %ld\n", s, (long)l, (long)e);
    return s == size && l == lb && e == extent;
}
int main(void) {
    start();
    MPI_Datatype t, mixed[3] = {MPI_DOUBLE, MPI_DOUBLE, MPI_CHAR};
    MPI_Type_contiguous(0, MPI_DOUBLE, &t);
    CHECK(shaped(t, 0, 0, 0));
    MPI_Type_create_hindexed(0, NULL, NULL, MPI_DOUBLE, &t);
    CHECK(shaped(t, 0, 0, 0));
    MPI_Type_indexed(2, (int[]){0, 0}, (int[]){3, 9}, MPI_DOUBLE, &t);
    CHECK(shaped(t, 0, 0, 0));
    MPI_Type_indexed(3, (int[]){0, 2, 0}, (int[]){-7, 4, 90}, MPI_DOUBLE, &t);
    CHECK(shaped(t, 16, 32, 16));
    MPI_Type_create_struct(3, (int[]){0, 2, 0}, (MPI_Aint[]){-64, 8, 400}, mixed, &t);
    CHECK(shaped(t, 16, 8, 16));
    return finish();
}
