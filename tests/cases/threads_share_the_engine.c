/* ranks: 3. Threads send, receive, run collectives and make communicators at once, and wake each other. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 150, LONGEST = 50000 };
static MPI_Comm comms[THREADS];
static atomic_int wrong;

static void *work(void *argument) {
    int thread = (int)((MPI_Comm *)argument - comms), left = (rank + size - 1) % size;
    int *out = malloc(LONGEST * sizeof *out), *in = malloc(LONGEST * sizeof *in);
    for (int round = 0; round < ROUNDS; round++) {
        int len = 1 + (LONGEST - 1) / (1 << round % 16), mine = rank + thread, sum;
        MPI_Request requests[2];
        MPI_Message message;
        MPI_Comm copy;
        for (int i = 0; i < len; i++) out[i] = i + mine;
        MPI_Isend(out, len, MPI_INT, (rank + 1) % size, thread, MPI_COMM_WORLD, &requests[0]);
        MPI_Comm_dup(comms[thread], &copy);
        MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, copy, &requests[1]);
        MPI_Comm_free(&copy);
        MPI_Mprobe(MPI_ANY_SOURCE, thread, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, len, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_SUM, comms[thread]);
        for (int i = 0; i < len; i++) wrong += in[i] != i + left + thread;
        wrong += sum != 3 + 3 * thread || mine != sum;
    }
    free(out), free(in);
    return NULL;
}

static int on_query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int on_free(void *state) { return (void)state, MPI_SUCCESS; }
static int on_cancel(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

/* Each pause lets the main thread fall asleep. */
static void *wake_main(void *argument) {
    MPI_Request *requests = argument;
    usleep(50000);
    MPI_Grequest_complete(requests[0]);
    usleep(50000);
    MPI_Cancel(&requests[1]);
    usleep(50000);
    MPI_Ssend(&rank, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    MPI_Request requests[3], copies[3];
    int words[3];
    start_threaded(MPI_THREAD_MULTIPLE);
    MPI_Grequest_start(on_query, on_free, on_cancel, NULL, &requests[0]);
    for (int i = 1; i < 3; i++) MPI_Irecv(&words[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    memcpy(copies, requests, sizeof copies);
    pthread_create(threads, NULL, wake_main, copies);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    pthread_join(threads[0], NULL);
    CHECK(words[2] == rank);

    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &comms[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(wrong == 0);
    return finish();
}
