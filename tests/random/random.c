/* Runs random MPI programs, and checks every byte against a model.
 *
 *   random SEED SECONDS THREADS [stop]
 *
 * Each thread of a rank has its own communicators. With "stop", each rank is stopped and resumed at
 * random. It prints the programs run and the resident memory after each tenth of the time, and then "ok". */
#define _GNU_SOURCE
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chance.h"

enum { PARTS = 10, MOST_THREADS = 8 };

static const int largest_bits = 20; /* of a message's length in words */
static int world_rank;
static _Thread_local long program_number;

/* The ranks that run one program. They draw alike from `shared`, and each in its own way from `own`. */
typedef struct {
    MPI_Comm comm;
    int rank, size;
    Chance shared, own;
} Team;

static void require(int holds, const char *what, const char *fault, long detail) {
    if (holds) return;
    fprintf(stderr, "rank %d, program %ld, %s: %s (%ld)\n", world_rank, program_number, what, fault, detail);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

#include "shape.h"

#include "collectives.h"
#include "messages.h"
#include "windows.h"

static Team team_of(MPI_Comm comm, uint64_t key) {
    Team team = {.comm = comm, .shared = {key}};
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    team.own.state = key_of(key, team.rank);
    return team;
}

/* A program is some steps on a communicator, or on the parts of a random split of it. */
static void run_program(MPI_Comm comm, uint64_t key) {
    Team team = team_of(comm, key);
    int is_split = one_in(&team.shared, 3);
    if (is_split) {
        int colour = below(&team.own, 1 + below(&team.shared, 2));
        MPI_Comm_split(comm, colour, below(&team.own, 100), &comm);
        team = team_of(comm, key_of(~key, colour));
    }
    for (int steps = 1 + below(&team.shared, 8); steps > 0; steps--) {
        Traffic *traffic = one_in(&team.shared, 2) ? start_traffic(&team) : NULL;
        for (int count = below(&team.shared, 4); count > 0; count--) collective(&team);
        if (one_in(&team.shared, 10)) use_window(&team);
        if (traffic) finish_traffic(traffic);
    }
    if (is_split) MPI_Comm_free(&comm);
}

typedef struct {
    MPI_Comm comm;
    uint64_t key;
    long programs;
    double until;
} Worker;

static void *work(void *argument) {
    Worker *worker = argument;
    for (int is_over = 0; !is_over;) {
        program_number = worker->programs++;
        run_program(worker->comm, key_of(worker->key, program_number));
        is_over = MPI_Wtime() > worker->until;
        MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MAX, worker->comm);
    }
    return NULL;
}

/* A child that stops and resumes this process: mostly for moments, and now and then for seconds. */
static pid_t start_stopper(uint64_t key, double seconds) {
    pid_t rank = getpid(), child = fork();
    if (child != 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (Chance chance = {key};;) {
        usleep(below(&chance, 400000));
        kill(rank, SIGSTOP);
        usleep(below(&chance, one_in(&chance, 100) ? (seconds < 60 ? seconds * 1e5 : 6e6) + 1 : 20000));
        kill(rank, SIGCONT);
    }
}

/* The largest of any rank. */
static long resident_kib(void) {
    long pages = 0;
    malloc_trim(0);
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fscanf(file, "%*d %ld", &pages) == 1, "memory", "cannot read /proc/self/statm", 0);
    fclose(file);
    MPI_Allreduce(MPI_IN_PLACE, &pages, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

int main(int argc, char **argv) {
    int threads = argc > 3 ? atoi(argv[3]) : 0, provided;
    if (threads < 1 || threads > MOST_THREADS) return fputs("usage: random SEED SECONDS THREADS [stop]\n", stderr), 2;
    uint64_t seed = mix(strtoull(argv[1], NULL, 10));
    double seconds = atof(argv[2]);
    mallopt(M_ARENA_MAX, 1); /* malloc_trim leaves the ends of other arenas resident */
    MPI_Init_thread(NULL, NULL, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Op_create(compose_all, 0, &composition);
    pid_t stopper = argc > 4 ? start_stopper(key_of(~seed, world_rank), seconds) : 0;

    Worker workers[MOST_THREADS] = {0};
    pthread_t others[MOST_THREADS];
    for (int i = 0; i < threads; i++) workers[i].key = key_of(seed, i), MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    double start = MPI_Wtime();
    long first_half = 0;
    for (int part = 1; part <= PARTS; part++) {
        long programs = 0;
        for (int i = 0; i < threads; i++) workers[i].until = start + seconds * part / PARTS;
        for (int i = 1; i < threads; i++) pthread_create(&others[i], NULL, work, &workers[i]);
        work(&workers[0]);
        for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
        for (int i = 0; i < threads; i++) programs += workers[i].programs;
        long resident = resident_kib();
        if (world_rank == 0) printf("%ld programs, %ld KiB\n", programs, resident), fflush(stdout);
        if (part <= PARTS / 2 && resident > first_half) first_half = resident;
        /* A short run is still touching its shared memory for the first time. */
        require(part <= PARTS / 2 || resident <= first_half + (seconds < 600 ? 64 : 8) * 1024, "memory", "it grew, to KiB", resident);
    }

    if (stopper) kill(stopper, SIGKILL), waitpid(stopper, NULL, 0);
    for (int i = 0; i < threads; i++) MPI_Comm_free(&workers[i].comm);
    MPI_Op_free(&composition);
    MPI_Finalize();
    if (world_rank == 0) puts("ok");
}
