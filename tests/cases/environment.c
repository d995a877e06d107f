/* ranks: 2. Start and end, threads, versions, clocks, names and memory. */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "check.h"

static void check_stage(int initialized, int finalized) {
    int flag = -1;
    CHECK(MPI_Initialized(&flag) == MPI_SUCCESS && flag == initialized);
    CHECK(MPI_Finalized(&flag) == MPI_SUCCESS && flag == finalized);
}

static void *ask_if_main(void *flag) {
    MPI_Is_thread_main(flag);
    return NULL;
}

static void check_versions(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length;
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Get_library_version(text, &length);
    CHECK(length == (int)strlen(text) && strstr(text, "oxmpi " OXMPI_VERSION) == text);
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
#else
    CHECK(major == -1 && minor == -1);
#endif
}

static void check_memory(void) {
    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    CHECK(MPI_Alloc_mem(100, info, &memory) == MPI_SUCCESS && (uintptr_t)memory % 65536 == 0);
    memset(memory, 1, 100);
    CHECK(MPI_Free_mem(memory) == MPI_SUCCESS);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "100");
    CHECK_ERROR(MPI_ERR_INFO_VALUE, MPI_Alloc_mem(100, info, &memory));
    MPI_Info_free(&info);
    CHECK(MPI_Alloc_mem(0, MPI_INFO_NULL, &memory) == MPI_SUCCESS && MPI_Free_mem(memory) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory));
    CHECK_ERROR(MPI_ERR_NO_MEM, MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &memory));
}

int main(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME], value[8];
    int flag, length;
    pthread_t other;
    MPI_Info info;

    check_stage(0, 0);
    check_versions();
    start_threaded(MPI_THREAD_MULTIPLE);
    return_errors();
    check_stage(1, 0);
    CHECK_ERROR(MPI_ERR_OTHER, MPI_Init(NULL, NULL));

    CHECK(MPI_Query_thread(&flag) == MPI_SUCCESS && flag == MPI_THREAD_MULTIPLE);
    CHECK(MPI_Is_thread_main(&flag) == MPI_SUCCESS && flag);
    pthread_create(&other, NULL, ask_if_main, &flag);
    pthread_join(other, NULL);
    CHECK(!flag);

    double before = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() - before >= 0.002 && MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    MPI_Get_processor_name(name, &length);
    gethostname(host, sizeof host);
    CHECK(!strcmp(name, host) && length == (int)strlen(host));

    MPI_Abi_get_info(&info);
    length = sizeof value;
    MPI_Info_get_string(info, "mpi_count_size", &length, value, &flag);
    CHECK(flag && atoi(value) == sizeof(MPI_Count));
    MPI_Info_free(&info);
    MPI_Get_hw_resource_info(&info);
    length = sizeof value;
    MPI_Info_get_string(info, "hwloc://Machine", &length, value, &flag);
    CHECK(flag && !strcmp(value, "true"));
    MPI_Info_free(&info);

    check_memory();
    CHECK(MPI_Pcontrol(1, "anything") == MPI_SUCCESS);
    MPI_Finalize();
    check_stage(1, 1);
    check_versions();
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
