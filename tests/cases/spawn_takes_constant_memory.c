/* ranks: 2. A parent forgets the jobs that have ended, and only those. */
#include <malloc.h>
#include <unistd.h>

#include "check.h"

enum { SPAWNS = 10, CHILDREN = 2, LONG = 20000, BYTES_PER_CHILD = 32 };

static MPI_Comm spawn(char *program, char *role) {
    MPI_Comm link;
    MPI_Comm_spawn(program, (char *[]){role, NULL}, CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link, MPI_ERRCODES_IGNORE);
    return link;
}

/* Each rank swaps a long message with each of the other job. The parent's first rank picks its content. */
static void talk(MPI_Comm link, int is_parent) {
    static int out[CHILDREN][LONG], in[CHILDREN][LONG], round;
    round += is_parent;
    MPI_Bcast(&round, 1, MPI_INT, !is_parent ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, link);
    for (int peer = 0; peer < CHILDREN; peer++)
        for (int i = 0; i < LONG; i++) out[peer][i] = round + 3 * rank + 7 * peer + i;
    MPI_Alltoall(out, LONG, MPI_INT, in, LONG, MPI_INT, link);
    for (int peer = 0; peer < CHILDREN; peer++)
        for (int i = 0; i < LONG; i++) CHECK(in[peer][i] == round + 3 * peer + 7 * rank + i);
}

static void await_file(const char *name) {
    int flag;
    for (; access(name, F_OK); usleep(1000)) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
}

static int child(MPI_Comm link, const char *role) {
    if (!strcmp(role, "late")) {
        /* Its parent has long freed the communicator, which makes this message harmless. */
        await_file("go");
        MPI_Send(NULL, 0, MPI_INT, rank, 0, link);
        MPI_Finalize();
        return fclose(fopen(rank ? "sent1" : "sent0", "w"));
    }
    if (strcmp(role, "silent")) talk(link, 0);
    if (!strcmp(role, "lasting")) talk(link, 0);
    strcmp(role, "freed") ? MPI_Comm_disconnect(&link) : MPI_Comm_free(&link);
    return MPI_Finalize() || bad;
}

static long heap(void) {
    struct mallinfo2 now = mallinfo2();
    return now.uordblks + now.hblkhd;
}

/* UCX and libfabric keep a little of their own for each peer that they have had. */
static int vendor_keeps_peers(void) {
    const char *transports = getenv("OXMPI_TRANSPORT_INCLUDE");
    return transports && (strstr(transports, "ucx") || strstr(transports, "ofi"));
}

/* Runs one short job, none of whose processes may be taken for a member of `kept`. */
static void run_job(char *program, char *role, MPI_Group kept) {
    MPI_Comm link = spawn(program, role);
    MPI_Group children, common;
    MPI_Comm_remote_group(link, &children);
    MPI_Group_intersection(children, kept, &common);
    CHECK(common == MPI_GROUP_EMPTY);
    MPI_Group_free(&children);
    if (strcmp(role, "silent")) talk(link, 1);
    strcmp(role, "freed") ? MPI_Comm_disconnect(&link) : MPI_Comm_free(&link);
}

int main(int argc, char **argv) {
    MPI_Comm link;
    MPI_Group kept;
    /* Blocks in the allocator's caches would count as used. */
    if (!getenv("HAS_NO_CACHES")) {
        setenv("HAS_NO_CACHES", "1", 1);
        setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
        return execv("/proc/self/exe", argv);
    }
    start();
    MPI_Comm_get_parent(&link);
    if (link != MPI_COMM_NULL) return child(link, argv[argc - 1]);

    MPI_Comm lasting = spawn(argv[0], "lasting"), late = spawn(argv[0], "late");
    talk(lasting, 1);
    MPI_Comm_free(&late);
    link = spawn(argv[0], "silent");
    MPI_Comm_remote_group(link, &kept);
    MPI_Comm_disconnect(&link);

    /* Buffers grow now and then, as does the room for children that are slow to end. A leak grows in every batch. */
    int steady = 0, least = 0;
    for (int batch = 0; batch < 20 && least < 3; batch++) {
        long before = heap();
        for (int i = 0; i < SPAWNS; i++) run_job(argv[0], (char *[]){"talking", "silent", "freed"}[i % 3], kept);
        steady += heap() - before < SPAWNS * CHILDREN * BYTES_PER_CHILD || vendor_keeps_peers();
        MPI_Allreduce(&steady, &least, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    CHECK(least >= 3);

    talk(lasting, 1);
    MPI_Comm_disconnect(&lasting);
    fclose(fopen("go", "w"));
    await_file("sent0");
    await_file("sent1");
    MPI_Group_free(&kept);
    return finish();
}
