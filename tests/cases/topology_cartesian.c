/* ranks: 7. A grid's queries, sections and neighbourhood collectives, and the errors of each. */
#include "collective_forms.h"
#include <limits.h>

/* The grid is 3 by 2, and periodic in its first dimension only. */
static void use_grid(MPI_Comm grid) {
    int kind, n, dims[2], periods[2], at[2], near[4], row = rank / 2, column = rank % 2;
    MPI_Topo_test(grid, &kind);
    MPI_Cartdim_get(grid, &n);
    MPI_Cart_get(grid, 2, dims, periods, at);
    CHECK(kind == MPI_CART && n == 2 && dims[0] == 3 && dims[1] == 2 && periods[0] && !periods[1]);
    CHECK(at[0] == row && at[1] == column);
    MPI_Cart_coords(grid, 3, 2, at);
    MPI_Cart_rank(grid, (int[]){-4, 1}, &n);
    CHECK(at[0] == 1 && at[1] == 1 && n == 5);
    MPI_Cart_shift(grid, 0, INT_MIN, &near[0], &near[1]);
    CHECK(near[0] == (rank + 4) % 6 && near[1] == (rank + 2) % 6);
    MPI_Cart_shift(grid, 0, 1, &near[0], &near[1]);
    MPI_Cart_shift(grid, 1, 1, &near[2], &near[3]);
    CHECK(near[0] == (rank + 4) % 6 && near[1] == (rank + 2) % 6);
    CHECK(near[2 + column] == MPI_PROC_NULL && near[3 - column] == (rank ^ 1));

    for (form = 0; form < FORMS; form++) {
        int out[4], in[4] = {-9, -9, -9, -9}, one[4] = {1, 1, 1, 1};
        MPI_Aint forwards[4] = {0, 4, 8, 12}, backwards[4] = {12, 8, 4, 0};
        MPI_Datatype types[4] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
        RUN_C(Neighbor_allgather, neighbor_allgather, &rank, 1, MPI_INT, in, 1, MPI_INT, grid);
        for (int s = 0; s < 4; s++) CHECK(in[s] == (near[s] == MPI_PROC_NULL ? -9 : near[s]));
        for (int s = 0; s < 4; s++) out[s] = 10 * rank + s;
        RUN(Neighbor_alltoallw, neighbor_alltoallw, out, one, forwards, types, in, one, backwards, types, grid);
        for (int s = 0; s < 4; s++) CHECK(near[s] == MPI_PROC_NULL || in[3 - s] == 10 * near[s] + (s ^ 1));
    }

    MPI_Comm line, point;
    MPI_Cart_sub(grid, (int[]){1, 0}, &line);
    MPI_Cart_get(line, 1, dims, periods, at);
    MPI_Allreduce(&rank, &n, 1, MPI_INT, MPI_SUM, line);
    CHECK(dims[0] == 3 && periods[0] && at[0] == row && n == 6 + 3 * column);
    MPI_Cart_sub(grid, (int[]){0, 0}, &point);
    MPI_Cartdim_get(point, &kind);
    MPI_Comm_size(point, &n);
    CHECK(kind == 0 && n == 1);
    MPI_Comm_free(&line);
    MPI_Comm_free(&point);

    CHECK_ERROR(MPI_ERR_ARG, MPI_Cart_rank(grid, (int[]){0, 2}, &n));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Cart_coords(grid, 6, 2, at));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Cart_coords(grid, 0, 1, at));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Cart_shift(grid, 2, 1, &n, &kind));
    CHECK_ERROR(MPI_ERR_TOPOLOGY, MPI_Graphdims_get(grid, &n, &kind));
}

int main(void) {
    start();
    return_errors();
    int dims[2] = {0, 0}, periods[2] = {5, 0}, n;
    MPI_Comm grid, copy;
    MPI_Dims_create(6, 2, dims);
    MPI_Cart_map(MPI_COMM_WORLD, 2, dims, periods, &n);
    CHECK(n == (rank < 6 ? rank : MPI_UNDEFINED));
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid);
    CHECK((grid == MPI_COMM_NULL) == (rank == 6));
    if (rank < 6) {
        MPI_Comm_dup(grid, &copy);
        MPI_Comm_free(&grid);
        use_grid(copy);
        MPI_Comm_free(&copy);
    }

    MPI_Topo_test(MPI_COMM_WORLD, &n);
    CHECK(n == MPI_UNDEFINED);
    CHECK_ERROR(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(MPI_COMM_WORLD, &n));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){65536, 65536}, periods, 0, &grid));
    CHECK_ERROR(MPI_ERR_DIMS, MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){-1, -1}, periods, 0, &grid));
    CHECK_ERROR(MPI_ERR_DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Dims_create(0, 2, (int[]){0, 0}));
    return finish();
}
