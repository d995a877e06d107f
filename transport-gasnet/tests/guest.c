/* An application that starts GASNet itself, with a handler at index 128, and then uses MPI beside it. */
#include <gasnet.h>
#include <mpi.h>
#include <stdio.h>

static volatile int heard;
static int words[300000];

static void hear(gasnet_token_t token, void *data, size_t len, gasnet_handlerarg_t a, gasnet_handlerarg_t b,
                 gasnet_handlerarg_t c) {
    heard = a + b + c;
}

int main(void) {
    gasnet_handlerentry_t table[] = {{128, (void (*)())hear}};
    int rank, size, count = sizeof words / sizeof *words, wrong = 0;
    if (gasnet_init(NULL, NULL) || gasnet_attach(table, 1, 0, 0)) return 2;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    gasnet_AMRequestMedium3((rank + 1) % size, 128, NULL, 0, 1, 2, 3);
    for (int i = 0; i < count; i++) words[i] = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, words, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) wrong += words[i] != i + size - 1;
    MPI_Finalize();
    while (!heard) gasnet_AMPoll();
    if (!wrong && heard == 6 && rank == (int)gasnet_mynode()) printf("ok %d of %d\n", rank, size);
    fflush(stdout);
    gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_barrier_wait(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_exit(0);
}
