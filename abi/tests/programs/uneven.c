/* Scenes for the profiler, on 4 ranks. In each it is known who is late and what is sent. */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
static char data[4000], more[4 * 4000];

static void delay(int late) {
    if (rank == late) nanosleep(&(struct timespec){.tv_nsec = 400000000}, NULL);
}

/* The ranks wait in pairs, and then all wait for rank 2 on a communicator with a name. */
static void waits(void) {
    MPI_Request requests[2];
    MPI_Barrier(WORLD);
    delay(1);
    delay(3);
    if (rank == 0) MPI_Recv(data, 8, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(data, 8, MPI_BYTE, 0, 0, WORLD);
    if (rank == 2) MPI_Ssend(data, 8, MPI_BYTE, 3, 0, WORLD);
    if (rank == 3) MPI_Recv(data, 8, MPI_BYTE, 2, 0, WORLD, MPI_STATUS_IGNORE);

    MPI_Barrier(WORLD);
    delay(0);
    if (rank == 0) {
        for (int to = 1; to < 4; to++) MPI_Send(data, 8, MPI_BYTE, to, 1, WORLD);
    } else if (rank == 1) {
        for (int i = 0; i < 2; i++) MPI_Irecv(more + 8 * i, 8, MPI_BYTE, 2 * i, 1, WORLD, &requests[i]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 2) {
        MPI_Send(data, 8, MPI_BYTE, 1, 1, WORLD);
        MPI_Irecv(data, 8, MPI_BYTE, 0, 1, WORLD, requests);
        for (int done = 0; !done;) MPI_Test(requests, &done, MPI_STATUS_IGNORE);
    } else {
        MPI_Message message;
        MPI_Mprobe(0, 1, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(data, 8, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    }

    MPI_Comm backwards;
    MPI_Comm_split(WORLD, 0, -rank, &backwards);
    MPI_Barrier(backwards);
    MPI_Comm_set_name(backwards, "solver");
    delay(2);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_MAX, backwards);
    MPI_Comm_free(&backwards);
}

static void shift(int bytes) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Sendrecv(data, bytes, MPI_BYTE, next, 0, more, bytes, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Each rank sends 4,008 bytes to the next, and accesses 300 of the rank opposite in two windows. */
static void traffic(void) {
    shift(8);
    MPI_Pcontrol(0);
    shift(77);
    MPI_Pcontrol(2);
    shift(77);
    MPI_Pcontrol(1);
    shift(4000);

    MPI_Request request;
    MPI_Igather(data, 4000, MPI_BYTE, more, 4000, MPI_BYTE, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Win windows[2];
    char *base;
    MPI_Win_allocate(150, 1, MPI_INFO_NULL, WORLD, &base, &windows[0]);
    MPI_Win_create(more, 150, 1, MPI_INFO_NULL, WORLD, &windows[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Win_fence(0, windows[i]);
        MPI_Put(data, 100, MPI_BYTE, rank ^ 2, 0, 100, MPI_BYTE, windows[i]);
        MPI_Get(data + 100, 50, MPI_BYTE, rank ^ 2, 100, 50, MPI_BYTE, windows[i]);
        MPI_Win_fence(0, windows[i]);
        MPI_Win_free(&windows[i]);
    }
}

static void *converse(void *argument) {
    int tag = *(int *)argument, word = 0;
    for (int i = 0; i < 100; i++) {
        MPI_Send(&word, 1, MPI_INT, rank ^ 1, tag, WORLD);
        MPI_Recv(&word, 1, MPI_INT, rank ^ 1, tag, WORLD, MPI_STATUS_IGNORE);
    }
    return NULL;
}

/* Far more calls than a timeline holds, three more threads, and a child whose calls are not the rank's. */
static void many(void) {
    pthread_t threads[3];
    int tags[3] = {0, 1, 2}, flag;
    if (fork() == 0) _exit(MPI_Initialized(&flag));
    wait(NULL);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, converse, &tags[i]);
    for (int i = 0; i < 100000; i++) MPI_Comm_size(WORLD, &size);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

/* Rank 3 is killed while the others wait for it. */
static void crash(void) {
    shift(8);
    MPI_Barrier(WORLD);
    delay(3);
    if (rank == 3) raise(SIGKILL);
    MPI_Recv(data, 8, MPI_BYTE, 3, 1, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (!strcmp(argv[1], "waits")) waits();
    if (!strcmp(argv[1], "traffic")) traffic();
    if (!strcmp(argv[1], "many")) many();
    if (!strcmp(argv[1], "crash")) crash();
    return MPI_Finalize();
}
