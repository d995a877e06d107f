/* ranks: 1. Predefined operations agree with C's arithmetic, work on uniform derived types, and refuse other types. */
#include <complex.h>
#include <math.h>

#include "check.h"

enum { N = 3001 };

#define AGREES(T, type, op, a_value, b_value, result) \
    do { \
        static T in[N], inout[N], want[N]; \
        for (int i = 0; i < N; i++) { \
            T a = in[i] = (a_value), b = inout[i] = (b_value); \
            want[i] = (result); \
        } \
        MPI_Reduce_local(in, inout, N, type, op); \
        for (int i = 0; i < N; i++) CHECK(inout[i] == want[i]); \
    } while (0)

static void arithmetic(void) {
    AGREES(signed char, MPI_SIGNED_CHAR, MPI_MIN, i, 7 * i, a < b ? a : b);
    AGREES(unsigned short, MPI_UNSIGNED_SHORT, MPI_PROD, i, 7 * i, (unsigned)a * b);
    AGREES(unsigned long, MPI_UNSIGNED_LONG, MPI_MAX, 99 - i, i, a > b ? a : b);
    AGREES(int, MPI_INT, MPI_LXOR, i % 3, i % 5, !a != !b);
    AGREES(_Bool, MPI_C_BOOL, MPI_LAND, i % 3, i % 5, a && b);
    AGREES(unsigned char, MPI_BYTE, MPI_BXOR, i, 7 * i, a ^ b);
    AGREES(float, MPI_FLOAT, MPI_SUM, i / 3.0f, i / 7.0f, a + b);
    AGREES(long double, MPI_LONG_DOUBLE, MPI_PROD, i / 3.0L, i / -7.0L, a * b);
    AGREES(long double, MPI_LONG_DOUBLE, MPI_MAX, i / 3.0L, 500 - i / 7.0L, a > b ? a : b);
    AGREES(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, i + 2 * I, 3 - i * I, a * b);
    AGREES(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, i % 99 ? i : CMPLX(INFINITY, INFINITY), 2, a * b);
}

static void derived(void) {
    static struct { double value; int index, spare; } in[2 * N], inout[2 * N];
    MPI_Datatype alternate, row;
    for (int i = 0; i < 2 * N; i++) {
        in[i].value = i % 3, in[i].index = 1, in[i].spare = 8;
        inout[i].value = 1, inout[i].index = 2, inout[i].spare = 9;
    }
    MPI_Type_vector(N, 1, 2, MPI_DOUBLE_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Reduce_local(in, inout, 1, alternate, MPI_MINLOC);
    for (int i = 0; i < 2 * N; i++) {
        int taken = i % 2 == 0 && i % 3 <= 1;
        CHECK(inout[i].value == (taken ? i % 3 : 1) && inout[i].index == 2 - taken && inout[i].spare == 9);
    }

    int a[] = {1, 2, 3, 4, 5}, b[] = {10, 20, 30, 40, 50};
    MPI_Type_indexed(1, (int[]){2}, (int[]){1}, MPI_INT, &row);
    MPI_Type_commit(&row);
    MPI_Reduce_local_c(a, b, 2, row, MPI_SUM);
    CHECK(!memcmp(b, (int[]){10, 22, 33, 44, 55}, sizeof b));
}

static void subtract(void *in, void *inout, int *len, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *len; i++) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

/* These two touch no data, so their counts may be far larger than the buffers. */
static char base[2];
static MPI_Count seen, calls;

static void tally_c(void *in, void *inout, MPI_Count *len, MPI_Datatype *type) {
    CHECK((MPI_Aint)in - (MPI_Aint)base == seen && (MPI_Aint)inout - (MPI_Aint)in == 1 && *type == MPI_CHAR);
    seen += *len;
    calls++;
}

static void tally(void *in, void *inout, int *len, MPI_Datatype *type) { tally_c(in, inout, &(MPI_Count){*len}, type); }

static void user(void) {
    MPI_Op op;
    int a[] = {5, 7}, b[] = {1, 2}, commutes;
    MPI_Op_create(subtract, 0, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local(a, b, 2, MPI_INT, op);
    MPI_Op_free(&op);
    CHECK(!commutes && b[0] == 4 && b[1] == 5 && op == MPI_OP_NULL);

    const MPI_Count many = (MPI_Count)5 << 30;
    MPI_Op_create(tally, 1, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local_c(base, base + 1, many, MPI_CHAR, op);
    MPI_Op_free(&op);
    CHECK(commutes && seen == many && calls == 3);
    seen = calls = 0;
    MPI_Op_create_c(tally_c, 1, &op);
    MPI_Reduce_local_c(base, base + 1, many, MPI_CHAR, op);
    MPI_Op_free(&op);
    CHECK(seen == many && calls == 1);
}

static void errors(void) {
    double a[2] = {0}, b[2] = {0};
    MPI_Datatype mixed;
    MPI_Op op = MPI_SUM;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Type_commit(&mixed);
    return_errors();
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, mixed, MPI_SUM));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_BAND));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_LOR));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_BYTE, MPI_SUM));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_PACKED, MPI_BOR));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_C_DOUBLE_COMPLEX, MPI_MAX));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_INT, MPI_MINLOC));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_INT, MPI_REPLACE));
    CHECK_ERROR(MPI_ERR_OP, MPI_Reduce_local(a, b, 1, MPI_INT, MPI_OP_NULL));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Reduce_local(a, a, 1, MPI_INT, MPI_SUM));
    CHECK_ERROR(MPI_ERR_BUFFER, MPI_Reduce_local(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM));
    CHECK_ERROR(MPI_ERR_OP, MPI_Op_free(&op));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Op_create(NULL, 1, &op));
}

int main(void) {
    start();
    arithmetic();
    derived();
    user();
    errors();
    return finish();
}
