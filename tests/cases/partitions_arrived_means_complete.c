/* ranks: 2. Once every partition has arrived, the first test completes the request, whichever thread received them. */
#include "check.h"

enum { PARTS = 64, EACH = 4096, ROUNDS = 400 };

int main(void) {
    start();
    int *data = malloc(PARTS * EACH * sizeof *data), flag, late = 0, wrong = 0;
    MPI_Request request;
    if (rank == 0) MPI_Psend_init(data, 4 * PARTS, EACH / 4, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    if (rank == 1) MPI_Precv_init(data, PARTS, EACH, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < ROUNDS && rank < 2; round++) {
        for (int at = 0; at < PARTS * EACH; at++) data[at] = rank == 0 ? at + round : -1;
        MPI_Start(&request);
        if (rank == 0) {
            MPI_Pready_range(0, 4 * PARTS - 1, request);
        } else {
            /* The sender wakes this rank's progress thread meanwhile. */
            for (double end = MPI_Wtime() + round * 1e-6; MPI_Wtime() < end;) continue;
            for (int part = 0; part < PARTS; part++) {
                do MPI_Parrived(request, part, &flag);
                while (!flag);
                wrong += data[part * EACH + EACH - 1] != part * EACH + EACH - 1 + round;
            }
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
            late += !flag;
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank < 2) MPI_Request_free(&request);
    CHECK(late == 0 && wrong == 0);
    return finish();
}
