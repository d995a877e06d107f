/* ranks: 2. A cancelled synchronous send that nobody receives completes as cancelled (deprecated since MPI 4.0, still specified). */
#include "check.h"
int main(void) {
    start();
    int word = 8, done = 0, cancelled = 0;
    if (rank == 0) {
        MPI_Request rq;
        MPI_Status st;
        MPI_Issend(&word, 1, MPI_INT, 1, 3, MPI_COMM_WORLD, &rq);
        MPI_Cancel(&rq);
        for (double until = MPI_Wtime() + 3; !done && MPI_Wtime() < until;) MPI_Test(&rq, &done, &st);
        CHECK(done);
        if (!done) MPI_Abort(MPI_COMM_WORLD, 1);
        MPI_Test_cancelled(&st, &cancelled);
        CHECK(cancelled);
    }
    return finish();
}
