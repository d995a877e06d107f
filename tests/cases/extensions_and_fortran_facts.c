/* ranks: 2. 16-bit floats add up, GPU calls find no GPU, and Fortran's facts agree with its datatypes. */
#include "check.h"
#include <stdint.h>

/* The three arguments are the bits of those numbers. */
static void sums(MPI_Datatype type, uint16_t one, uint16_t two, uint16_t three) {
    uint16_t values[37];
    for (int i = 0; i < 37; i++) values[i] = rank ? one : two;
    MPI_Allreduce(MPI_IN_PLACE, values, 37, type, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < 37; i++) CHECK(values[i] == three);
    values[0] = rank ? one : two | 0x8000;
    MPI_Allreduce(MPI_IN_PLACE, values, 1, type, MPI_MAX, MPI_COMM_WORLD);
    CHECK(values[0] == one);
}

static void fortran_facts(void) {
    MPI_Info info;
    char text[8];
    int length = sizeof text, flag = 0, keys = 0;
    int64_t yes = -1, no = -1;
    MPI_Abi_get_fortran_info(&info);
    MPI_Info_get_nkeys(info, &keys);
    MPI_Info_get_string(info, "mpi_double_precision_size", &length, text, &flag);
    CHECK(keys == 23 && flag && strcmp(text, "8") == 0);
    CHECK_ERROR(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
    MPI_Info_free(&info);
    CHECK(MPI_Abi_get_fortran_booleans(8, &yes, &no, &flag) == MPI_SUCCESS && flag && yes == 1 && no == 0);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Abi_get_fortran_booleans(3, &yes, &no, &flag));
    CHECK_ERROR(MPI_ERR_ABI, MPI_Abi_set_fortran_booleans(8, &yes, &no));
}

int main(void) {
    start();
    return_errors();
    fortran_facts();
    sums(MPI_REAL2, 0x3c00, 0x4000, 0x4200);
#ifndef MPI_ABI_VERSION
    sums(MPIX_C_FLOAT16, 0x3c00, 0x4000, 0x4200);
    sums(MPIX_BFLOAT16, 0x3f80, 0x4000, 0x4040);

    int x = 0, flag = 1;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK(!MPIX_Query_cuda_support() && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
    CHECK(MPIX_GPU_query_support(0, &flag) == MPI_SUCCESS && !flag);
#define REFUSED(name, ...) \
    CHECK_ERROR(MPI_ERR_OTHER, name(__VA_ARGS__)); \
    CHECK_ERROR(MPI_ERR_OTHER, name##_c(__VA_ARGS__))
    REFUSED(MPIX_Send_enqueue, &x, 1, MPI_INT, 0, 0, world);
    REFUSED(MPIX_Recv_enqueue, &x, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    REFUSED(MPIX_Isend_enqueue, &x, 1, MPI_INT, 0, 0, world, &request);
    REFUSED(MPIX_Irecv_enqueue, &x, 1, MPI_INT, 0, 0, world, &request);
    REFUSED(MPIX_Allreduce_enqueue, &x, &flag, 1, MPI_INT, MPI_SUM, world);
    CHECK_ERROR(MPI_ERR_OTHER, MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_ERR_OTHER, MPIX_Waitall_enqueue(1, &request, MPI_STATUSES_IGNORE));
#else
    /* The standard ABI's library keeps the removed calls, which its header does not declare. */
    int MPI_Type_extent(MPI_Datatype, MPI_Aint *);
    MPI_Aint extent = 0;
    CHECK(MPI_Type_extent(MPI_DOUBLE, &extent) == MPI_SUCCESS && extent == sizeof(double));
#endif
    return finish();
}
