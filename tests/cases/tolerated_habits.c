/* ranks: 3. What programs written for MPICH rely on, and the names of null handles. */
#include "check.h"

int main(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    char name[MPI_MAX_OBJECT_NAME];
    int length, sum = 0;
    start();

    statuses[0].MPI_ERROR = statuses[1].MPI_ERROR = -5;
    MPI_Irecv(NULL, 0, MPI_DATATYPE_NULL, rank, 4, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(NULL, 0, MPI_DATATYPE_NULL, rank, 4, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[0].MPI_TAG == 4 && statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_SUCCESS);

    for (int first = 0; first < size; first++) {
        if (rank != first) MPI_Barrier(MPI_COMM_WORLD);
        MPI_Iallreduce(&first, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests);
        if (rank == first) MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        CHECK(sum == first * size);
    }

    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(strcmp(name, "MPI_COMM_NULL") == 0 && length == 13);
    MPI_Type_get_name(MPI_DATATYPE_NULL, name, &length);
    CHECK(strcmp(name, "MPI_DATATYPE_NULL") == 0 && length == 17);
    return finish();
}
