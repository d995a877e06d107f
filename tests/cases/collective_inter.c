/* ranks: 5. Collectives between groups of 2 and 3, in every form; what is not significant may be anything. */
#include "collective_forms.h"

int main(void) {
    start();
    int side = rank >= 2, me = rank - 2 * side, ranks = 2 + side, others = 3 - side, first_other = 2 - 2 * side;
    int other_sum = side ? 0 + 1 : 2 + 3 + 4;
    MPI_Comm group, inter;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, first_other, 0, &inter);

    for (form = 0; form < FORMS; form++) {
        int out[6], in[3], got = -1;
        for (int i = 0; i < 6; i++) out[i] = 10 * i + rank;
        RUN(Barrier, barrier, inter);

        /* World rank 1 is the root. */
        int root = side ? 1 : me == 1 ? MPI_ROOT : MPI_PROC_NULL;
        MPI_Datatype at_root = rank == 1 ? MPI_INT : MPI_DATATYPE_NULL, across = side ? MPI_INT : MPI_DATATYPE_NULL;
        MPI_Datatype either = rank ? MPI_INT : MPI_DATATYPE_NULL;
        RUN(Bcast, bcast, side ? &got : rank ? out : NULL, 1, either, root, inter);
        CHECK(got == (side ? 1 : -1));
        RUN(Gather, gather, side ? out : NULL, 1, across, in, 1, at_root, root, inter);
        CHECK(rank != 1 || (in[0] == 2 && in[1] == 3 && in[2] == 4));
        RUN(Scatter, scatter, out, 1, at_root, side ? &got : NULL, 1, across, root, inter);
        CHECK(!side || got == 10 * me + 1);
        RUN(Reduce, reduce, side ? out : NULL, side ? NULL : &got, 1, either, MPI_SUM, root, inter);
        CHECK(rank != 1 || got == other_sum);

        RUN(Allgather, allgather, out, 1, MPI_INT, in, 1, MPI_INT, inter);
        for (int r = 0; r < others; r++) CHECK(in[r] == first_other + r);
        RUN(Alltoall, alltoall, out, 1, MPI_INT, in, 1, MPI_INT, inter);
        for (int r = 0; r < others; r++) CHECK(in[r] == 10 * me + first_other + r);
        RUN(Allreduce, allreduce, out, &got, 1, MPI_INT, MPI_SUM, inter);
        CHECK(got == other_sum);
        RUN(Reduce_scatter_block, reduce_scatter_block, out, in, 6 / ranks, MPI_INT, MPI_SUM, inter);
        for (int i = 0; i < 6 / ranks; i++) CHECK(in[i] == 10 * others * (6 / ranks * me + i) + other_sum);
    }

    int a = 0, b;
    MPI_Comm grid;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_ERR_COMM, MPI_Scan(&a, &b, 1, MPI_INT, MPI_SUM, inter));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Allreduce(MPI_IN_PLACE, &b, 1, MPI_INT, MPI_SUM, inter));
    CHECK_ERROR(MPI_ERR_ROOT, MPI_Bcast(&a, 1, MPI_INT, others, inter));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Cart_create(inter, 1, (int[]){1}, &a, 0, &grid));
    MPI_Comm_free(&inter);
    MPI_Comm_free(&group);
    return finish();
}
