/* What the cases share. A case calls start, makes its checks, and returns finish(). */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size, bad;

#define CHECK(holds) \
    do { \
        if (!(holds) && bad++ < 8) fprintf(stderr, "rank %d line %d: %s\n", rank, __LINE__, #holds); \
    } while (0)

/* Needs MPI_ERRORS_RETURN on the handler that the call uses: see return_errors. */
#define CHECK_ERROR(class, call) CHECK(class_of(call) == (class))

static inline int class_of(int code) {
    int error_class = -1;
    MPI_Error_class(code, &error_class);
    return error_class;
}

/* Whether the case runs under mpiexec --check. */
static inline int is_checked(void) {
    const char *checks = getenv("OXMPI_CHECK");
    return checks && strcmp(checks, "on") == 0;
}

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline void start_threaded(int level) {
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(provided >= level);
}

static inline void start(void) { start_threaded(MPI_THREAD_SINGLE); }

/* Whether all ranks share memory. Every rank must ask. */
static inline int is_one_host(void) {
    MPI_Comm host;
    int neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    return neighbours == size;
}

static inline int finish(void) {
    MPI_Finalize();
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}

#endif
