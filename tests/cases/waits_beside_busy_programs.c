/* ranks: 3. Waits and loops of tests still end, with the right data, when other programs take every yield. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 300, LONG = 100000 };
static int out[LONG], in[LONG];
static atomic_int is_over;

/* It never calls MPI, so the library cannot tell it from another program. */
static void *keep_busy(void *unused) {
    while (!is_over) {}
    return unused;
}

static void pass_around(int round) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size, count = round % 10 ? 1 : LONG;
    MPI_Request requests[2];
    out[count - 1] = round + rank;
    MPI_Irecv(in, count, MPI_INT, last, 0, WORLD, &requests[0]);
    MPI_Isend(out, count, MPI_INT, next, 0, WORLD, &requests[1]);
    for (int is_done = round % 2; !is_done;) MPI_Testall(2, requests, &is_done, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in[count - 1] == round + last);
}

/* The target of a created window answers by messages. */
static void count_on_rank_0(MPI_Win window) {
    int one = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock(0, window);
}

int main(void) {
    start();
    /* All ranks and busy threads then share a core, however many the host has. */
    cpu_set_t cpus;
    int cpu = sched_getcpu(), total = 0;
    MPI_Bcast(&cpu, 1, MPI_INT, 0, WORLD);
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    pthread_t busy;
    if (rank == 0) CHECK(pthread_create(&busy, NULL, keep_busy, NULL) == 0);

    MPI_Win window;
    MPI_Win_create(&total, sizeof total, sizeof total, MPI_INFO_NULL, WORLD, &window);
    for (int round = 0; round < ROUNDS; round++) {
        int sum;
        pass_around(round);
        count_on_rank_0(window);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == round * size);
    }
    MPI_Win_free(&window);
    CHECK(total == (rank == 0 ? ROUNDS * size : 0));

    is_over = 1;
    if (rank == 0) pthread_join(busy, NULL);
    return finish();
}
