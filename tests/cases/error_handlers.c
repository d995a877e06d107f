/* ranks: 2. Which handler gets an error, how handlers are inherited, and how long they live. */
#include "check.h"

static MPI_Comm seen;
static int calls, seen_code;

static void record(MPI_Comm *comm, int *code, ...) {
    calls++;
    seen = *comm;
    seen_code = *code;
}

/* The call reached the handler once, on this communicator, and returned the same code. */
#define CHECK_RAISED(comm, class, call) \
    do { \
        calls = 0; \
        int code = (call); \
        CHECK(calls == 1 && seen == (comm) && seen_code == code && class_of(code) == (class)); \
    } while (0)

int main(void) {
    MPI_Errhandler made, got, stale;
    MPI_Comm copy;
    int n;
    start();

    MPI_Comm_get_errhandler(MPI_COMM_SELF, &got);
    CHECK(got == MPI_ERRORS_ARE_FATAL);
    CHECK(MPI_Errhandler_free(&got) == MPI_SUCCESS && got == MPI_ERRHANDLER_NULL);

    /* The world stands in for MPI_COMM_SELF only until that has its own handler. */
    MPI_Comm_create_errhandler(record, &made);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, made);
    CHECK_RAISED(MPI_COMM_WORLD, MPI_ERR_COMM, MPI_Comm_size(MPI_COMM_NULL, &n));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, made);
    CHECK_RAISED(MPI_COMM_SELF, MPI_ERR_COMM, MPI_Comm_size(MPI_COMM_NULL, &n));
    CHECK_RAISED(MPI_COMM_SELF, MPI_ERR_ARG, MPI_Get_version(NULL, &n));
    CHECK_RAISED(MPI_COMM_WORLD, MPI_ERR_ARG, MPI_Comm_size(MPI_COMM_WORLD, NULL));

    /* A call that is given a handler, and no communicator, uses that handler. */
    CHECK_RAISED(MPI_COMM_NULL, MPI_ERR_GROUP, MPI_Comm_create_from_group(MPI_GROUP_NULL, "", MPI_INFO_NULL, made, &copy));
    CHECK_RAISED(MPI_COMM_SELF, MPI_ERR_ERRHANDLER,
                 MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "", MPI_INFO_NULL, MPI_ERRHANDLER_NULL, &copy));

    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_get_errhandler(copy, &got);
    CHECK(got == made);
    stale = made;
    MPI_Errhandler_free(&made);
    CHECK(MPI_Comm_set_errhandler(copy, got) == MPI_SUCCESS);
    MPI_Errhandler_free(&got);

    /* The program has no handle now, but the communicators keep the handler. */
    CHECK_RAISED(copy, MPI_ERR_ERRHANDLER, MPI_Comm_set_errhandler(copy, stale));
    CHECK_RAISED(copy, MPI_ERR_ERRHANDLER, MPI_Comm_set_errhandler(copy, MPI_ERRHANDLER_NULL));
    CHECK_RAISED(MPI_COMM_SELF, MPI_ERR_ERRHANDLER, MPI_Errhandler_free(&stale));
    CHECK_RAISED(MPI_COMM_SELF, MPI_ERR_ARG, MPI_Comm_create_errhandler(NULL, &made));
    CHECK(MPI_Comm_call_errhandler(copy, MPI_ERR_IO) == MPI_SUCCESS && seen == copy && seen_code == MPI_ERR_IO);

    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    calls = 0;
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_rank(copy, NULL));
    CHECK(MPI_Comm_call_errhandler(copy, MPI_ERR_IO) == MPI_SUCCESS && calls == 0);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_ABORT);
    MPI_Comm_get_errhandler(copy, &got);
    CHECK(got == MPI_ERRORS_ABORT);
#ifndef MPI_ABI_VERSION
    MPI_Errhandler_create(record, &made);
    MPI_Errhandler_set(copy, made);
    CHECK(MPI_Errhandler_get(copy, &got) == MPI_SUCCESS && got == made);
    CHECK_RAISED(copy, MPI_ERR_ARG, MPI_Comm_rank(copy, NULL));
#endif
    MPI_Comm_free(&copy);
    return finish();
}
