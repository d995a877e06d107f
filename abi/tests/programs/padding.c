/* Sends records whose padding was never written, and then uses every byte of what comes back. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    int rank, wrong = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 1500; round++) {
        int length = round % 100 ? 1 + round * 7 % 700 : 100000;
        char *out = malloc(length), *in = malloc(length);
        if (rank == 1) memset(out, 7, length);
        if (rank == 0) MPI_Send(out, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(in, length, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(out, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        else if (in[0] != 7 || in[length - 1] != 7) wrong = 1;
        free(out), free(in);
    }
    MPI_Finalize();
    if (rank == 0 && !wrong) puts("ok");
}
