/* ranks: 2. 100,000 small sends each way complete before any receive (MPI does not promise it; programs rely on it). */
#include "check.h"
int main(void) {
    int got;
    start();
    for (int i = 0; i < 100000; i++) MPI_Send(&i, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    for (int i = 0; i < 100000; i++) {
        MPI_Recv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    return finish();
}
