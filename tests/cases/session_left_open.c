/* ranks: 3. A job that calls MPI_Finalize succeeds, even if one rank never ends a session. */
#include "session.h"

int main(void) {
    MPI_Session session;
    start();
    MPI_Comm comm = open_world(&session);
    check_and_close(comm, &session);
    if (rank == 1) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return finish();
}
