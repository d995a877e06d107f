/* ranks: 5. A sum that rounds gives the same bits on every rank and at every call, in each form, and
   whether or not its communicator has shared memory. */
#include "check.h"

enum { COMMS = 40, LONGEST = 40000 };
static double terms[LONGEST], first[LONGEST], again[LONGEST];

int main(void) {
    MPI_Comm comms[COMMS];
    start();
    srand(rank + 1);
    for (int i = 0; i < LONGEST; i++) terms[i] = (rand() - RAND_MAX / 2) / (double)(1 + rand() % 9973);
    for (int c = 0; c < COMMS; c++) {
        int count = 1 + (LONGEST - 1) / (1 << c % 12);
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[c]);
        MPI_Allreduce(terms, first, count, MPI_DOUBLE, MPI_SUM, comms[c]);
        /* The first calls have no shared memory, and the later communicators get it only as it comes free. */
        if (c >= 30) MPI_Comm_free(&comms[c - 30]);
        MPI_Bcast(first, count, MPI_DOUBLE, c % size, comms[c]);
        for (int call = 0; call < 10; call++) {
            MPI_Request request = MPI_REQUEST_NULL;
            if (call % 5) MPI_Allreduce(terms, again, count, MPI_DOUBLE, MPI_SUM, comms[c]);
            else MPI_Iallreduce(terms, again, count, MPI_DOUBLE, MPI_SUM, comms[c], &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK(!memcmp(first, again, count * sizeof *again));
        }
    }
    return finish();
}
