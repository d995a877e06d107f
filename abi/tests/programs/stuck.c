/* Programs that deadlock, one for each way to wait. The first argument picks one. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, next, before, word;
static char *program, bytes[4 << 20];

static void ring(void) {
    if (rank == 0) printf("printed and not flushed\n");
    MPI_Recv(&word, 1, MPI_INT, before, 7, WORLD, IGNORE);
}

static void wrong_tag(void) {
    MPI_Send(&word, 1, MPI_INT, next, 1, WORLD);
    MPI_Recv(&word, 1, MPI_INT, before, 2, WORLD, IGNORE);
}

static void wrong_communicator(void) {
    MPI_Comm named;
    MPI_Comm_split(WORLD, 0, -rank, &named);
    MPI_Comm_set_name(named, "halo \033[2J\"\n");
    if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 3, WORLD);
    if (rank == 1) MPI_Probe(size - 1, 3, named, IGNORE);
}

static void long_send(void) { MPI_Send(bytes, sizeof bytes, MPI_BYTE, next, 0, WORLD); }

static void synchronous_send(void) { MPI_Ssend(&word, 1, MPI_INT, next, 0, WORLD); }

static void no_credit(void) {
    /* The pool for unexpected messages grows to a quarter of this before the job is reported. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){1 << 30, 1 << 30});
    while (rank == 0) MPI_Send(bytes, 8192, MPI_BYTE, 1, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void wait_all(void) {
    MPI_Request requests[2];
    MPI_Irecv(bytes, 1, MPI_BYTE, before, 0, WORLD, &requests[0]);
    MPI_Irecv(bytes + 1, 1, MPI_BYTE, next, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void wait_any(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Recv_init(bytes, 1, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Start(&requests[0]);
    if (rank == 0) MPI_Ibarrier(WORLD, &requests[2]);
    MPI_Waitany(3, requests, &word, IGNORE);
}

static void skipped_barrier(void) {
    if (rank == 2) MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

static void skipped_in_area(void) {
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 2) MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
}

static void creation(void) {
    MPI_Comm copy, other;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(rank ? WORLD : copy, 0, 0, &other);
}

static void finalized_peer(void) {
    if (rank == 0) MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, IGNORE);
}

static MPI_Win window(void) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_name(win, "grid");
    return win;
}

static void locks(void) {
    MPI_Win win = window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
}

static void epochs(void) {
    MPI_Win win = window();
    MPI_Group all, first;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, (int[]){0}, &first);
    if (rank == 0) MPI_Win_fence(0, win);
    if (rank == 1) MPI_Win_start(first, 0, win);
}

static void file(void) {
    MPI_File out;
    MPI_File_open(WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &out);
    if (rank == 0) MPI_File_close(&out);
}

static void *receive_in_thread(void *unused) {
    int into;
    MPI_Recv(&into, 1, MPI_INT, before, 5, WORLD, IGNORE);
    return unused;
}

static void *probe_in_thread(void *unused) {
    MPI_Probe(before, 6, WORLD, IGNORE);
    return unused;
}

static void multiple_threads(void) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, receive_in_thread, NULL);
    pthread_create(&threads[1], NULL, probe_in_thread, NULL);
    pthread_join(threads[0], NULL);
}

static void *tick(void *unused) {
    for (;;) usleep(50000);
    return unused;
}

static void funneled_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, tick, NULL);
    MPI_Recv(&word, 1, MPI_INT, before, 0, WORLD, IGNORE);
}

/* The children wait for their parent, or else they leave. */
static void spawn(int children_wait) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    char *words[] = {children_wait ? "spawned" : "spawned_and_gone", NULL};
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(program, words, 2, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    else if (!children_wait)
        return;
    MPI_Recv(&word, 1, MPI_INT, 0, 0, other, IGNORE);
}

static void spawned(void) { spawn(1); }
static void spawned_and_gone(void) { spawn(0); }

/* Long messages in both directions first, so that every count of bytes must come out even. */
static void after_traffic(void) {
    for (int len = 0; len <= (int)sizeof bytes; len = len * 8 + 1)
        MPI_Sendrecv_replace(bytes, len, MPI_BYTE, next, 0, before, 0, WORLD, IGNORE);
    MPI_Send(bytes, sizeof bytes, MPI_BYTE, next, 1, WORLD);
}

static void crash_inside(void) {
    if (rank == 1) MPI_Send((void *)8, 1, MPI_INT, 0, 0, WORLD);
}

static void crash_after(void) {
    MPI_Barrier(WORLD);
    if (rank == 1) abort();
}

static void buffered_send(void) {
    static char room[2 * sizeof bytes];
    void *detached;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(bytes, sizeof bytes, MPI_BYTE, next, 0, WORLD);
    MPI_Buffer_detach(&detached, &word);
}

static void partitioned(void) {
    MPI_Request request;
    MPI_Precv_init(&word, 1, 1, MPI_INT, before, 4, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
}

/* Rank 0's threads have stopped napping by the time that rank 1 gets stuck. */
static void multiple_threads_late(void) {
    if (rank == 1) sleep(4);
    multiple_threads();
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(ring), CASE(wrong_tag), CASE(wrong_communicator), CASE(long_send), CASE(synchronous_send),
    CASE(no_credit), CASE(wait_all), CASE(wait_any), CASE(skipped_barrier), CASE(skipped_in_area),
    CASE(creation), CASE(finalized_peer), CASE(locks), CASE(epochs), CASE(file),
    CASE(multiple_threads), CASE(funneled_threads), CASE(spawned), CASE(spawned_and_gone),
    CASE(after_traffic), CASE(crash_inside), CASE(crash_after), CASE(buffered_send), CASE(partitioned),
    CASE(multiple_threads_late),
};

int main(int argc, char **argv) {
    program = argv[0];
    int level = strstr(argv[1], "multiple") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, before = (rank + size - 1) % size;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name)) cases[i].run();
    MPI_Finalize();
    return 0;
}
