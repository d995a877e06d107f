/* Checks that starting MPI leaves signals alone, and says which vendor libraries
 * it has loaded. With an argument, ranks 0 and 1 then talk for ever. */
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct state {
    void *handlers[32];
};

static struct state look(void) {
    struct state state = {0};
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        if (!sigaction(signal, NULL, &action)) state.handlers[signal] = (void *)action.sa_handler;
    }
    return state;
}

static void swap(int rank) {
    static char out[1 << 20], in[1 << 20];
    MPI_Sendrecv(out, sizeof out, MPI_BYTE, !rank, 0, in, sizeof in, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank;
    struct state before = look();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    swap(rank);
    struct state after = look();
    if (rank == 0) {
        for (int signal = 1; signal < 32; signal++)
            if (before.handlers[signal] != after.handlers[signal]) printf("signal %d is taken\n", signal);
        if (dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD)) puts("ucx is loaded");
        if (dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD)) puts("ofi is loaded");
        puts("started");
        fflush(stdout);
    }
    while (argc > 1) {
        swap(rank);
        usleep(10000);
    }
    return MPI_Finalize();
}
