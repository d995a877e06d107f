/* ranks: 1. Every form of receive from MPI_PROC_NULL completes with source MPI_PROC_NULL, tag MPI_ANY_TAG and count 0. */
#include "check.h"
static MPI_Status st;
static int from_nobody(void) {
    int n = -1, right;
    MPI_Get_count(&st, MPI_INT, &n);
    right = st.MPI_SOURCE == MPI_PROC_NULL && st.MPI_TAG == MPI_ANY_TAG && n == 0;
    if (!right) fprintf(stderr, "source %d tag %d count %d\n", st.MPI_SOURCE, st.MPI_TAG, n);
    memset(&st, 0x11, sizeof st);
    return right;
}
int main(void) {
    start();
    int a = 1, b = 2;
    MPI_Request rq;
    memset(&st, 0x11, sizeof st);
    MPI_Sendrecv(&a, 1, MPI_INT, MPI_PROC_NULL, 5, &b, 1, MPI_INT, MPI_PROC_NULL, 5, MPI_COMM_WORLD, &st);
    CHECK(from_nobody());
    MPI_Irecv(&b, 1, MPI_INT, MPI_PROC_NULL, 5, MPI_COMM_WORLD, &rq);
    MPI_Waitall(1, &rq, &st);
    CHECK(from_nobody());
    MPI_Recv_init(&b, 1, MPI_INT, MPI_PROC_NULL, 5, MPI_COMM_WORLD, &rq);
    MPI_Start(&rq);
    MPI_Wait(&rq, &st);
    CHECK(from_nobody());
    MPI_Request_free(&rq);
    MPI_Isendrecv(&a, 1, MPI_INT, MPI_PROC_NULL, 5, &b, 1, MPI_INT, MPI_PROC_NULL, 5, MPI_COMM_WORLD, &rq);
    MPI_Wait(&rq, &st);
    CHECK(from_nobody());
    CHECK(b == 2);
    return finish();
}
