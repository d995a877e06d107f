/* Rank 0 prints the job's size, the first word of the library's version, and how many MPIs are mapped. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int mapped(void) {
    char line[4096];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "r-xp") && (strstr(line, "/libmpi.") || strstr(line, "/libmpich.") ||
                                          strstr(line, "/libmpi-") || strstr(line, "/libmpi_abi."));
    fclose(maps);
    return count;
}

int report(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, rank, own[2] = {1, mapped()}, sum[2];
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(own, sum, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(version, &length);
    if (rank == 0) printf("%d ranks, %d libraries, %s\n", sum[0], sum[1], strtok(version, " "));
    return MPI_Finalize();
}
