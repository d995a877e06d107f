/* exhaust mappings|descriptors: uses up that resource, and then makes a window, which needs both. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "mappings")) {
        /* Neighbours with the same protection would merge. */
        for (int i = 0; mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED; i++) {}
    } else {
        while (dup(1) >= 0) {}
    }
    char *part;
    MPI_Win window;
    MPI_Win_allocate_shared(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
