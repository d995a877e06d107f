/* ranks: 5. Every way to make an intracommunicator gives the right members, hints and handler. */
#include "check.h"

static int compare(MPI_Comm a, MPI_Comm b) {
    int result = -1;
    MPI_Comm_compare(a, b, &result);
    return result;
}

/* Checks the rank, the size, and that messages flow; then frees it. */
static void check_and_free(MPI_Comm comm, int want_rank, int want_size) {
    int own, count, sum;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &count);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(own == want_rank && count == want_size && sum == count * (count - 1) / 2);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_rank(comm, NULL));
    CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && comm == MPI_COMM_NULL);
}

static int allows_overtaking(MPI_Comm comm) {
    char value[8];
    int length = sizeof value, found;
    MPI_Info used;
    MPI_Comm_get_info(comm, &used);
    MPI_Info_get_string(used, "mpi_assert_allow_overtaking", &length, value, &found);
    MPI_Info_free(&used);
    return found && !strcmp(value, "true");
}

static void check_duplicates(void) {
    char name[MPI_MAX_OBJECT_NAME], too_long[MPI_MAX_OBJECT_NAME + 9] = "";
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Info info;
    int length;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");

    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    CHECK(compare(comm, comm) == MPI_IDENT && compare(comm, MPI_COMM_WORLD) == MPI_CONGRUENT);
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK(!strcmp(name, "MPI_COMM_WORLD") && length == 14);
    memset(too_long, 'n', sizeof too_long - 1);
    MPI_Comm_set_name(comm, too_long);
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && !name[length]);

    /* Neither names nor hints pass to a duplicate. */
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_get_name(copy, name, &length);
    CHECK(length == 0 && allows_overtaking(comm) && !allows_overtaking(copy));
    MPI_Comm_set_info(copy, info);
    CHECK(allows_overtaking(copy));
    check_and_free(copy, rank, size);

    MPI_Comm_idup_with_info(comm, info, &copy, &request);
    MPI_Info_free(&info);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(allows_overtaking(copy));
    check_and_free(copy, rank, size);
    check_and_free(comm, rank, size);
}

static void check_splits(void) {
    MPI_Comm comm;
    MPI_Info info;
    MPI_Comm_split(MPI_COMM_WORLD, 7, -rank, &comm);
    CHECK(compare(comm, MPI_COMM_WORLD) == MPI_SIMILAR && compare(comm, MPI_COMM_SELF) == MPI_UNEQUAL);
    check_and_free(comm, size - 1 - rank, size);
    MPI_Comm_split(MPI_COMM_WORLD, rank ? rank % 2 : MPI_UNDEFINED, 0, &comm);
    if (rank) check_and_free(comm, (rank - 1) / 2, 2);
    else CHECK(comm == MPI_COMM_NULL);

    /* Ranks share memory if they are on one host, unless the settings leave shm out. */
    char hosts[size][MPI_MAX_PROCESSOR_NAME];
    const char *transports = getenv("OXMPI_TRANSPORT_INCLUDE");
    int name_length, before = 0, near = 0;
    MPI_Get_processor_name(hosts[rank], &name_length);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, hosts, sizeof hosts[0], MPI_CHAR, MPI_COMM_WORLD);
    for (int other = 1; other < size; other++)
        if (other == rank || (!strcmp(hosts[other], hosts[rank]) && (!transports || strstr(transports, "shm"))))
            near++, before += other < rank;
    int with_first = rank == 0 || (!strcmp(hosts[0], hosts[rank]) && (!transports || strstr(transports, "shm")));
    MPI_Comm_split_type(MPI_COMM_WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    if (rank) check_and_free(comm, before, near);
    else CHECK(comm == MPI_COMM_NULL);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    check_and_free(comm, before + (rank && with_first), near + with_first);
    MPI_Info_set(info, "mpi_hw_resource_type", "teapot");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Info_free(&info);
}

static void check_groups(void) {
    const int members[] = {3, 1};
    MPI_Group world, pair;
    MPI_Comm made[3];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, members, &pair);
    MPI_Comm_create(MPI_COMM_WORLD, pair, &made[0]);
    MPI_Comm_create_group(MPI_COMM_WORLD, rank % 2 ? pair : MPI_GROUP_EMPTY, 9, &made[1]);
    MPI_Comm_create_from_group(rank % 2 ? pair : MPI_GROUP_EMPTY, "pair", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made[2]);
    for (int i = 0; i < 3; i++) {
        if (rank % 2) check_and_free(made[i], rank == 1, 2);
        else CHECK(made[i] == MPI_COMM_NULL);
    }
    CHECK_ERROR(MPI_ERR_GROUP, MPI_Comm_create(MPI_COMM_SELF, world, made));
    CHECK_ERROR(MPI_ERR_TAG, MPI_Comm_create_group(MPI_COMM_WORLD, world, -5, made));
    MPI_Group_free(&pair);
    MPI_Group_free(&world);
}

int main(void) {
    MPI_Comm comm = MPI_COMM_WORLD;
    start();
    return_errors();
    check_duplicates();
    check_splits();
    check_groups();
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_free(&comm));
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_dup(MPI_COMM_NULL, &comm));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_split(MPI_COMM_WORLD, -3, 0, &comm));
    CHECK_ERROR(MPI_ERR_GROUP, MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_NULL, &comm));
    return finish();
}
