/* ranks: 3. A window or a file that one rank cannot make is an error on every rank, and the next one works. */
#include <sys/resource.h>
#include <unistd.h>

#include "window.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_DESCRIPTORS = 256, FILE_KIND = FLAVORS };

static int taken[MOST_DESCRIPTORS], count;

/* Opens descriptors until only `spare` are left. */
static void use_up_descriptors(int spare) {
    while (count < MOST_DESCRIPTORS && (taken[count] = dup(2)) >= 0) count++;
    while (spare-- > 0) close(taken[--count]);
}

static void give_back_descriptors(void) {
    while (count > 0) close(taken[--count]);
}

/* Makes and frees one object, and gives the class of the error, which must be the same everywhere. */
static int make(int kind, MPI_Aint bytes, int unit, char *text) {
    static int word;
    void *base;
    MPI_Win win;
    MPI_File file;
    int length, mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    int code = kind == CREATED     ? MPI_Win_create(&word, bytes, unit, MPI_INFO_NULL, WORLD, &win)
               : kind == ALLOCATED ? MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, WORLD, &base, &win)
               : kind == SHARED    ? MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, WORLD, &base, &win)
               : kind == DYNAMIC   ? MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win)
                                   : MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &file);
    give_back_descriptors();
    MPI_Error_string(code, text, &length);
    int mine = class_of(code), extremes[2] = {mine, -mine};
    MPI_Allreduce(MPI_IN_PLACE, extremes, 2, MPI_INT, MPI_MAX, WORLD);
    CHECK(extremes[0] == -extremes[1]);
    if (extremes[0] == MPI_SUCCESS) kind == FILE_KIND ? MPI_File_close(&file) : MPI_Win_free(&win);
    return mine;
}

int main(void) {
    char text[MPI_MAX_ERROR_STRING];
    start();
    return_errors();
    int is_shared = is_one_host();
    /* A network opens its connections now. */
    for (int step = 1; step < size; step++)
        MPI_Sendrecv(NULL, 0, MPI_INT, (rank + step) % size, 0, NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur > MOST_DESCRIPTORS) limit.rlim_cur = MOST_DESCRIPTORS;
    setrlimit(RLIMIT_NOFILE, &limit);

    /* The first window that is reached by messages needs a thread, and that a socket. Rank 1 also has to sleep with none. */
    if (rank == 1) use_up_descriptors(0);
    else usleep(50000);
    CHECK(make(CREATED, 4, 1, text) == MPI_ERR_OTHER && strstr(text, "ulimit -n"));
    CHECK(rank == 1 || strstr(text, "on rank 1"));

    /* Each further descriptor lets the rank get one step further. */
    for (int kind = 0; kind <= FILE_KIND; kind++)
        for (int victim = 0; victim < size && (kind != SHARED || is_shared); victim++)
            for (int spare = 0; spare <= 5; spare++) {
                if (rank == victim) use_up_descriptors(spare);
                int class = make(kind, 4, 1, text);
                if (spare == 0 && (kind == ALLOCATED || kind == SHARED)) CHECK(class == MPI_ERR_NO_MEM && strstr(text, "ulimit -n"));
                if (spare == 5) CHECK(class == MPI_SUCCESS);
            }

    for (int kind = CREATED; kind <= ALLOCATED; kind++) {
        CHECK(make(kind, rank == 2 ? -1 : 4, 1, text) == MPI_ERR_SIZE && strstr(text, "the size is -1"));
        CHECK(make(kind, 4, rank == 0 ? 0 : 1, text) == MPI_ERR_DISP);
    }
    MPI_Info info;
    MPI_Win win;
    void *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", rank == 1 ? "3" : "4");
    CHECK_ERROR(MPI_ERR_INFO_VALUE, MPI_Win_allocate(4, 1, info, WORLD, &base, &win));
    MPI_Info_free(&info);
    return finish();
}
