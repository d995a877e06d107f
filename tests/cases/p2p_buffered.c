/* ranks: 2. Buffered sends are done at once, keep to the attached size, and flush. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { LEN = 5000000 };
static char space[2][LEN + MPI_BSEND_OVERHEAD], data[LEN];

int main(void) {
    MPI_Comm own;
    MPI_Request flushes[2];
    MPI_Count large;
    void *address;
    int done, bytes;
    start();
    return_errors();
    MPI_Comm_dup(WORLD, &own);
    MPI_Buffer_attach(space[0], sizeof space[0]);
    MPI_Comm_attach_buffer_c(own, space[1], sizeof space[1]);
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Buffer_attach(space[1], 8));

    memset(data, 1, LEN);
    CHECK(MPI_Bsend(data, LEN, MPI_CHAR, 1 - rank, 0, WORLD) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Bsend(data, LEN, MPI_CHAR, 1 - rank, 0, WORLD));
    memset(data, 2, LEN);
    CHECK(MPI_Bsend_c(data, LEN, MPI_CHAR, 1 - rank, 0, own) == MPI_SUCCESS);
    MPI_Buffer_iflush(&flushes[0]);
    MPI_Comm_iflush_buffer(own, &flushes[1]);
    MPI_Testall(2, flushes, &done, MPI_STATUSES_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);

    MPI_Recv(data, LEN, MPI_CHAR, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(data[0] == 1 && data[LEN - 1] == 1);
    MPI_Recv(data, LEN, MPI_CHAR, 1 - rank, 0, own, MPI_STATUS_IGNORE);
    CHECK(data[0] == 2 && data[LEN - 1] == 2);
    CHECK(MPI_Buffer_flush() == MPI_SUCCESS && MPI_Comm_flush_buffer(own) == MPI_SUCCESS);
    MPI_Waitall(2, flushes, MPI_STATUSES_IGNORE);

    MPI_Buffer_detach(&address, &bytes);
    CHECK(address == space[0] && bytes == sizeof space[0]);
    MPI_Comm_detach_buffer_c(own, &address, &large);
    CHECK(address == space[1] && large == sizeof space[1]);
    MPI_Comm_attach_buffer(own, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_detach_buffer(own, &address, &bytes);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_free(&own);
    return finish();
}
