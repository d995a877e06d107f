/* ranks: 3. A full disk or a write that stops halfway is an error, on every rank whose bytes were lost. */
/* Given the name of a file on a file system of under 2 MiB, it fills that too. */
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { BYTES = 3 << 20 };
static char data[BYTES];
static MPI_File f;
static MPI_Datatype interleaved;
static int calls;

static void note(MPI_File *file, int *code, ...) { calls += *file == f && *code != MPI_SUCCESS; }

static void every_write_fails(const char *name, int mode, int class) {
    MPI_Errhandler noting;
    MPI_Request request;
    CHECK(MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_WRONLY | mode, MPI_INFO_NULL, &f) == MPI_SUCCESS);
    MPI_File_create_errhandler(note, &noting);
    MPI_File_set_errhandler(f, noting);
    MPI_Errhandler_free(&noting);
    calls = 0;

    MPI_File_set_view(f, 8 * rank, MPI_BYTE, interleaved, "native", MPI_INFO_NULL);
    CHECK_ERROR(class, MPI_File_write_at(f, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_ERROR(class, MPI_File_write_at_all(f, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_ERROR(class, MPI_File_write_all_begin(f, data, BYTES, MPI_BYTE));
    CHECK(MPI_File_iwrite_at_all(f, 0, data, BYTES, MPI_BYTE, &request) == MPI_SUCCESS);
    CHECK_ERROR(class, MPI_Wait(&request, MPI_STATUS_IGNORE));

    MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    CHECK_ERROR(class, MPI_File_write(f, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(MPI_File_iwrite(f, data, BYTES, MPI_BYTE, &request) == MPI_SUCCESS);
    CHECK_ERROR(class, MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_ERROR(class, MPI_File_write_shared(f, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_ERROR(class, MPI_File_write_ordered(f, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(calls == 8);
    if (mode) CHECK_ERROR(class, MPI_File_preallocate(f, BYTES));
    if (class == MPI_ERR_IO) CHECK_ERROR(class, MPI_File_set_size(f, BYTES));
    MPI_File_close(&f);
}

static void limit_files(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void an_aggregator_fails_for_all(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "2");
    MPI_Info_set(info, "cb_buffer_size", "65536");
    MPI_File_open(MPI_COMM_WORLD, "one", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, info, &f);
    MPI_Info_free(&info);
    MPI_File_set_view(f, 8 * rank, MPI_BYTE, interleaved, "native", MPI_INFO_NULL);
    limit_files(rank == 0 ? 100000 : RLIM_INFINITY);
    char text[MPI_MAX_ERROR_STRING];
    int length, code = MPI_File_write_all(f, data, 200000, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_IO && strstr(text, "ulimit -f") && (rank == 0 || strstr(text, "on rank 0")));
    MPI_File_close(&f);
}

/* Rank 1 is left less address space than its window of the file needs. */
static void an_aggregator_has_no_memory(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Info_set(info, "cb_nodes", "3");
    MPI_Info_set(info, "cb_buffer_size", "1073741824");
    MPI_File_open(MPI_COMM_WORLD, "wide", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, info, &f);
    MPI_Info_free(&info);
    struct rlimit before, limit;
    getrlimit(RLIMIT_AS, &before);
    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%ld", &pages) == 1 && fclose(sizes) == 0);
    limit = (struct rlimit){pages * sysconf(_SC_PAGESIZE) + (256 << 20), before.rlim_max};
    if (rank == 1) setrlimit(RLIMIT_AS, &limit);
    CHECK_ERROR(MPI_ERR_NO_MEM, MPI_File_write_at_all(f, (MPI_Offset)rank << 30, data, 8, MPI_BYTE, MPI_STATUS_IGNORE));
    setrlimit(RLIMIT_AS, &before);
    CHECK(MPI_File_write_at_all(f, 8 * rank, data, 8, MPI_BYTE, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_File_close(&f);
}

int main(int argc, char **argv) {
    start();
    const int fresh = MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 8 * size, &interleaved);
    MPI_Type_commit(&interleaved);
    every_write_fails("/dev/full", 0, MPI_ERR_NO_SPACE);
    if (argc > 1) every_write_fails(argv[1], fresh, MPI_ERR_NO_SPACE);
    an_aggregator_has_no_memory();
    limit_files(300001);
    every_write_fails("limited", fresh, MPI_ERR_IO);
    an_aggregator_fails_for_all();
    MPI_Type_free(&interleaved);
    return finish();
}
