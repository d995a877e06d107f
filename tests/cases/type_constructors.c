/* ranks: 1. Each constructor and its _c twin select the same ints, with the standard's size and bounds. */
#include "check.h"

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})

static MPI_Datatype made[2];

/* Checks and frees both types in `made`. Bounds are in ints. */
static int select_ints(MPI_Aint lb, MPI_Aint extent, int n, const int *want) {
    int cells[64], right = 1;
    for (int i = 0; i < 64; i++) cells[i] = i;
    for (int form = 0; form < 2; form++) {
        int got[64], position = 0, bytes, low = 64, high = 0;
        MPI_Aint l, e;
        MPI_Count wide_l, wide_e;
        MPI_Type_commit(&made[form]);
        MPI_Pack(cells, 1, made[form], got, sizeof got, &position, MPI_COMM_WORLD);
        MPI_Type_size(made[form], &bytes);
        right &= position == 4 * n && bytes == 4 * n && !memcmp(got, want, 4 * n);
        MPI_Type_get_extent(made[form], &l, &e);
        MPI_Type_get_extent_c(made[form], &wide_l, &wide_e);
        right &= l == 4 * lb && e == 4 * extent && wide_l == l && wide_e == e;
        for (int i = 0; i < n; i++) {
            if (want[i] < low) low = want[i];
            if (want[i] >= high) high = want[i] + 1;
        }
        MPI_Type_get_true_extent(made[form], &l, &e);
        MPI_Type_get_true_extent_x(made[form], &wide_l, &wide_e);
        right &= l == 4 * low && e == 4 * (high - low) && wide_l == l && wide_e == e;
        MPI_Type_free(&made[form]);
        right &= made[form] == MPI_DATATYPE_NULL;
    }
    return right;
}
#define SELECTS(lb, extent, ...) CHECK(select_ints(lb, extent, sizeof INTS(__VA_ARGS__) / 4, INTS(__VA_ARGS__)))

static void constructors(void) {
    MPI_Type_contiguous(3, MPI_INT, &made[0]);
    MPI_Type_contiguous_c(3, MPI_INT, &made[1]);
    SELECTS(0, 3, 0, 1, 2);
    MPI_Type_vector(2, 2, 5, MPI_INT, &made[0]);
    MPI_Type_vector_c(2, 2, 5, MPI_INT, &made[1]);
    SELECTS(0, 7, 0, 1, 5, 6);
    MPI_Type_create_hvector(3, 1, 12, MPI_INT, &made[0]);
    MPI_Type_create_hvector_c(3, 1, 12, MPI_INT, &made[1]);
    SELECTS(0, 7, 0, 3, 6);
    MPI_Type_indexed(2, INTS(2, 1), INTS(7, 3), MPI_INT, &made[0]);
    MPI_Type_indexed_c(2, COUNTS(2, 1), COUNTS(7, 3), MPI_INT, &made[1]);
    SELECTS(3, 6, 7, 8, 3);
    MPI_Type_create_hindexed(2, INTS(1, 2), AINTS(4, 16), MPI_INT, &made[0]);
    MPI_Type_create_hindexed_c(2, COUNTS(1, 2), COUNTS(4, 16), MPI_INT, &made[1]);
    SELECTS(1, 5, 1, 4, 5);
    MPI_Type_create_indexed_block(2, 2, INTS(9, 2), MPI_INT, &made[0]);
    MPI_Type_create_indexed_block_c(2, 2, COUNTS(9, 2), MPI_INT, &made[1]);
    SELECTS(2, 9, 9, 10, 2, 3);
    MPI_Type_create_hindexed_block(2, 1, AINTS(8, 0), MPI_INT, &made[0]);
    MPI_Type_create_hindexed_block_c(2, 1, COUNTS(8, 0), MPI_INT, &made[1]);
    SELECTS(0, 3, 2, 0);
    /* The double pads the extent to an even number of ints. */
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 16), TYPES(MPI_DOUBLE, MPI_INT), &made[0]);
    MPI_Type_create_struct_c(2, COUNTS(1, 1), COUNTS(0, 16), TYPES(MPI_DOUBLE, MPI_INT), &made[1]);
    SELECTS(0, 6, 0, 1, 4);
    MPI_Type_create_resized(MPI_INT, -8, 20, &made[0]);
    MPI_Type_create_resized_c(MPI_INT, -8, 20, &made[1]);
    SELECTS(-2, 5, 0);
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 1), MPI_ORDER_C, MPI_INT, &made[0]);
    MPI_Type_create_subarray_c(2, COUNTS(4, 3), COUNTS(2, 2), COUNTS(1, 1), MPI_ORDER_FORTRAN, MPI_INT, &made[1]);
    SELECTS(0, 12, 5, 6, 9, 10);
    const int how[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    MPI_Type_create_darray(4, 2, 2, INTS(3, 5), how, blocks, INTS(2, 2), MPI_ORDER_C, MPI_INT, &made[0]);
    MPI_Type_create_darray_c(4, 2, 2, COUNTS(3, 5), how, blocks, INTS(2, 2), MPI_ORDER_C, MPI_INT, &made[1]);
    SELECTS(0, 15, 10, 11, 14);
}

/* Bounds set by markers hold in every type that contains them. */
static void markers(void) {
    MPI_Datatype narrow;
    MPI_Type_create_resized(MPI_INT, 4, 8, &narrow);
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 40), TYPES(narrow, MPI_INT), &made[0]);
    MPI_Type_free(&narrow);
    MPI_Type_dup(made[0], &made[1]);
    SELECTS(1, 2, 0, 10);
#ifdef MPI_UB
    MPI_Aint lb, ub, extent, address, same;
    MPI_Type_struct(3, INTS(1, 1, 1), AINTS(-4, 0, 12), TYPES(MPI_LB, MPI_INT, MPI_UB), &narrow);
    MPI_Type_lb(narrow, &lb);
    MPI_Type_ub(narrow, &ub);
    MPI_Type_extent(narrow, &extent);
    CHECK(lb == -4 && ub == 12 && extent == 16);
    MPI_Type_hvector(2, 1, 16, narrow, &made[0]);
    MPI_Type_hindexed(1, INTS(2), AINTS(0), narrow, &made[1]);
    MPI_Type_free(&narrow);
    SELECTS(-1, 8, 0, 4);
    MPI_Address(&lb, &address);
    MPI_Get_address(&lb, &same);
    CHECK(address == same);
#endif
}

static void large_sizes(void) {
    MPI_Datatype huge;
    MPI_Count wide, same;
    int narrow;
    MPI_Type_vector_c((MPI_Count)1 << 40, 1, 2, MPI_DOUBLE, &huge);
    MPI_Type_size(huge, &narrow);
    MPI_Type_size_c(huge, &wide);
    MPI_Type_size_x(huge, &same);
    CHECK(narrow == MPI_UNDEFINED && wide == (MPI_Count)8 << 40 && same == wide);
    MPI_Type_free(&huge);
}

static void errors(void) {
    MPI_Datatype t = MPI_INT, stale;
    int n;
    return_errors();
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Type_free(&t));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &t));
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_contiguous(1, MPI_INT, NULL));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Type_indexed(2, INTS(1, -1), INTS(0, 1), MPI_INT, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_indexed(2, NULL, INTS(0, 1), MPI_INT, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_contiguous_c((MPI_Count)1 << 62, MPI_INT, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_create_subarray(1, INTS(4), INTS(3), INTS(2), MPI_ORDER_C, MPI_INT, &t));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_create_subarray(1, INTS(4), INTS(1), INTS(2), -1, MPI_INT, &t));
    const int *block = INTS(MPI_DISTRIBUTE_BLOCK);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Type_create_darray(2, 0, 1, INTS(9), block, INTS(4), INTS(2), MPI_ORDER_C, MPI_INT, &t));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Type_create_darray(2, 2, 1, INTS(9), block, INTS(5), INTS(2), MPI_ORDER_C, MPI_INT, &t));
    MPI_Type_dup(MPI_INT, &t);
    stale = t;
    MPI_Type_free(&t);
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Type_size(stale, &n));
}

/* Nesting has a limit, but duplicating does not. */
static void depth(void) {
    MPI_Datatype t, next;
    int levels = 0, code;
    MPI_Type_dup(MPI_INT, &t);
    for (int i = 0; i < 100000; i++) {
        MPI_Type_dup(t, &next);
        MPI_Type_free(&t);
        t = next;
    }
    while ((code = MPI_Type_contiguous(1, t, &next)) == MPI_SUCCESS && levels++ < 5000) {
        MPI_Type_free(&t);
        t = next;
    }
    CHECK(levels == 1024 && class_of(code) == MPI_ERR_TYPE);
    MPI_Type_free(&t);
}

int main(void) {
    start();
    constructors();
    markers();
    large_sizes();
    errors();
    depth();
    return finish();
}
