/* ranks: 2. Spawned jobs get their arguments, and every constructor works over two jobs and over three. */
#include <unistd.h>

#include "across_jobs.h"

#define AWKWARD "two words;\nendcmd\n%41"

static void spawn_first(char *program, MPI_Comm *children) {
    char *commands[] = {program, program}, *first[] = {"first", AWKWARD, "", NULL}, *second[] = {"first", NULL};
    char **argvs[] = {first, second};
    int counts[] = {1, 2}, codes[] = {-1, -1, -1, -1}, n;
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "wdir", "/");
    if (rank == 1) MPI_Comm_spawn_multiple(2, commands, argvs, counts, infos, 1, MPI_COMM_WORLD, children, codes);
    else MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, 1, MPI_COMM_WORLD, children, codes);
    MPI_Info_free(&infos[1]);
    MPI_Comm_remote_size(*children, &n);
    CHECK(n == 3 && codes[0] == MPI_SUCCESS && codes[2] == MPI_SUCCESS && codes[3] == -1);
}

static void check_arrival(int argc, char **argv, MPI_Comm parent) {
    char text[MPI_MAX_OBJECT_NAME + 4096];
    int len, *appnum, found;
    MPI_Comm_get_name(parent, text, &len);
    CHECK(!strcmp(text, "MPI_COMM_PARENT"));
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
    CHECK(found && *appnum == (rank > 0));
    if (rank == 0) CHECK(argc == 4 && !strcmp(argv[2], AWKWARD) && !*argv[3]);
    else CHECK(argc == 2 && !strcmp(getcwd(text, sizeof text), "/"));
}

int main(int argc, char **argv) {
    MPI_Comm parent, first = MPI_COMM_NULL, second, family, three;
    start();
    MPI_Comm_get_parent(&parent);
    int is_root = parent == MPI_COMM_NULL, is_second = argc == 1 && !is_root;
    if (is_root) spawn_first(argv[0], &first);
    else if (!is_second) check_arrival(argc, argv, first = parent);
    if (!is_second) {
        check_constructors(first);
        MPI_Intercomm_merge(first, !is_root, &family);
    }

    /* Only one parent knows the second job, until it leads the others to it. */
    second = is_second ? parent : MPI_COMM_NULL;
    if (is_root && rank == 0)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &second, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_create(is_second ? MPI_COMM_WORLD : family, 0, second, 0, 9, &three);
    check_constructors(three);

    MPI_Comm_disconnect(&three);
    if (second != MPI_COMM_NULL) MPI_Comm_disconnect(&second);
    if (!is_second) MPI_Comm_disconnect(&family), MPI_Comm_disconnect(&first);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    return is_root ? finish() : MPI_Finalize() || bad;
}
