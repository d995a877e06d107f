/* The time of a few calls on two ranks, for profile.sh. With an argument, it only sends that many
 * 8-byte messages to itself, for counting their instructions. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 9, CALLS = 100000 };

static int rank;
static double word;

static void ask_rank(void) { MPI_Comm_rank(MPI_COMM_WORLD, &rank); }

static void send_to_self_and_receive(void) {
    MPI_Send(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    MPI_Recv(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void ping_pong(void) {
    if (rank == 0) MPI_Send(&word, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&word, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(void) { MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD); }

/* Prints the nanoseconds for each of a step's `calls`, in the quickest round. */
static void measure(const char *name, void (*step)(void), int calls) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int i = 0; i < CALLS; i++) step();
        double time = MPI_Wtime() - start;
        if (time < best) best = time;
    }
    if (rank == 0) printf("%s %.1f\n", name, best * 1e9 / CALLS / calls);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    ask_rank();
    if (argc > 1) {
        for (int left = atoi(argv[1]); left > 0; left--) send_to_self_and_receive();
    } else {
        measure("MPI_Comm_rank", ask_rank, 1);
        measure("send-or-receive-to-self", send_to_self_and_receive, 2);
        measure("ping-pong-one-way", ping_pong, 2);
        measure("MPI_Allreduce", allreduce, 1);
    }
    return MPI_Finalize();
}
