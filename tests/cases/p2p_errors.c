/* ranks: 2. Bad point-to-point arguments give their error class, and truncation never writes past a buffer. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
static char out[1 << 20], in[1 << 20];

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    return strstr(text, words) != NULL;
}

static void bad_arguments(void) {
    MPI_Request request = MPI_REQUEST_NULL, stale;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Datatype raw;
    MPI_Type_contiguous(2, MPI_INT, &raw);
    CHECK_ERROR(MPI_ERR_RANK, MPI_Send(out, 1, MPI_INT, 2, 0, WORLD));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Recv(in, 1, MPI_INT, -77, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_ERR_TAG, MPI_Send(out, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    CHECK_ERROR(MPI_ERR_TAG, MPI_Probe(0, -9, WORLD, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Send(out, -1, MPI_INT, 0, 0, WORLD));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Send_c(out, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD));
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Isend(out, 1, raw, 0, 0, WORLD, &request));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Bsend(out, 1, MPI_INT, 0, 0, WORLD));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Send(out, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, NULL));
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Start(&request));
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Cancel(&request));
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    int code = MPI_Send(out, 1, MPI_INT, 41, 0, WORLD);
    CHECK(says(code, "MPI_Send") && says(code, "41") && says(code, rank ? "rank 1" : "rank 0"));
    MPI_Type_free(&raw);

    MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, &request);
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Start(&request));
    stale = request;
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Wait(&stale, MPI_STATUS_IGNORE));
}

static void truncation(int len) {
    MPI_Status status;
    int room = len / 2, count;
    memset(in, 0, len);
    int code = MPI_Sendrecv(out, len, MPI_CHAR, 1 - rank, 3, in, room, MPI_CHAR, 1 - rank, 3, WORLD, &status);
    CHECK(class_of(code) == MPI_ERR_TRUNCATE && status.MPI_SOURCE == 1 - rank);
    MPI_Get_count(&status, MPI_CHAR, &count);
    CHECK(count == room);
    for (int at = 0; at < len; at++) CHECK(in[at] == (at < room));
}

/* The error goes to the communicator's handler though the handle has been freed. */
static void errors_in_statuses(void) {
    MPI_Comm comm;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    for (int i = 0; i < 3; i++) {
        MPI_Irecv(in + 8 * i, i == 1 ? 1 : 4, MPI_CHAR, 1 - rank, i, comm, &requests[i]);
        MPI_Send(out, 4, MPI_CHAR, 1 - rank, i, comm);
        statuses[i].MPI_ERROR = -5;
    }
    MPI_Comm_free(&comm);
    CHECK(MPI_Waitall(3, requests, statuses) == MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS);
    CHECK(class_of(statuses[1].MPI_ERROR) == MPI_ERR_TRUNCATE);
}

int main(void) {
    start();
    return_errors();
    memset(out, 1, sizeof out);
    bad_arguments();
    for (int len = 1; len <= 1 << 20; len *= 4) truncation(len);
    errors_in_statuses();
    return finish();
}
