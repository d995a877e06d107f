/* ranks: 2. external32 and the user's representations scale views, convert values, and count whole items at the end of a file. */
#include <stddef.h>

#include "check.h"

static MPI_File f;
static int state, refusal;

/* In "decimal", an int is six digits. */
static int decimal_extent(MPI_Datatype type, MPI_Aint *extent, void *extra) {
    CHECK(extra == &state);
    *extent = type == MPI_INT ? 6 : 1;
    return MPI_SUCCESS;
}

static int *item(void *memory, MPI_Datatype type, MPI_Offset position) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    return (int *)((char *)memory + position * extent);
}

static int parse_c(void *memory, MPI_Datatype type, MPI_Count count, void *file, MPI_Offset position, void *extra) {
    CHECK(extra == &state);
    for (MPI_Count i = 0; i < count; i++) {
        char digits[7] = "";
        *item(memory, type, position + i) = atoi(memcpy(digits, (char *)file + 6 * i, 6));
    }
    return refusal;
}

static int print_c(void *memory, MPI_Datatype type, MPI_Count count, void *file, MPI_Offset position, void *extra) {
    CHECK(extra == &state);
    for (MPI_Count i = 0; i < count; i++) {
        char digits[16];
        sprintf(digits, "%06d", *item(memory, type, position + i));
        memcpy((char *)file + 6 * i, digits, 6);
    }
    return refusal;
}

static int parse(void *m, MPI_Datatype t, int n, void *file, MPI_Offset p, void *e) { return parse_c(m, t, n, file, p, e); }
static int print(void *m, MPI_Datatype t, int n, void *file, MPI_Offset p, void *e) { return print_c(m, t, n, file, p, e); }

static int holds(const char *wanted, int length) {
    char stored[100];
    MPI_Status status;
    int count;
    MPI_File_sync(f);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(f);
    MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(f, stored, sizeof stored, MPI_BYTE, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    return count == length && !memcmp(stored, wanted, length);
}

static MPI_Datatype alternate(MPI_Datatype old) {
    MPI_Datatype type;
    MPI_Type_create_subarray(1, (int[]){2}, (int[]){1}, &rank, MPI_ORDER_C, old, &type);
    MPI_Type_commit(&type);
    return type;
}

static void users(const char *name) {
    MPI_Datatype filetype = alternate(MPI_INT), memory_type = alternate(MPI_INT), spaced;
    MPI_Type_create_resized(MPI_INT, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    int values[6] = {1 + rank, -1, 30 + rank, -1, -1, -1}, got[6] = {-1, -1, -1, -1, -1, -1}, count;
    MPI_Aint extent;
    MPI_Count large;
    MPI_Status status;
    MPI_Request request;
    MPI_File_set_size(f, 0);
    CHECK(MPI_File_set_view(f, 0, MPI_INT, filetype, name, MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_File_get_type_extent(f, MPI_INT, &extent);
    MPI_File_get_type_extent_c(f, memory_type, &large);
    CHECK(extent == 6 && large == 12);
    MPI_File_write_at_all(f, 0, values, 2, spaced, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 2);
    MPI_File_iread_at_all(f, 0, got, 3, spaced, &request);
    MPI_Type_free(&spaced);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 2 && !memcmp(got, values, sizeof got));
    refusal = 7;
    CHECK_ERROR(MPI_ERR_CONVERSION, MPI_File_write_at(f, 0, values, 1, MPI_INT, &status));
    CHECK_ERROR(MPI_ERR_CONVERSION, MPI_File_read_at(f, 0, got, 1, MPI_INT, &status));
    refusal = 0;
    CHECK(holds("000001000002000030000031", 24));
    MPI_Type_free(&filetype);
    MPI_Type_free(&memory_type);
}

static void without_conversion(void) {
    MPI_File_set_size(f, 0);
    MPI_File_set_view(f, 0, MPI_CHAR, MPI_CHAR, "plain", MPI_INFO_NULL);
    CHECK_ERROR(MPI_ERR_CONVERSION, MPI_File_write(f, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_write_ordered(f, rank ? "cd" : "ab", 2, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(holds("abcd", 4));
}

static void external_records(void) {
    struct Record { short small; long wide; } records[2] = {{1 + rank, -2}, {3 + rank, 260}}, got[2] = {{0, 0}, {0, 99}};
    MPI_Datatype types[] = {MPI_SHORT, MPI_LONG}, in_memory, in_file;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct Record, wide)}, types, &in_memory);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2}, types, &in_file);
    MPI_Type_commit(&in_memory);
    MPI_Type_commit(&in_file);
    MPI_Datatype filetype = alternate(in_file);
    MPI_File_set_size(f, 0);
    MPI_File_set_view(f, 0, in_file, filetype, "external32", MPI_INFO_NULL);
    MPI_File_write_all(f, records, 2, in_memory, MPI_STATUS_IGNORE);
    CHECK(holds("\0\1\377\377\377\376" "\0\2\377\377\377\376" "\0\3\0\0\1\4" "\0\4\0\0\1\4", 24));

    /* The file now ends inside the last long. */
    MPI_Status status;
    MPI_Request request;
    int items;
    MPI_File_set_size(f, 23);
    MPI_File_set_view(f, 0, in_file, filetype, "external32", MPI_INFO_NULL);
    MPI_File_iread_all(f, got, 2, in_memory, &request);
    MPI_Wait(&request, &status);
    MPI_Get_elements(&status, in_memory, &items);
    CHECK(items == 4 - rank && got[0].small == 1 + rank && got[0].wide == -2);
    CHECK(got[1].small == 3 + rank && got[1].wide == (rank ? 99 : 260));
    MPI_Type_free(&in_memory);
    MPI_Type_free(&in_file);
    MPI_Type_free(&filetype);
}

int main(void) {
    start();
    CHECK(MPI_Register_datarep("decimal", parse, print, decimal_extent, &state) == MPI_SUCCESS);
    CHECK(MPI_Register_datarep_c("decimal_c", parse_c, print_c, decimal_extent, &state) == MPI_SUCCESS);
    MPI_Register_datarep("plain", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, decimal_extent, &state);
    CHECK_ERROR(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("decimal", parse, print, decimal_extent, &state));
    CHECK_ERROR(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("native", parse, print, decimal_extent, &state));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Register_datarep("other", parse, print, NULL, &state));
    MPI_File_open(MPI_COMM_WORLD, "values", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);
    users("decimal");
    users("decimal_c");
    without_conversion();
    external_records();
    MPI_File_close(&f);
    return finish();
}
