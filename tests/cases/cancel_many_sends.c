/* ranks: 2. Half a million sends are cancelled, newest first. A search for each would not end in time. */
#include "check.h"

enum { COUNT = 500000 };

int main(void) {
    static MPI_Request requests[COUNT];
    MPI_Status status;
    int flag;
    start();
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++) MPI_Issend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
        for (int i = COUNT - 1; i >= 0; i--) MPI_Cancel(&requests[i]);
        for (int i = 0; i < COUNT; i++) {
            MPI_Wait(&requests[i], &status);
            MPI_Test_cancelled(&status, &flag);
            CHECK(flag);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    return finish();
}
