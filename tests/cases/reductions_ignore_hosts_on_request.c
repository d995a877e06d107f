/* ranks: 6. With the hint oxmpi_reproducible, a sum has the bits that halving the ranks gives, wherever they are. Ranks
   that disagree on the hint are told so. */
#include "check.h"

enum { LONGEST = 30000 };
static double terms[LONGEST], sums[LONGEST];

static double term(int of, int i) { return (of % 2 ? -1e8 : 1) / (3.0 + of * 7 + i); }

static double by_halves(int first, int ranks, int i) {
    int left = (ranks + 1) / 2;
    return ranks == 1 ? term(first, i) : by_halves(first, left, i) + by_halves(first + left, ranks - left, i);
}

static void check_sums(int first, int count) {
    int wrong = 0;
    for (int i = 0; i < count; i++) wrong += sums[i] != by_halves(0, size, first + i);
    CHECK(wrong == 0);
}

int main(void) {
    MPI_Info hints;
    MPI_Comm comm;
    start();
    return_errors();
    for (int i = 0; i < LONGEST; i++) terms[i] = term(rank, i);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "oxmpi_reproducible", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, hints, &comm);
    for (int count = 100; count <= LONGEST; count += LONGEST - 100) {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, comm);
        check_sums(0, count);
        MPI_Reduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, 1, comm);
        if (rank == 1) check_sums(0, count);
        MPI_Reduce_scatter_block(terms, sums, count / size, MPI_DOUBLE, MPI_SUM, comm);
        check_sums(count / size * rank, count / size);
    }

    MPI_Info_set(hints, "oxmpi_reproducible", "perhaps");
    CHECK_ERROR(MPI_ERR_INFO_VALUE, MPI_Comm_set_info(comm, hints));
    MPI_Info_set(hints, "oxmpi_reproducible", rank ? "true" : "false");
    MPI_Comm_set_info(comm, hints);
    /* Across hosts, no message need pass between the ranks that differ, and that is reported as a deadlock. */
    if (is_one_host()) CHECK(MPI_Allreduce(terms, sums, 1, MPI_DOUBLE, MPI_SUM, comm) != MPI_SUCCESS);
    MPI_Comm_free(&comm);
    MPI_Info_free(&hints);
    return finish();
}
