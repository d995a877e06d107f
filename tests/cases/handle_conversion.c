/* ranks: 1. Handles and statuses survive the trip through Fortran's integers; bad handles are refused. */
#include "check.h"

#ifdef MPI_ABI_VERSION
#define FORTRAN_TRIP(Kind, handle) (handle)
#else
#define FORTRAN_TRIP(Kind, handle) MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle))
#endif
#define ROUND_TRIP(Kind, handle) \
    CHECK(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle) && FORTRAN_TRIP(Kind, handle) == (handle))

#ifndef MPI_ABI_VERSION
static void check_fortran(MPI_Comm comm) {
    MPI_Status status, back;
    MPI_F08_status modern;
    MPI_Fint ints[MPI_F_STATUS_SIZE];
    MPI_Count count;
    CHECK(MPI_Comm_c2f(comm) == comm && MPI_Comm_f2c(comm) == comm && MPI_Type_f2c(MPI_INT) == MPI_INT);

    memset(&status, 0, sizeof status);
    status.MPI_SOURCE = 3, status.MPI_TAG = 4, status.MPI_ERROR = 5;
    MPI_Status_set_elements_c(&status, MPI_BYTE, 5000000000);
    MPI_Status_c2f(&status, ints);
    CHECK(ints[MPI_F_SOURCE] == 3 && ints[MPI_F_TAG] == 4 && ints[MPI_F_ERROR] == 5);
    MPI_Status_f2f08(ints, &modern);
    CHECK(modern.MPI_TAG == 4);
    MPI_Status_f082c(&modern, &back);
    MPI_Status_c2f08(&back, &modern);
    MPI_Status_f082f(&modern, ints);
    MPI_Status_f2c(ints, &back);
    MPI_Get_count_c(&back, MPI_BYTE, &count);
    CHECK(count == 5000000000 && !memcmp(&status, &back, sizeof status));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Status_c2f(MPI_STATUS_IGNORE, ints));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Status_c2f(&status, MPI_F_STATUS_IGNORE));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Status_f2c(MPI_F_STATUSES_IGNORE, &back));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Status_f082c(MPI_F08_STATUS_IGNORE, &back));
}
#endif

int main(void) {
    MPI_Comm comm, stale;
    MPI_Group group;
    int n;
    start();
    return_errors();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_group(comm, &group);

    ROUND_TRIP(Comm, comm);
    ROUND_TRIP(Comm, MPI_COMM_NULL);
    ROUND_TRIP(Group, group);
    ROUND_TRIP(Type, MPI_DOUBLE_INT);
    ROUND_TRIP(Op, MPI_SUM);
    ROUND_TRIP(Info, MPI_INFO_ENV);
    ROUND_TRIP(Errhandler, MPI_ERRORS_RETURN);
    ROUND_TRIP(Request, MPI_REQUEST_NULL);
    ROUND_TRIP(Message, MPI_MESSAGE_NO_PROC);
#ifdef MPI_ABI_VERSION
    CHECK(MPI_Comm_toint(MPI_COMM_WORLD) == 0x101);
#else
    check_fortran(comm);
#endif

    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_size(MPI_Comm_fromint(0), &n));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_size(MPI_Comm_fromint(MPI_Group_toint(group)), &n));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_size(MPI_Comm_fromint(MPI_Type_toint(MPI_INT)), &n));
    CHECK_ERROR(MPI_ERR_GROUP, MPI_Group_size(MPI_Group_fromint(MPI_Comm_toint(comm)), &n));
    stale = comm;
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_size(stale, &n));
    MPI_Group_free(&group);
    return finish();
}
