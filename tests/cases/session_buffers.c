/* ranks: 1. A buffered send counts against its communicator's buffer, else its session's, else the process's. */
#include "check.h"

enum { SMALL = 1000, MIDDLE = 2000, LARGE = 3000 };
static char spaces[3][LARGE], data[LARGE + 1];

/* The buffer in force takes `room` bytes and no more. */
static void check_room(MPI_Comm comm, int room) {
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Bsend(data, room + 1, MPI_CHAR, 0, 0, comm));
    data[0] = 7;
    CHECK(MPI_Bsend(data, room, MPI_CHAR, 0, 0, comm) == MPI_SUCCESS);
    data[0] = 0;
    MPI_Recv(data, room, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK(data[0] == 7);
}

int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Count large;
    void *address;
    int bytes;
    start();
    return_errors();
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_dup(comm, &copy);

    MPI_Buffer_attach_c(spaces[0], LARGE);
    MPI_Session_attach_buffer(session, spaces[1], MIDDLE);
    MPI_Comm_attach_buffer_c(comm, spaces[2], SMALL);
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Session_attach_buffer_c(session, spaces[0], LARGE));
    check_room(comm, SMALL);
    check_room(copy, MIDDLE);
    check_room(MPI_COMM_SELF, LARGE);

    CHECK(MPI_Session_flush_buffer(session) == MPI_SUCCESS);
    MPI_Session_iflush_buffer(session, &request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Comm_detach_buffer_c(comm, &address, &large);
    CHECK(address == spaces[2] && large == SMALL);
    check_room(comm, MIDDLE);
    MPI_Session_detach_buffer(session, &address, &bytes);
    CHECK(address == spaces[1] && bytes == MIDDLE);
    MPI_Session_attach_buffer_c(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Session_detach_buffer_c(session, &address, &large);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Buffer_detach_c(&address, &large);
    CHECK(address == spaces[0] && large == LARGE);

    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return finish();
}
