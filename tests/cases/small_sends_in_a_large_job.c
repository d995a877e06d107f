/* ranks: 64. Two ranks each make 40,000 small sends before they receive. That is several times their
 * equal share of a receiver's memory, and the ranks that send nothing must not take the rest from them. */
#include "check.h"

enum { COUNT = 40000 };

int main(void) {
    int got;
    start();
    for (int i = 0; rank < 2 && i < COUNT; i++) MPI_Send(&i, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    for (int i = 0; rank < 2 && i < COUNT; i++) {
        MPI_Recv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    return finish();
}
