/* ranks: 2. A timer's handler gets the right rank and size, whichever call it interrupts. */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "check.h"

static MPI_Comm reversed;
static volatile sig_atomic_t ticks, wrong;

static void on_tick(int unused) {
    int in_world, in_reversed, ranks, is_initialized;
    (void)unused;
    MPI_Comm_rank(MPI_COMM_WORLD, &in_world);
    MPI_Comm_rank(reversed, &in_reversed);
    MPI_Comm_size(reversed, &ranks);
    MPI_Initialized(&is_initialized);
    wrong |= in_world != rank || in_reversed != size - 1 - rank || ranks != size || !is_initialized;
    ticks++;
}

/* Messages flow, and the table of communicators grows and shrinks, for some hundreds of ticks. */
static void work(void) {
    ticks = 0;
    for (int is_done = 0; !is_done;) {
        MPI_Comm copies[80];
        for (int i = 0; i < 80; i++) {
            int word = i;
            MPI_Comm_dup(MPI_COMM_SELF, &copies[i]);
            MPI_Sendrecv_replace(&word, 1, MPI_INT, 0, 0, 0, 0, copies[i], MPI_STATUS_IGNORE);
            CHECK(word == i);
        }
        for (int i = 0; i < 80; i++) MPI_Comm_free(&copies[i]);
        is_done = ticks >= 500;
        MPI_Allreduce(MPI_IN_PLACE, &is_done, 1, MPI_INT, MPI_LAND, reversed);
    }
}

static void *use_mpi(void *unused) { return MPI_Barrier(MPI_COMM_SELF), unused; }

int main(void) {
    start_threaded(MPI_THREAD_MULTIPLE);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    work();
    /* The lock is of another kind once a second thread has used it. */
    pthread_t thread;
    pthread_create(&thread, NULL, use_mpi, NULL);
    pthread_join(thread, NULL);
    work();
    signal(SIGALRM, SIG_IGN);
    CHECK(!wrong);

    MPI_Comm freed = reversed;
    MPI_Comm_free(&reversed);
    return_errors();
    CHECK_ERROR(MPI_ERR_COMM, MPI_Comm_size(freed, &size));
    return finish();
}
