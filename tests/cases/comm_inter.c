/* ranks: 5. Intercommunicators: both constructors, their groups, duplicates, splits and merges. */
#include "check.h"

/* The low side is world ranks 0 and 1; the high side is the rest. */
static void check_and_free(MPI_Comm inter) {
    int is_high = rank >= 2, flag, n, first = 0, sum;
    MPI_Group world, remote;
    MPI_Comm merged;
    CHECK(MPI_Comm_test_inter(inter, &flag) == MPI_SUCCESS && flag);
    CHECK(MPI_Comm_size(inter, &n) == MPI_SUCCESS && n == (is_high ? 3 : 2));
    CHECK(MPI_Comm_remote_size(inter, &n) == MPI_SUCCESS && n == (is_high ? 2 : 3));
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Group_translate_ranks(remote, 1, &first, world, &n);
    CHECK(n == (is_high ? 0 : 2));
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK(sum == (is_high ? 1 : 9));

    MPI_Intercomm_merge(inter, !is_high, &merged);
    CHECK(MPI_Comm_rank(merged, &n) == MPI_SUCCESS && n == (rank + 3) % 5);
    CHECK(MPI_Comm_test_inter(merged, &flag) == MPI_SUCCESS && !flag);
    MPI_Comm_free(&merged);
    MPI_Group_free(&remote);
    MPI_Group_free(&world);
    MPI_Comm_free(&inter);
}

int main(void) {
    MPI_Comm side, inter, other;
    MPI_Group local, remote;
    int n;
    start();
    return_errors();
    MPI_Comm_split(MPI_COMM_WORLD, rank >= 2, 0, &side);
    /* Only the leaders' peer communicator and remote leader count. */
    int leads = rank == 1 || rank == 3;
    MPI_Intercomm_create(side, 1, leads ? MPI_COMM_WORLD : MPI_COMM_NULL, leads ? 4 - rank : -77, 5, &inter);

    MPI_Comm_dup(inter, &other);
    CHECK(MPI_Comm_compare(inter, other, &n) == MPI_SUCCESS && n == MPI_CONGRUENT);
    CHECK(MPI_Comm_compare(inter, side, &n) == MPI_SUCCESS && n == MPI_UNEQUAL);
    check_and_free(other);

    MPI_Comm_group(inter, &local);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Intercomm_create_from_groups(local, 0, remote, 0, "sides", MPI_INFO_NULL, MPI_ERRORS_RETURN, &other);
    check_and_free(other);
    MPI_Comm_create(inter, local, &other);
    check_and_free(other);

    /* A colour that only one side has makes nothing. */
    MPI_Comm_split(inter, rank == 4, 0, &other);
    CHECK((other == MPI_COMM_NULL) == (rank == 4));
    if (rank != 4) {
        CHECK(MPI_Comm_remote_size(other, &n) == MPI_SUCCESS && n == 2);
        MPI_Comm_free(&other);
    }

    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_remote_size(side, &n));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Intercomm_merge(side, 0, &other));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Intercomm_create(inter, 0, MPI_COMM_WORLD, 0, 5, &other));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Intercomm_create(side, 9, MPI_COMM_WORLD, 0, 5, &other));
    check_and_free(inter);
    MPI_Group_free(&local);
    MPI_Group_free(&remote);
    MPI_Comm_free(&side);
    return finish();
}
