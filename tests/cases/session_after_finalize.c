/* ranks: 3. Sessions work within MPI_Init's time, and after MPI_Finalize has left the job. */
#include "session.h"

int main(void) {
    MPI_Session session, stale;
    MPI_Info info;
    start();
    return_errors();
    MPI_Comm comm = open_world(&session);
    stale = session;
    check_and_close(comm, &session);
    CHECK_ERROR(MPI_ERR_SESSION, MPI_Session_get_info(stale, &info));
    CHECK_ERROR(MPI_ERR_SESSION, MPI_Session_finalize(&session));
    MPI_Finalize();
    for (int round = 0; round < 2; round++) check_and_close(open_world(&session), &session);
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
