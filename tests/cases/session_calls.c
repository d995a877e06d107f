/* ranks: 3. Sessions give their process sets, hints and errors, and never need MPI_Init. */
#include "check.h"

static MPI_Session heard_from;
static int heard;

static void on_session(MPI_Session *session, int *code, ...) {
    heard_from = *session;
    heard = class_of(*code);
}

static void on_comm(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code; }

static int has(MPI_Info *info, const char *key, const char *expected) {
    char value[64];
    int len = sizeof value, found;
    MPI_Info_get_string(*info, key, &len, value, &found);
    MPI_Info_free(info);
    return found && !strcmp(value, expected);
}

static void process_sets(MPI_Session session) {
    char name[MPI_MAX_PSET_NAME_LEN] = "untouched", count[16];
    int sets, len = 0;
    MPI_Info info;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    CHECK(sets == 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &len, name);
    CHECK(len == sizeof "mpi://WORLD" && !strcmp(name, "untouched"));
    len = 4;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &len, name);
    CHECK(len == sizeof "mpi://SELF" && !strcmp(name, "mpi"));
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &len, name);
    MPI_Session_get_pset_info(session, name, &info);
    CHECK(has(&info, "mpi_size", "1"));
    MPI_Session_get_pset_info(session, "mpi://world", &info);
    sprintf(count, "%d", size);
    CHECK(has(&info, "mpi_size", count));
}

static void errors(MPI_Session session, MPI_Group world) {
    MPI_Errhandler mine, got, foreign;
    MPI_Session refused;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info info;
    int len = 0;
    CHECK_ERROR(MPI_ERR_ARG, MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &len, NULL));
    MPI_Session_create_errhandler(on_session, &mine);
    MPI_Comm_create_errhandler(on_comm, &foreign);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Session_set_errhandler(session, foreign));
    MPI_Comm_create_from_group(world, "errors", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_set_errhandler(comm, mine));
    MPI_Comm_free(&comm);

    MPI_Session_set_errhandler(session, mine);
    MPI_Session_get_errhandler(session, &got);
    CHECK(got == mine);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group));
    CHECK(heard == MPI_ERR_ARG && heard_from == session && group == MPI_GROUP_NULL);
    CHECK(MPI_Session_call_errhandler(session, MPI_ERR_OTHER) == MPI_SUCCESS && heard == MPI_ERR_OTHER);

    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_ERROR(MPI_ERR_ARG, MPI_Session_init(info, mine, &refused));
    CHECK(heard == MPI_ERR_ARG && heard_from == MPI_SESSION_NULL && refused == MPI_SESSION_NULL);
    MPI_Info_free(&info);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&mine);
    MPI_Errhandler_free(&foreign);
}

/* The sender ends its last session with a long send under way, and the others come late. */
static void last_words(MPI_Group world) {
    static int data[1 << 19];
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_create_from_group(world, "last", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    if (rank == 1) {
        data[(1 << 19) - 1] = 7;
        MPI_Isend(data, 1 << 19, MPI_INT, 0, 0, comm, &request);
        MPI_Request_free(&request);
    } else if (rank == 0) {
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 0.02;) {}
        MPI_Recv(data, 1 << 19, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
        CHECK(data[(1 << 19) - 1] == 7);
    }
    MPI_Comm_free(&comm);
}

int main(void) {
    MPI_Session session, other;
    MPI_Group world;
    MPI_Info info;
    int flag;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_rank(world, &rank);
    MPI_Group_size(world, &size);
    MPI_Initialized(&flag);
    CHECK(!flag && size == 3);
    MPI_Session_get_info(session, &info);
    CHECK(has(&info, "thread_level", "MPI_THREAD_MULTIPLE"));
    CHECK(MPI_Session_fromint(MPI_Session_toint(session)) == session);
#ifndef MPI_ABI_VERSION
    CHECK(MPI_Session_f2c(MPI_Session_c2f(session)) == session);
#endif

    /* After the first, each rank opens as many as it likes. */
    for (int round = 0; round <= rank; round++) {
        MPI_Info_create(&info);
        MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
        MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &other);
        MPI_Info_free(&info);
        MPI_Session_get_info(other, &info);
        CHECK(other != session && has(&info, "thread_level", "MPI_THREAD_FUNNELED"));
        MPI_Session_finalize(&other);
        CHECK(other == MPI_SESSION_NULL);
    }
    process_sets(session);
    errors(session, world);
    last_words(world);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
    MPI_Finalized(&flag);
    CHECK(!flag);
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
