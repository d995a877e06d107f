/* ranks: 2. With 100,000 receives or messages waiting, matching keeps its order and does not take quadratic time. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { DEPTH = 100000 };
static int got[DEPTH];
static MPI_Request requests[DEPTH];

int main(void) {
    start();
    /* Each tag has two receives, and the wildcard was posted first. */
    for (int i = 0; i < DEPTH; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, i % 2 ? 1 - rank : MPI_ANY_SOURCE, i / 2, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int tag = DEPTH / 2 - 1; tag >= 0; tag--)
        for (int i = 2 * tag; i < 2 * tag + 2; i++) MPI_Send(&i, 1, MPI_INT, 1 - rank, tag, WORLD);
    MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < DEPTH; i++) CHECK(got[i] == i);

    for (int i = 0; i < DEPTH; i++) MPI_Send(&i, 1, MPI_INT, 1 - rank, i, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0, word; i < DEPTH / 2; i++) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, DEPTH - 1 - i, WORLD, MPI_STATUS_IGNORE);
        CHECK(word == DEPTH - 1 - i);
        MPI_Recv(&word, 1, MPI_INT, 1 - rank, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
        CHECK(word == i);
    }
    return finish();
}
