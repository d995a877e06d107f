/* ranks: 2. Spawns that succeed, and spawns that fail on every rank, leave no descriptor open. */
#include <dirent.h>
#include <unistd.h>

#include "check.h"

static int descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void talk(MPI_Comm link) {
    int out[2] = {rank, rank}, in[2];
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, link);
    CHECK(in[0] == 0 && in[1] == 1);
    MPI_Comm_disconnect(&link);
}

static void spawn(char *program) {
    MPI_Comm link;
    int codes[2] = {-1, -1};
    CHECK_ERROR(MPI_ERR_SPAWN, MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link, codes));
    CHECK(link == MPI_COMM_NULL && codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN);
    CHECK(MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link, codes) == MPI_SUCCESS);
    talk(link);
}

int main(int argc, char **argv) {
    MPI_Comm link;
    int flag;
    start();
    MPI_Comm_get_parent(&link);
    if (link != MPI_COMM_NULL) return talk(link), MPI_Finalize() || bad;
    return_errors();
    CHECK_ERROR(MPI_ERR_ROOT, MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 2, MPI_COMM_WORLD, &link, NULL));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, -argc, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link, NULL));
    spawn(argv[0]);
    /* The first long wait takes two more, and so does UDP's watch on the other rank. */
    int allowed = descriptors() + 4;
    for (int round = 0; round < 10; round++) spawn(argv[0]);
    /* A child's connection goes once the child has ended. */
    for (double start = MPI_Wtime(); descriptors() > allowed && MPI_Wtime() < start + 30; usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(descriptors() <= allowed);
    return finish();
}
