/* Prints the messages of some mistakes, then makes the fatal one that its argument names. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static void show(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    puts(text);
}

int main(int argc, char **argv) {
    const char *fatal = argc > 1 ? argv[1] : "";
    MPI_Comm comm, stale;
    int n, code;

    if (!strcmp(fatal, "early")) MPI_Comm_rank(MPI_COMM_WORLD, &n);
    MPI_Init(&argc, &argv);
    if (!strcmp(fatal, "null")) MPI_Comm_rank(MPI_COMM_NULL, &n);
    if (!strcmp(fatal, "abort")) MPI_Abort(MPI_COMM_WORLD, 42);
    if (!strcmp(fatal, "late")) {
        MPI_Finalize();
        MPI_Comm_rank(MPI_COMM_WORLD, &n);
    }
    if (!strcmp(fatal, "own")) {
        MPI_Add_error_class(&code);
        MPI_Add_error_string(code, "the mesh is torn");
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    }

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    show(MPI_SUCCESS);
    show(MPI_ERR_TRUNCATE);
    show(MPI_Comm_size(MPI_COMM_WORLD, NULL));
    show(MPI_Comm_size(MPI_COMM_NULL, &n));
    show(MPI_Comm_size(MPI_Comm_fromint(0x1234), &n));
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    show(MPI_Comm_size(stale, &n));
    show(MPI_Comm_remote_size(MPI_COMM_WORLD, &n));
    show(MPI_Comm_split_type(MPI_COMM_WORLD, 77, 0, MPI_INFO_NULL, &comm));
    show(MPI_Error_class(-5, &n));
    show(MPI_Remove_error_code(MPI_ERR_TAG));
    MPI_Add_error_class(&n);
    MPI_Add_error_code(n, &code);
    show(MPI_Remove_error_class(n));
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &n, NULL);
    show(MPI_Comm_set_attr(MPI_COMM_WORLD, n, NULL));
    show(MPI_Dims_create(12, 3, (int[]){2, 4, 0}));
    show(MPI_Graph_create(MPI_COMM_WORLD, 1, (int[]){-1}, &n, 0, &comm));
    show(MPI_Close_port("harbour"));
    MPI_Info hints;
    char port[MPI_MAX_PORT_NAME];
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "ip_port", "any");
    show(MPI_Open_port(hints, port));
    return MPI_Finalize();
}
