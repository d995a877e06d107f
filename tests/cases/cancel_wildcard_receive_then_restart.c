/* ranks: 2. A cancelled persistent wildcard receive matches nothing, and receives normally when started again. */
#include "check.h"
int main(void) {
    start();
    int slot, plain, cancelled;
    MPI_Request rq;
    MPI_Status st;
    MPI_Recv_init(&slot, 1, MPI_INT, MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, &rq);
    for (int round = 0; round < 3; round++) {
        slot = plain = -1;
        MPI_Start(&rq);
        MPI_Cancel(&rq);
        MPI_Wait(&rq, &st);
        MPI_Test_cancelled(&st, &cancelled);
        CHECK(cancelled && rq != MPI_REQUEST_NULL);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Sendrecv(&round, 1, MPI_INT, 1 - rank, 6, &plain, 1, MPI_INT, 1 - rank, 6, MPI_COMM_WORLD, &st);
        CHECK(plain == round && slot == -1);
        MPI_Start(&rq);
        MPI_Send(&round, 1, MPI_INT, 1 - rank, 6, MPI_COMM_WORLD);
        MPI_Wait(&rq, &st);
        MPI_Test_cancelled(&st, &cancelled);
        CHECK(!cancelled && slot == round && st.MPI_SOURCE == 1 - rank);
    }
    MPI_Request_free(&rq);
    return finish();
}
