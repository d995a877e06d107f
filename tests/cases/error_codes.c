/* ranks: 1. Strings of codes, and the classes, codes and strings that a program adds and removes. */
#include "check.h"

static const char *string_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length = -1;
    MPI_Error_string(code, text, &length);
    CHECK(length == (int)strlen(text));
    return text;
}

static int last_used(void) {
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &found);
    return found ? *value : -1;
}

int main(void) {
    char long_text[MPI_MAX_ERROR_STRING + 2] = "";
    int mine, code, other, first, n;
    CHECK(class_of(MPI_ERR_TAG) == MPI_ERR_TAG && *string_of(MPI_ERR_TAG));
    start();
    return_errors();

    CHECK(class_of(MPI_SUCCESS) == MPI_SUCCESS && class_of(MPI_ERR_LASTCODE) == MPI_ERR_LASTCODE);
    for (n = 1; n <= MPI_ERR_ASSERT; n++) CHECK(class_of(n) == n && *string_of(n));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Error_class(-1, &n));

    /* Each failure keeps its own message, and however old it gets, its class. */
    first = MPI_Comm_rank(MPI_COMM_WORLD, NULL);
    code = MPI_Comm_size(MPI_COMM_WORLD, NULL);
    CHECK(strstr(string_of(first), "MPI_Comm_rank") && strstr(string_of(first), "rank 0"));
    CHECK(strstr(string_of(code), "MPI_Comm_size"));
    for (int i = 0; i < 5000; i++) CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_size(MPI_COMM_NULL, &n));
    CHECK(class_of(first) == MPI_ERR_ARG && !strcmp(string_of(first), "invalid argument"));

    CHECK(last_used() == MPI_ERR_LASTCODE);
    MPI_Add_error_class(&mine);
    MPI_Add_error_code(mine, &code);
    MPI_Add_error_code(MPI_ERR_IO, &other);
    CHECK(mine > MPI_ERR_LASTCODE && last_used() == mine);
    CHECK(class_of(mine) == mine && class_of(code) == mine && class_of(other) == MPI_ERR_IO);
    CHECK(!*string_of(code));
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "second");
    CHECK(!strcmp(string_of(code), "second"));

    memset(long_text, 'x', MPI_MAX_ERROR_STRING + 1);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Add_error_string(code, long_text));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Add_error_string(code, NULL));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Add_error_string(MPI_ERR_IO, "predefined"));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Add_error_code(code, &n));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Remove_error_class(mine));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Remove_error_code(code));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Remove_error_class(other));
    CHECK(MPI_Remove_error_string(code) == MPI_SUCCESS && !*string_of(code));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Remove_error_string(code));
    CHECK(MPI_Remove_error_code(code) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Remove_error_code(mine));
    CHECK(MPI_Remove_error_class(mine) == MPI_SUCCESS && last_used() == MPI_ERR_LASTCODE);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Error_class(code, &n));
    return finish();
}
