/* Every rank is heard from, and rank 0 prints the size of the world and how many hosts it has. */
#include <mpi.h>

#include "check.h"

int main(int argc, char **argv) {
    int rank, size, local_rank, mine[2], sums[2];
    MPI_Comm host;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1 && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_free(&host);
    mine[0] = rank;
    mine[1] = local_rank == 0;
    MPI_Allreduce(mine, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sums[0] == size * (size - 1) / 2);
    if (rank == 0) printf("world of %d on %d\n", size, sums[1]);
    return MPI_Finalize();
}
