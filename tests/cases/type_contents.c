/* ranks: 1. Datatypes give back their constructors' arguments, their names, and the Fortran kinds that they match. */
#include "check.h"

#define INTS(...) ((int[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})

static MPI_Datatype t, parts[2];

/* Whether the contents of `t` print as `format` does: "integers | addresses | large counts | number of types". */
#define DECODES(combiner, ...) \
    do { \
        char want[200]; \
        snprintf(want, sizeof want, __VA_ARGS__); \
        CHECK(decodes(combiner, want)); \
    } while (0)

static int decodes(int combiner, const char *want) {
    MPI_Count ni, na, nc, nt, counts[16];
    MPI_Aint addresses[16];
    int integers[16], found;
    char text[200], *end = text;
    MPI_Type_get_envelope_c(t, &ni, &na, &nc, &nt, &found);
    MPI_Type_get_contents_c(t, ni, na, nc, nt, integers, addresses, counts, parts);
    for (int i = 0; i < ni; i++) end += sprintf(end, "%d ", integers[i]);
    end += sprintf(end, "| ");
    for (int i = 0; i < na; i++) end += sprintf(end, "%ld ", (long)addresses[i]);
    end += sprintf(end, "| ");
    for (int i = 0; i < nc; i++) end += sprintf(end, "%ld ", (long)counts[i]);
    sprintf(end, "| %d", (int)nt);
    return found == combiner && !strcmp(text, want);
}

static void arguments(void) {
    MPI_Type_contiguous(3, MPI_INT, &t);
    DECODES(MPI_COMBINER_CONTIGUOUS, "3 | | | 1");
    CHECK(parts[0] == MPI_INT);
    MPI_Type_vector(2, 3, -5, MPI_INT, &t);
    DECODES(MPI_COMBINER_VECTOR, "2 3 -5 | | | 1");
    MPI_Type_create_hvector(2, 3, 40, MPI_INT, &t);
    DECODES(MPI_COMBINER_HVECTOR, "2 3 | 40 | | 1");
    MPI_Type_create_hvector_c(2, 3, 40, MPI_INT, &t);
    DECODES(MPI_COMBINER_HVECTOR, "| | 2 3 40 | 1");
    MPI_Type_indexed(2, INTS(0, 1), INTS(7, 3), MPI_INT, &t);
    DECODES(MPI_COMBINER_INDEXED, "2 0 1 7 3 | | | 1");
    MPI_Type_create_hindexed(2, INTS(4, 1), (MPI_Aint[]){80, 8}, MPI_INT, &t);
    DECODES(MPI_COMBINER_HINDEXED, "2 4 1 | 80 8 | | 1");
    MPI_Type_create_indexed_block_c(2, 3, COUNTS(9, 2), MPI_INT, &t);
    DECODES(MPI_COMBINER_INDEXED_BLOCK, "| | 2 3 9 2 | 1");
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){8, 0}, MPI_INT, &t);
    DECODES(MPI_COMBINER_HINDEXED_BLOCK, "2 1 | 8 0 | | 1");
    MPI_Type_create_resized(MPI_INT, -8, 20, &t);
    DECODES(MPI_COMBINER_RESIZED, "| -8 20 | | 1");
    MPI_Type_create_subarray(2, INTS(5, 6), INTS(3, 2), INTS(1, 4), MPI_ORDER_C, MPI_INT, &t);
    DECODES(MPI_COMBINER_SUBARRAY, "2 5 6 3 2 1 4 %d | | | 1", MPI_ORDER_C);
    MPI_Type_create_subarray_c(2, COUNTS(5, 6), COUNTS(3, 2), COUNTS(1, 4), MPI_ORDER_FORTRAN, MPI_INT, &t);
    DECODES(MPI_COMBINER_SUBARRAY, "2 %d | | 5 6 3 2 1 4 | 1", MPI_ORDER_FORTRAN);
    const int how[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, -1};
    MPI_Type_create_darray(3, 1, 2, INTS(5, 6), how, blocks, INTS(3, 1), MPI_ORDER_C, MPI_INT, &t);
    DECODES(MPI_COMBINER_DARRAY, "3 1 2 5 6 %d %d %d -1 3 1 %d | | | 1", how[0], how[1], blocks[0], MPI_ORDER_C);
    MPI_Type_create_darray_c(3, 1, 2, COUNTS(5, 6), how, blocks, INTS(3, 1), MPI_ORDER_C, MPI_INT, &t);
    DECODES(MPI_COMBINER_DARRAY, "3 1 2 %d %d %d -1 3 1 %d | | 5 6 | 1", how[0], how[1], blocks[0], MPI_ORDER_C);
}

static void parts_outlive_their_handles(void) {
    MPI_Datatype fields[2] = {MPI_DOUBLE};
    MPI_Type_contiguous(7, MPI_CHAR, &fields[1]);
    MPI_Type_create_struct(2, INTS(1, 3), (MPI_Aint[]){0, 8}, fields, &t);
    MPI_Type_free(&fields[1]);
    DECODES(MPI_COMBINER_STRUCT, "2 1 3 | 0 8 | | 2");
    CHECK(parts[0] == MPI_DOUBLE);
    MPI_Type_free(&t);
    MPI_Type_dup(parts[1], &t);
    MPI_Type_free(&parts[1]);
    DECODES(MPI_COMBINER_DUP, "| | | 1");
    t = parts[0];
    DECODES(MPI_COMBINER_CONTIGUOUS, "7 | | | 1");
}

static void names(void) {
    char name[MPI_MAX_OBJECT_NAME], longer[2 * MPI_MAX_OBJECT_NAME] = {0};
    int len;
    MPI_Type_get_name(MPI_2INT, name, &len);
    CHECK(len == 8 && !strcmp(name, "MPI_2INT"));
    MPI_Type_dup(MPI_INT, &t);
    MPI_Type_get_name(t, name, &len);
    CHECK(len == 0 && !*name);
    MPI_Type_set_name(t, " cell  ");
    MPI_Type_get_name(t, name, &len);
    CHECK(len == 5 && !strcmp(name, " cell"));
    MPI_Type_set_name(t, memset(longer, 'x', sizeof longer - 1));
    MPI_Type_get_name(t, name, &len);
    CHECK(len == MPI_MAX_OBJECT_NAME - 1 && !name[len]);
}

static void kinds(void) {
    MPI_Datatype again;
    int bytes;
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &t);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    MPI_Type_size(t, &bytes);
    CHECK(t == again && bytes == 8);
    DECODES(MPI_COMBINER_F90_REAL, "7 %d | | | 0", MPI_UNDEFINED);
    MPI_Type_create_f90_complex(6, 37, &t);
    MPI_Type_size(t, &bytes);
    CHECK(bytes == 8);
    DECODES(MPI_COMBINER_F90_COMPLEX, "6 37 | | | 0");
    MPI_Type_create_f90_integer(5, &t);
    MPI_Type_size(t, &bytes);
    CHECK(bytes == 4);
    DECODES(MPI_COMBINER_F90_INTEGER, "5 | | | 0");
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &t);
    CHECK(t == MPI_COMPLEX16);
    MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &t);
    CHECK(t == MPI_SHORT_INT);
    MPI_Type_get_value_index(MPI_BYTE, MPI_INT, &t);
    CHECK(t == MPI_DATATYPE_NULL);
}

static void errors(void) {
    int ni, na, nt, combiner, integers[3];
    return_errors();
    MPI_Type_get_envelope(MPI_DOUBLE_INT, &ni, &na, &nt, &combiner);
    CHECK(combiner == MPI_COMBINER_NAMED && ni == 0 && na == 0 && nt == 0);
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Type_get_contents(MPI_INT, 3, 0, 2, integers, NULL, parts));
    MPI_Type_vector(2, 3, 5, MPI_INT, &t);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_get_contents(t, 2, 0, 2, integers, NULL, parts));
    CHECK(MPI_Type_get_contents(t, 3, 0, 2, integers, NULL, parts) == MPI_SUCCESS && integers[2] == 5);
    MPI_Type_vector_c(2, 3, 5, MPI_INT, &t);
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Type_get_envelope(t, &ni, &na, &nt, &combiner));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_create_f90_real(99, 1, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_create_f90_integer(99, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &t));
}

int main(void) {
    start();
    arguments();
    parts_outlive_their_handles();
    names();
    kinds();
    errors();
    return finish();
}
