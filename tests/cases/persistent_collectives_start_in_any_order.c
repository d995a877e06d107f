/* ranks: 3. Persistent collectives on one communicator may be started in a different order on each rank. */
#include "check.h"
int main(void) {
    int mine[2], sums[2];
    MPI_Request requests[2];
    start();
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(&mine[i], &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < 20; round++) {
        int first = (rank + round) % 2;
        mine[0] = rank + round, mine[1] = 1000 * rank;
        MPI_Start(&requests[first]);
        MPI_Start(&requests[1 - first]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(sums[0] == 3 + 3 * round && sums[1] == 3000);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    return finish();
}
