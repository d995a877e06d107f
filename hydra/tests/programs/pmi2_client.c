/* Uses Slurm's PMI-2 library, and prints the size of the world. */
#include <slurm/pmi2.h>

#include "check.h"

int main(void) {
    int spawned, size, rank, appnum, length, found;
    char job[256], key[64], value[1024];
    OK(PMI2_Init(&spawned, &size, &rank, &appnum));
    CHECK(!spawned && appnum == 0);
    OK(PMI2_Job_GetId(job, sizeof job));

    sprintf(key, "key-%d", rank);
    OK(PMI2_KVS_Put(key, key));
    OK(PMI2_KVS_Fence());
    sprintf(key, "key-%d", (rank + 1) % size);
    OK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length));
    CHECK(!strcmp(key, value));
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, "absent", value, sizeof value, &length) != 0);

    OK(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found));
    CHECK(found && !strncmp(value, "(vector,", 8));
    if (!strcmp(getenv("MPI_LOCALRANKID"), "1")) OK(PMI2_Info_PutNodeAttr("shared", "a b"));
    OK(PMI2_Info_GetNodeAttr("shared", value, sizeof value, &found, 1));
    CHECK(found && !strcmp(value, "a b"));

    OK(PMI2_Nameserv_publish(key, NULL, "port"));
    OK(PMI2_Nameserv_lookup(key, NULL, value, sizeof value));
    CHECK(!strcmp(value, "port"));
    OK(PMI2_Nameserv_unpublish(key, NULL));
    if (rank == 0) printf("world of %d\n", size);
    return PMI2_Finalize();
}
