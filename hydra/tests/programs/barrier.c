/* Starts, meets in a barrier and stops. Rank 0 prints the size of the world, and with an argument
 * also the proportional memory of all the ranks and of their launcher, in KiB. */
#include <mpi.h>
#include <unistd.h>

#include "check.h"

static long memory_of(int pid) {
    char line[128];
    long kib = 0;
    sprintf(line, "/proc/%d/smaps_rollup", pid);
    FILE *file = fopen(line, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file) && sscanf(line, "Pss: %ld", &kib) != 1) {}
    fclose(file);
    return kib;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("world of %d\n", size);
    if (argc > 1) {
        long mine = memory_of(getpid()), all;
        MPI_Allreduce(&mine, &all, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) printf("ranks %ld KiB, mpiexec %ld KiB\n", all, memory_of(getppid()));
    }
    return MPI_Finalize();
}
