/* ranks: 2. Started operations advance while their ranks stay outside MPI, on one host or several. */
#include "check.h"
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
/* Far more than the link holds. */
enum { LONG = 1 << 20, PARTS = 512, PART = LONG / PARTS };

static int must_advance, waiter, next, previous, is_testing, is_late, number;
static int *out, *in;
/* The number of the last exchange that the waiting rank has finished. */
static atomic_int *finished;

static int value(int from, int at) { return 7 * at + 1000003 * from + number; }

static int holds(int from, int count, int stride) {
    for (int at = 0; at < count; at++)
        if (in[at] != value(from, at * stride)) return 0;
    return 1;
}

/* The waiting rank completes its requests at once, and the others only after it has. */
static void complete(int count, MPI_Request *requests) {
    if (rank != waiter && must_advance) {
        for (int naps = 0; *finished < number && naps < 100000; naps++) usleep(200);
        if (*finished < number) {
            fprintf(stderr, "rank %d held up rank %d in exchange %d\n", rank, waiter, number);
            MPI_Abort(WORLD, 1);
        }
    }
    for (int done = !is_testing; !done;) MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (rank == waiter && must_advance) *finished = number;
}

static void long_send(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == waiter) MPI_Irecv(in, LONG, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    if (next == waiter) MPI_Isend(out, LONG, MPI_INT, waiter, 0, WORLD, &request);
    complete(1, &request);
    CHECK(rank != waiter || holds(previous, LONG, 1));
}

static void many_scattered_sends(void) {
    MPI_Request requests[PARTS];
    MPI_Datatype every_second;
    MPI_Type_vector(PART / 2, 1, 2, MPI_INT, &every_second);
    MPI_Type_commit(&every_second);
    for (int i = 0; i < PARTS; i++) {
        requests[i] = MPI_REQUEST_NULL;
        if (rank == waiter) MPI_Irecv(in + i * PART / 2, PART / 2, MPI_INT, previous, 0, WORLD, &requests[i]);
        if (next == waiter) MPI_Isend(out + i * PART, 1, every_second, waiter, 0, WORLD, &requests[i]);
    }
    MPI_Type_free(&every_second);
    complete(PARTS, requests);
    CHECK(rank != waiter || holds(previous, LONG / 2, 2));
}

static void receive(int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == waiter) MPI_Issend(out, count, MPI_INT, next, 0, WORLD, &request);
    if (previous == waiter) MPI_Irecv(in, count, MPI_INT, waiter, 0, WORLD, &request);
    complete(1, &request);
    CHECK(previous != waiter || holds(waiter, count, 1));
}
static void short_receive(void) { receive(1); }
static void long_receive(void) { receive(LONG); }

static void matched_receive(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message;
    if (rank == waiter) MPI_Isend(out, LONG, MPI_INT, next, 0, WORLD, &request);
    if (previous == waiter) {
        MPI_Mprobe(waiter, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(in, LONG, MPI_INT, &message, &request);
    }
    complete(1, &request);
    CHECK(previous != waiter || holds(waiter, LONG, 1));
}

static void buffered_sends(void) {
    MPI_Request request;
    MPI_Bsend(out, LONG, MPI_INT, next, 0, WORLD);
    MPI_Irecv(in, LONG, MPI_INT, previous, 0, WORLD, &request);
    complete(1, &request);
    CHECK(holds(previous, LONG, 1));
}

static void send_receive(void) {
    MPI_Request request;
    MPI_Isendrecv(out, LONG, MPI_INT, next, 0, in, LONG, MPI_INT, previous, 0, WORLD, &request);
    complete(1, &request);
    CHECK(holds(previous, LONG, 1));
}

static void ring(int is_partitioned) {
    MPI_Request requests[2];
    if (is_partitioned) {
        MPI_Psend_init(out, 4, LONG / 4, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(in, 4, LONG / 4, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    } else {
        MPI_Send_init(out, LONG, MPI_INT, next, 0, WORLD, &requests[0]);
        MPI_Recv_init(in, LONG, MPI_INT, previous, 0, WORLD, &requests[1]);
    }
    MPI_Startall(2, requests);
    if (is_partitioned) MPI_Pready_range(0, 3, requests[0]);
    complete(2, requests);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    CHECK(holds(previous, LONG, 1));
}
static void persistent(void) { ring(0); }
static void partitioned(void) { ring(1); }

static void barrier(void) {
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    complete(1, &request);
}

static void broadcast(void) {
    MPI_Request request;
    int root = (waiter + 1) % size;
    MPI_Ibcast(rank == root ? out : in, LONG, MPI_INT, root, WORLD, &request);
    complete(1, &request);
    CHECK(rank == root || holds(root, LONG, 1));
}

static void persistent_allreduce(void) {
    MPI_Request request;
    MPI_Allreduce_init(out, in, LONG, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    complete(1, &request);
    MPI_Request_free(&request);
    CHECK(holds(size - 1, LONG, 1));
}

/* Whichever thread adds, it rounds as the program does. */
static void rounded_allreduce(void) {
    MPI_Request request;
    float *terms = (float *)out, *sums = (float *)in;
    for (int at = 0; at < LONG; at++) terms[at] = rank == 0 ? 1 : rank == 1 ? 1e-20f : 0;
    fesetround(FE_UPWARD);
    MPI_Iallreduce(terms, sums, LONG, MPI_FLOAT, MPI_SUM, WORLD, &request);
    complete(1, &request);
    fesetround(FE_TONEAREST);
    int rounded_up = 0;
    for (int at = 0; at < LONG; at++) rounded_up += sums[at] > 1;
    CHECK(rounded_up == LONG);
}

static pthread_t main_thread;
static int operations;

static void maximum(void *from, void *into, int *count, MPI_Datatype *type) {
    operations++;
    CHECK(pthread_equal(pthread_self(), main_thread));
    MPI_Reduce_local(from, into, *count, *type, MPI_MAX);
}

/* The progress thread is woken for the send, and must leave the user's operation alone. */
static void user_operation(void) {
    MPI_Request request;
    MPI_Op op;
    int mine[64] = {rank}, largest[64];
    main_thread = pthread_self();
    MPI_Op_create(maximum, 1, &op);
    MPI_Iallreduce(mine, largest, 64, MPI_INT, op, WORLD, &request);
    long_send();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Op_free(&op);
    MPI_Allreduce(MPI_IN_PLACE, &operations, 1, MPI_INT, MPI_MAX, WORLD);
    CHECK(largest[0] == size - 1 && operations > 0);
}

int main(void) {
    enum { COLLECTIVES = 4 };
    void (*exchanges[])(void) = {barrier,   broadcast,     persistent_allreduce, rounded_allreduce, user_operation,
                                 long_send, short_receive, many_scattered_sends, long_receive,      matched_receive,
                                 persistent, partitioned,  buffered_sends,       send_receive};
    start();
    /* The test's hosts are namespaces of one machine, so they can share a mapped file. */
    int shared = open("finished", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(shared, sizeof *finished) == 0);
    finished = mmap(NULL, sizeof *finished, PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
    MPI_Barrier(WORLD);
    if (rank == 0) unlink("finished");
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    out = malloc(LONG * sizeof *out), in = malloc(LONG * sizeof *in);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int variant = 0; variant < 4; variant++) {
        is_testing = variant & 1, is_late = variant & 2, waiter = variant * 3 % size;
        for (size_t i = 0; i < sizeof exchanges / sizeof *exchanges; i++) {
            number++;
            /* A checked collective's result is still compared, but every rank waits. */
            must_advance = i >= COLLECTIVES || !is_checked();
            for (int at = 0; at < LONG; at++) out[at] = value(rank, at), in[at] = -1;
            MPI_Barrier(WORLD);
            /* The waiting rank is then asleep before the others have started anything. */
            if (is_late && rank != waiter) usleep(5000 + 1000 * rank);
            exchanges[i]();
        }
    }
    return finish();
}
