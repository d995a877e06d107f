/* ranks: 1. A session after MPI_Finalize numbers other jobs' processes afresh, whatever was left of the earlier ones. */
#include "check.h"

enum { CHILDREN = 3 };

/* Each child sends its rank. */
static MPI_Comm run_job(char *program, MPI_Comm parents, int children) {
    MPI_Comm link;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, children, MPI_INFO_NULL, 0, parents, &link, MPI_ERRCODES_IGNORE);
    for (int child = 0, said; child < children; child++) {
        MPI_Recv(&said, 1, MPI_INT, child, 0, link, MPI_STATUS_IGNORE);
        CHECK(said == child);
    }
    return link;
}

int main(int argc, char **argv) {
    MPI_Comm link, self;
    start();
    MPI_Comm_get_parent(&link);
    if (link != MPI_COMM_NULL) {
        MPI_Send(&rank, 1, MPI_INT, 0, 0, link);
        MPI_Comm_disconnect(&link);
        return MPI_Finalize();
    }
    link = run_job(argv[0], MPI_COMM_SELF, CHILDREN);
    MPI_Comm_disconnect(&link);
    MPI_Finalize();

    MPI_Session session;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "again", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &self);
    for (int children = 1; children <= CHILDREN; children++) {
        link = run_job(argv[0], self, children);
        MPI_Comm_disconnect(&link);
    }
    MPI_Comm_free(&self);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    if (!bad) puts("ok");
    return bad;
}
