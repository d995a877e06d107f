/* Prints a rank's mean memory in KiB: after MPI_Init, and after all-to-alls of ever longer blocks.
 * It is the proportional resident size and the page tables, less the program's own two buffers. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int rank, size;

static long kib_in(const char *path, const char *format) {
    char line[128];
    long kib = 0;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file) && sscanf(line, format, &kib) != 1) {}
    fclose(file);
    return kib;
}

static void report(const char *when) {
    MPI_Barrier(MPI_COMM_WORLD);
    long kib[] = {kib_in("/proc/self/smaps_rollup", "Pss: %ld"), kib_in("/proc/self/status", "VmPTE: %ld")};
    MPI_Allreduce(MPI_IN_PLACE, kib, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks, %s: %ld + %ld of page tables\n", size, when, kib[0] / size, kib[1] / size);
}

static void exchange(int block, int times) {
    size_t length = (size_t)size * block;
    char *out = mmap(NULL, 2 * length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *in = out + length;
    memset(out, rank, length);
    while (times-- > 0) MPI_Alltoall(out, block, MPI_BYTE, in, block, MPI_BYTE, MPI_COMM_WORLD);
    for (size_t at = 0; at < length; at++)
        if (in[at] != (char)(at / block)) MPI_Abort(MPI_COMM_WORLD, 3);
    munmap(out, 2 * length);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    report("at the start");
    exchange(8, 40), report("8 B blocks");
    exchange(1 << 10, 40), report("1 KiB blocks");
    exchange(32 << 10, 10), report("32 KiB blocks");
    MPI_Finalize();
}
