/* ranks: 2. Puts and gets reach the program's own memory, in order, while its rank stays outside MPI or is even stopped. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

enum { INTS = 100000, ROUNDS = 600 };
static int exposed[INTS], values[INTS], seen[INTS];
static MPI_Win win;

static void put_and_get(int round, int at, int count) {
    for (int i = 0; i < count; i++) values[i] = round + i, seen[i] = -1;
    MPI_Put(values, count, MPI_INT, 1, at, count, MPI_INT, win);
    MPI_Win_flush(1, win);
    MPI_Get(seen, count, MPI_INT, 1, at, count, MPI_INT, win);
    MPI_Win_flush(1, win);
    CHECK(memcmp(values, seen, count * sizeof *seen) == 0);
}

/* Accumulates and scattered accesses are always messages, and must agree with the copies. */
static void mix_the_ways(void) {
    MPI_Datatype shifted, spaced;
    MPI_Type_create_hindexed_block(1, 2, (MPI_Aint[]){12}, MPI_INT, &shifted);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&shifted), MPI_Type_commit(&spaced);
    for (int round = 0; round < ROUNDS; round++) {
        int pair[] = {round, -round}, one = 1;
        put_and_get(round, round, round % 50 ? 1 + round % 7 : INTS - ROUNDS);
        MPI_Put(pair, 2, MPI_INT, 1, 4, 1, shifted, win);
        MPI_Win_flush(1, win);
        if (round % 100 == 0) usleep(5000);
        MPI_Accumulate(&one, 1, MPI_INT, 1, 7, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_flush(1, win);
        MPI_Get(seen, 2, MPI_INT, 1, 7, 2, MPI_INT, win);
        MPI_Get(seen + 2, 2, MPI_INT, 1, 6, 1, spaced, win);
        MPI_Win_flush(1, win);
        CHECK(seen[0] == round + 1 && seen[1] == -round && seen[3] == -round);
    }
    MPI_Type_free(&shifted), MPI_Type_free(&spaced);
}

static volatile pid_t stopped;

static void resume(int signal) { kill(stopped, SIGCONT), stopped = 0; }

/* The first flush almost always has to wake the target's progress thread. If not, an alarm ends the try. */
static int reaches_a_stopped_target(pid_t target) {
    usleep(100000);
    MPI_Accumulate(values, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_flush(1, win);
    kill(stopped = target, SIGSTOP);
    signal(SIGALRM, resume), alarm(3);
    usleep(20000);
    for (int round = 0; round < 20; round++) put_and_get(round, round, 1 + 50 * round);
    alarm(0), signal(SIGALRM, SIG_DFL);
    kill(target, SIGCONT);
    return stopped != 0;
}

int main(void) {
    start();
    long target[] = {getpid(), (long)exposed};
    MPI_Bcast(target, 2, MPI_LONG, 1, MPI_COMM_WORLD);
    struct iovec own = {seen, 1}, other = {(void *)target[1], 1};
    int may_copy = is_one_host() && process_vm_readv(target[0], &own, 1, &other, 1, 0) == 1;
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int assertion = 0; assertion <= MPI_MODE_NOCHECK; assertion += MPI_MODE_NOCHECK) {
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, assertion, win);
            mix_the_ways();
            int tries = 5;
            while (may_copy && tries > 0 && !reaches_a_stopped_target(target[0])) tries--;
            CHECK(tries > 0);
            MPI_Win_unlock(1, win);
            fclose(fopen("reached", "w"));
        }
        while (rank == 1 && remove("reached") != 0) usleep(1000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);
    return finish();
}
