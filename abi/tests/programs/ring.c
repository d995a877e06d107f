/* Passes checked bytes round a ring: ring BYTES [pause|flood].
 * pause: after the first lap, each rank writes its process id to pid.RANK and waits in a receive,
 *        until the file "go" lets rank 0 start a second lap.
 * flood: as pause, but rank 0 sends 40 MiB in eager messages and rank 1 reads none until "go-1". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FLOOD = 640, PIECE = 64 << 10 };
static int rank, size;

static void await_file(const char *name) {
    while (access(name, F_OK)) usleep(20000);
}

static void send_to(int to, int bytes, int seed) {
    unsigned char *data = malloc(bytes);
    for (int i = 0; i < bytes; i++) data[i] = (i + seed) % 251;
    MPI_Send(data, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    free(data);
}

static void receive_from(int from, int bytes, int seed) {
    unsigned char *data = malloc(bytes);
    MPI_Recv(data, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < bytes; i++)
        if (data[i] != (i + seed) % 251) MPI_Abort(MPI_COMM_WORLD, 3);
    free(data);
}

static void lap(int bytes) {
    int before = (rank + size - 1) % size;
    if (rank > 0) receive_from(before, bytes, before);
    send_to((rank + 1) % size, bytes, rank);
    if (rank == 0) receive_from(before, bytes, before);
}

static void announce(void) {
    char draft[32], name[32];
    sprintf(draft, "draft.%d", rank);
    sprintf(name, "pid.%d", rank);
    FILE *file = fopen(draft, "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    rename(draft, name);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int bytes = atoi(argv[1]);
    lap(bytes);
    if (argc > 2) {
        announce();
        if (rank == 0) await_file("go");
        if (!strcmp(argv[2], "flood")) {
            if (rank == 1) await_file("go-1");
            for (int i = 0; i < FLOOD && rank == 0; i++) send_to(1, PIECE, i);
            for (int i = 0; i < FLOOD && rank == 1; i++) receive_from(0, PIECE, i);
        }
        lap(bytes);
    }
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
