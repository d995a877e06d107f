/* ranks: 1. Every wait, test and status call treats null, inactive, pending, done and generalized requests rightly. */
#include "check.h"

#define SELF MPI_COMM_SELF
static int queries, frees, cancels;

static int on_query(void *state, MPI_Status *status) {
    queries++;
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, cancels);
    MPI_Status_set_source(status, 11);
    MPI_Status_set_tag(status, 12);
    return *(int *)state;
}
static int on_free(void *state) { return (void)state, frees++, MPI_SUCCESS; }
static int on_cancel(void *state, int complete) { return (void)state, cancels += !complete, MPI_SUCCESS; }

static void generalized(void) {
    MPI_Request request, copy;
    MPI_Status status;
    int result = MPI_SUCCESS, flag, value;
    MPI_Grequest_start(on_query, on_free, on_cancel, &result, &request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag && !queries);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Request_get_status(request, &flag, &status);
    CHECK(flag && queries == 1 && !frees);
    MPI_Wait(&request, &status);
    CHECK(request == MPI_REQUEST_NULL && queries == 2 && frees == 1);
    CHECK(!MPI_Get_elements(&status, MPI_INT, &value) && value == 3);
    CHECK(!MPI_Get_count(&status, MPI_DOUBLE, &value) && value == MPI_UNDEFINED);
    CHECK(!MPI_Test_cancelled(&status, &value) && value);
    CHECK(!MPI_Status_get_source(&status, &value) && value == 11);
    CHECK(!MPI_Status_get_tag(&status, &value) && value == 12);
    MPI_Status_set_error(&status, MPI_ERR_IO);
    CHECK(!MPI_Status_get_error(&status, &value) && value == MPI_ERR_IO);

    MPI_Grequest_start(on_query, on_free, on_cancel, &result, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK(frees == 1);
    MPI_Grequest_complete(copy);
    CHECK(frees == 2);

    result = MPI_ERR_IO;
    MPI_Grequest_start(on_query, on_free, on_cancel, &result, &request);
    MPI_Grequest_complete(request);
    CHECK_ERROR(MPI_ERR_IO, MPI_Wait(&request, &status));
}

int main(void) {
    MPI_Request requests[4] = {MPI_REQUEST_NULL};
    MPI_Status statuses[4];
    MPI_Count large;
    int words[4], indices[4], index, count, flag;
    start();
    return_errors();
    for (int i = 1; i < 4; i++) MPI_Recv_init(&words[i], 1, MPI_INT, 0, i, SELF, &requests[i]);

    CHECK(!MPI_Waitany(4, requests, &index, statuses) && index == MPI_UNDEFINED);
    CHECK(statuses[0].MPI_SOURCE == MPI_ANY_SOURCE && statuses[0].MPI_TAG == MPI_ANY_TAG);
    CHECK(!MPI_Testany(4, requests, &index, &flag, statuses) && flag && index == MPI_UNDEFINED);
    CHECK(!MPI_Waitsome(4, requests, &count, indices, statuses) && count == MPI_UNDEFINED);

    MPI_Startall(2, requests + 2);
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Start(&requests[2]));
    CHECK(!MPI_Testany(4, requests, &index, &flag, statuses) && !flag && index == MPI_UNDEFINED);
    CHECK(!MPI_Testsome(4, requests, &count, indices, statuses) && count == 0);

    MPI_Send(&size, 1, MPI_INT, 0, 3, SELF);
    CHECK(!MPI_Testall(4, requests, &flag, statuses) && !flag);
    CHECK(!MPI_Request_get_status_all(4, requests, &flag, statuses) && !flag);
    CHECK(!MPI_Request_get_status_any(4, requests, &index, &flag, statuses) && flag && index == 3);
    MPI_Ssend(&size, 1, MPI_INT, 0, 2, SELF);
    CHECK(!MPI_Request_get_status_some(4, requests, &count, indices, statuses) && count == 2);
    CHECK(!MPI_Waitsome(4, requests, &count, indices, statuses) && count == 2);
    CHECK(indices[0] == 2 && indices[1] == 3 && statuses[1].MPI_TAG == 3 && words[2] + words[3] == 2);
    for (int i = 1; i < 4; i++) CHECK(!MPI_Request_free(&requests[i]) && requests[i] == MPI_REQUEST_NULL);

    MPI_Status_set_elements_c(statuses, MPI_INT, (MPI_Count)1 << 40);
    CHECK(!MPI_Get_count_c(statuses, MPI_INT, &large) && large == (MPI_Count)1 << 40);
    CHECK(!MPI_Get_count(statuses, MPI_INT, &count) && count == MPI_UNDEFINED);
    generalized();
    return finish();
}
