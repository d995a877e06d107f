/* One rank that waits for itself beside an OpenMP worker. The argument says when: `after` a parallel
 * region, `inside` one whose worker has finished, or inside one whose worker is `working`, and sends
 * once a file named `go` appears. */
#include <mpi.h>
#include <omp.h>
#include <string.h>
#include <unistd.h>

static void hear(void) { MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

int main(int argc, char **argv) {
    int level, is_after = !strcmp(argv[1], "after");
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        if (!is_after) hear();
    } else if (!strcmp(argv[1], "working")) {
        while (access("go", F_OK)) usleep(50000);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    if (is_after) hear();
    return MPI_Finalize();
}
