/* ranks: 2. A missed Improbe disturbs nothing; Mprobe claims a message, even one to self whose send request was freed. */
#include "check.h"
int main(void) {
    start();
    static const int first = 31, second = 32;
    int flag, got;
    MPI_Message msg;
    MPI_Request rq;
    MPI_Status st;
    MPI_Improbe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &flag, &msg, &st);
    CHECK(!flag);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int hop = 0; hop < 2; hop++) {
        int peer = rank ^ hop;
        MPI_Isend(&first, 1, MPI_INT, peer, 4, MPI_COMM_WORLD, &rq);
        MPI_Request_free(&rq);
        MPI_Isend(&second, 1, MPI_INT, peer, 4, MPI_COMM_WORLD, &rq);
        MPI_Mprobe(peer, 4, MPI_COMM_WORLD, &msg, &st);
        MPI_Recv(&got, 1, MPI_INT, peer, 4, MPI_COMM_WORLD, &st);
        CHECK(got == second);
        MPI_Mrecv(&got, 1, MPI_INT, &msg, &st);
        CHECK(got == first && msg == MPI_MESSAGE_NULL && st.MPI_SOURCE == peer && st.MPI_TAG == 4);
        MPI_Wait(&rq, MPI_STATUS_IGNORE);
    }
    return finish();
}
