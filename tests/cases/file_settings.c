/* ranks: 3. Modes, sizes, hints, views, seeks and handles of files, and the errors for their misuse. */
#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
static const int FRESH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
static MPI_File f;

static int open_as(const char *name, int mode) { return MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &f); }

static int names_here(void) {
    int names = 0;
    DIR *here = opendir(".");
    while (readdir(here)) names++;
    closedir(here);
    MPI_Barrier(WORLD);
    return names;
}

static int hint_is(const char *key, const char *wanted) {
    char value[100];
    int length = sizeof value, is_set;
    MPI_Info used;
    MPI_File_get_info(f, &used);
    MPI_Info_get_string(used, key, &length, value, &is_set);
    MPI_Info_free(&used);
    return is_set && !strcmp(value, wanted);
}

static void opening(void) {
    CHECK_ERROR(MPI_ERR_NO_SUCH_FILE, open_as("absent", MPI_MODE_RDWR));
    CHECK(f == MPI_FILE_NULL);
    CHECK_ERROR(MPI_ERR_NO_SUCH_FILE, MPI_File_delete("absent", MPI_INFO_NULL));
    CHECK_ERROR(MPI_ERR_BAD_FILE, open_as(".", MPI_MODE_RDONLY));
    CHECK_ERROR(MPI_ERR_AMODE, open_as("a", MPI_MODE_CREATE));
    CHECK_ERROR(MPI_ERR_AMODE, open_as("a", MPI_MODE_RDONLY | MPI_MODE_CREATE));
    CHECK_ERROR(MPI_ERR_AMODE, open_as("a", MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL));
    CHECK_ERROR(MPI_ERR_AMODE, open_as("a", FRESH | (rank == 1) << 20));
    CHECK_ERROR(MPI_ERR_NOT_SAME, open_as("a", FRESH | (rank == 1 ? MPI_MODE_APPEND : 0)));

    int before = names_here(), mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN, got;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    CHECK(MPI_File_open(WORLD, "ufs:a", mode, info, &f) == MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_File_write_shared(f, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(names_here() == before + 1);
    struct stat facts;
    CHECK(stat("a", &facts) == 0 && (facts.st_mode & 0777) == 0600);
    MPI_File_get_amode(f, &got);
    CHECK(got == mode);
    CHECK_ERROR(MPI_ERR_ACCESS, MPI_File_read(f, &got, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File stale = f;
    MPI_File_close(&f);
    CHECK(f == MPI_FILE_NULL);
    CHECK_ERROR(MPI_ERR_FILE, MPI_File_sync(stale));
    CHECK_ERROR(MPI_ERR_FILE, MPI_File_close(&f));
    CHECK_ERROR(MPI_ERR_FILE_EXISTS, open_as("a", mode));
    CHECK_ERROR(MPI_ERR_NO_SUCH_FILE, open_as(rank == 2 ? "absent" : "a", MPI_MODE_RDONLY));

    MPI_Offset at;
    open_as("a", MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    MPI_File_get_position(f, &at);
    CHECK(at == size);
    CHECK_ERROR(MPI_ERR_READ_ONLY, MPI_File_write_all(f, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_ERR_READ_ONLY, MPI_File_set_size(f, 0));
    char here[4096];
    CHECK(getcwd(here, sizeof here) && chdir("..") == 0);
    MPI_File_close(&f);
    CHECK(chdir(here) == 0 && names_here() == before);

    open_as("b", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    CHECK_ERROR(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_write(f, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_seek_shared(f, 0, MPI_SEEK_SET));
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    MPI_File_write_shared(f, "xy", 2, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_view(f, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_get_byte_offset(f, 1, &at);
    CHECK(at == 2 * size + 4);
    MPI_File_close(&f);
    if (rank == 0) CHECK(MPI_File_delete("b", MPI_INFO_NULL) == MPI_SUCCESS && access("b", F_OK) != 0);
}

static int size_is(MPI_Offset wanted) {
    MPI_Offset length = -1;
    MPI_File_get_size(f, &length);
    return length == wanted;
}

static void sizes_and_hints(void) {
    MPI_File_preallocate(f, 0);
    MPI_File_preallocate(f, 100);
    MPI_File_preallocate(f, 10);
    CHECK(size_is(100));
    MPI_File_set_size(f, 50);
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_set_size(f, -1));
    CHECK_ERROR(MPI_ERR_NOT_SAME, MPI_File_set_size(f, rank));
    CHECK(size_is(50));

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", rank ? "77" : "12345");
    MPI_Info_set(info, "cb_nodes", "100");
    MPI_Info_set(info, "collective_buffering", "false");
    MPI_Info_set(info, "unknown", "1");
    MPI_File_set_info(f, info);
    MPI_Info_free(&info);
    MPI_File_set_info(f, MPI_INFO_NULL);
    CHECK(hint_is("cb_buffer_size", "12345") && hint_is("cb_nodes", "3") && hint_is("romio_cb_write", "disable"));
    CHECK(hint_is("filename", "c") && !hint_is("unknown", "1"));

    int flag = -1, likeness;
    MPI_File_get_atomicity(f, &flag);
    CHECK(flag == 0);
    CHECK_ERROR(MPI_ERR_NOT_SAME, MPI_File_set_atomicity(f, rank));
    MPI_File_set_atomicity(f, 1 + rank);
    MPI_File_get_atomicity(f, &flag);
    CHECK(flag == 1);

    MPI_Group ours, world;
    MPI_File_get_group(f, &ours);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_compare(ours, world, &likeness);
    CHECK(likeness == MPI_IDENT);
    MPI_Group_free(&ours);
    MPI_Group_free(&world);

    CHECK(MPI_File_fromint(MPI_File_toint(f)) == f && MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
#ifndef MPI_ABI_VERSION
    CHECK(MPI_File_f2c(MPI_File_c2f(f)) == f && MPI_File_c2f(MPI_FILE_NULL) == 0);
#endif
}

/* The file has 50 bytes, and the view shows the ints at 6, 18, 22, 34, 38, 50, 54... */
static void views_and_seeks(void) {
    MPI_Datatype filetype, etype, backwards;
    MPI_Type_vector(2, 1, 3, MPI_INT, &filetype);
    CHECK_ERROR(MPI_ERR_TYPE, MPI_File_set_view(f, 6, MPI_INT, filetype, "native", MPI_INFO_NULL));
    MPI_Type_commit(&filetype);
    MPI_File_set_view(f, 6, MPI_INT, filetype, "internal", MPI_INFO_NULL);
    MPI_Type_free(&filetype);

    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    CHECK_ERROR(MPI_ERR_IO, MPI_File_set_view(f, 8, MPI_INT, rank ? MPI_INT : backwards, "native", MPI_INFO_NULL));
    MPI_Type_free(&backwards);
    CHECK_ERROR(MPI_ERR_TYPE, MPI_File_set_view(f, 0, rank ? MPI_INT : MPI_DATATYPE_NULL, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_set_view(f, -4, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_set_view(f, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL));
    CHECK_ERROR(MPI_ERR_UNSUPPORTED_DATAREP, MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "other", MPI_INFO_NULL));

    char name[MPI_MAX_DATAREP_STRING];
    int integers, addresses, types, combiner, values[8], count;
    MPI_Offset at;
    MPI_File_get_view(f, &at, &etype, &filetype, name);
    MPI_Type_get_envelope(filetype, &integers, &addresses, &types, &combiner);
    CHECK(at == 6 && etype == MPI_INT && combiner == MPI_COMBINER_VECTOR && !strcmp(name, "internal"));
    MPI_Type_free(&filetype);

    MPI_File_get_byte_offset(f, 3, &at);
    CHECK(at == 34);
    MPI_File_seek(f, -1, MPI_SEEK_END);
    MPI_File_seek(f, -2, MPI_SEEK_CUR);
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_seek(f, -3, MPI_SEEK_CUR));
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_seek(f, 0, 12345));
    MPI_File_get_position(f, &at);
    CHECK(at == 2);
    MPI_Status status;
    MPI_File_read(f, values, 8, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_File_get_position(f, &at);
    CHECK(count == 3 && at == 5);

    MPI_File_seek_shared(f, 2, MPI_SEEK_END);
    MPI_File_seek_shared(f, -1, MPI_SEEK_CUR);
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_seek_shared(f, -1, MPI_SEEK_SET));
    MPI_File_get_position_shared(f, &at);
    CHECK(at == 6);

    CHECK_ERROR(MPI_ERR_ARG, MPI_File_read_at(f, -1, values, 1, MPI_INT, &status));
    CHECK_ERROR(MPI_ERR_ARG, MPI_File_write_at(f, (MPI_Offset)1 << 60, values, 1, MPI_INT, &status));
    CHECK_ERROR(MPI_ERR_IO, MPI_File_read_at(f, 0, values, 3, MPI_CHAR, &status));
    CHECK_ERROR(MPI_ERR_IO, MPI_File_read_all_end(f, values, &status));
    MPI_File_read_at_all_begin(f, 0, values, 1, MPI_INT);
    CHECK_ERROR(MPI_ERR_IO, MPI_File_read_at_all_begin(f, 0, values + 1, 1, MPI_INT));
    CHECK(MPI_File_read_at_all_end(f, values, &status) == MPI_SUCCESS);

    /* One rank's mistake does not hang the others. */
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_set_atomicity(f, 0);
    CHECK_ERROR(rank == 1 ? MPI_ERR_COUNT : MPI_SUCCESS, MPI_File_read_at_all(f, 0, values, rank == 1 ? -1 : 2, MPI_INT, &status));
    CHECK_ERROR(rank ? MPI_SUCCESS : MPI_ERR_TYPE, MPI_File_iread_at_all(f, 0, values, 2, rank ? MPI_INT : MPI_DATATYPE_NULL, &request));
    CHECK(MPI_Wait(&request, &status) == MPI_SUCCESS);
}

static int calls, last_class;
static MPI_File last_file;
static void note(MPI_File *file, int *code, ...) { calls++, last_file = *file, last_class = class_of(*code); }

static void handlers(void) {
    MPI_Errhandler noting, found;
    MPI_File_get_errhandler(MPI_FILE_NULL, &found);
    CHECK(found == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(note, &noting);
    MPI_File_set_errhandler(MPI_FILE_NULL, noting);
    CHECK_ERROR(MPI_ERR_NO_SUCH_FILE, open_as("absent", MPI_MODE_RDONLY));
    CHECK(calls == 1 && last_file == MPI_FILE_NULL);
    open_as("d", FRESH);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    MPI_File_get_errhandler(f, &found);
    CHECK(found == noting);
    MPI_Errhandler_free(&found);
    return_errors();
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_set_errhandler(WORLD, noting));
    MPI_Errhandler_free(&noting);
    MPI_File_seek(f, -1, MPI_SEEK_SET);
    CHECK(calls == 2 && last_file == f && last_class == MPI_ERR_ARG);
    CHECK(MPI_File_call_errhandler(f, MPI_ERR_QUOTA) == MPI_SUCCESS && calls == 3 && last_class == MPI_ERR_QUOTA);
    MPI_File_close(&f);
}

int main(void) {
    start();
    opening();
    open_as("c", FRESH);
    sizes_and_hints();
    views_and_seeks();
    MPI_File_close(&f);
    handlers();
    return finish();
}
