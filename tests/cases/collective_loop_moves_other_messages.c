/* ranks: 3. A rank that is always the last to reach a collective still moves its pending send. */
#include <unistd.h>

#include "check.h"

enum { LENGTH = 2 << 20 };

int main(void) {
    start();
    char *data = calloc(LENGTH, 1);
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    if (rank == 2) {
        MPI_Recv(data, LENGTH, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(data[LENGTH - 1] == 7);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        int is_over = 0;
        MPI_Request request;
        MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_LOR, pair);
        data[LENGTH - 1] = 7;
        if (rank == 0) MPI_Isend(data, LENGTH, MPI_BYTE, 2, 0, MPI_COMM_WORLD, &request);
        else MPI_Irecv(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD, &request);
        while (!is_over) {
            if (rank == 0) usleep(3000);
            else MPI_Request_get_status(request, &is_over, MPI_STATUS_IGNORE);
            MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_LOR, pair);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&pair);
    free(data);
    return finish();
}
