/* ranks: 3. Issend, Iprobe and Ibarrier finish a sparse exchange when driven only by test calls. */
#include "check.h"
int main(void) {
    start();
    for (int round = 0; round < 10; round++) {
        int out = 10 * round + rank, in = -1, heard = 0, sent = 0, over = 0, waiting;
        MPI_Request send, barrier;
        MPI_Status st;
        MPI_Issend(&out, 1, MPI_INT, (rank + 1) % 3, round, MPI_COMM_WORLD, &send);
        while (!over) {
            MPI_Iprobe(MPI_ANY_SOURCE, round, MPI_COMM_WORLD, &waiting, &st);
            if (waiting) MPI_Recv(&in, 1, MPI_INT, st.MPI_SOURCE, round, MPI_COMM_WORLD, &st), heard++;
            if (sent) { MPI_Test(&barrier, &over, &st); continue; }
            MPI_Test(&send, &sent, &st);
            if (sent) MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
        }
        CHECK(heard == 1 && in == 10 * round + (rank + 2) % 3);
    }
    return finish();
}
