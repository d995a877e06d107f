/* ranks: 4. When one rank differs in a collective's size, operation, root or kind, some rank gets an
   error, none hangs or succeeds with wrong data, and the communicator goes on working. */
#include "check.h"

enum { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, SHARES, SCAN, ALLGATHERV, ALLTOALLV, CALLS };
enum { BLOCKING, WAITED, TESTED, PERSISTENT, FORMS };
enum { LONG = 40000, MOST_RANKS = 32 };

static int in[MOST_RANKS * LONG], out[MOST_RANKS * LONG];
static MPI_Comm comm, referee;

#define CALL(name, iname, ...) \
    (form == BLOCKING     ? MPI_##name(__VA_ARGS__, comm) \
     : form == PERSISTENT ? MPI_##name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, request) \
                          : MPI_##iname(__VA_ARGS__, comm, request))

static int begin(int call, int form, int n, MPI_Op op, int root, MPI_Request *request) {
    static int counts[MOST_RANKS], at[MOST_RANKS];
    for (int i = 0; i < size; i++) counts[i] = n, at[i] = i * n;
    switch (call) {
    case BCAST: return CALL(Bcast, Ibcast, rank == root ? in : out, n, MPI_INT, root);
    case GATHER: return CALL(Gather, Igather, in, n, MPI_INT, out, n, MPI_INT, root);
    case SCATTER: return CALL(Scatter, Iscatter, in, n, MPI_INT, out, n, MPI_INT, root);
    case ALLGATHER: return CALL(Allgather, Iallgather, in, n, MPI_INT, out, n, MPI_INT);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, in, n, MPI_INT, out, n, MPI_INT);
    case REDUCE: return CALL(Reduce, Ireduce, in, out, n, MPI_INT, op, root);
    case ALLREDUCE: return CALL(Allreduce, Iallreduce, in, out, n, MPI_INT, op);
    case SHARES: return CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, n, MPI_INT, op);
    case SCAN: return CALL(Scan, Iscan, in, out, n, MPI_INT, op);
    case ALLGATHERV: return CALL(Allgatherv, Iallgatherv, in, n, MPI_INT, out, counts, at, MPI_INT);
    default: return CALL(Alltoallv, Ialltoallv, in, counts, at, MPI_INT, out, counts, at, MPI_INT);
    }
}

static int make(int call, int form, int n, MPI_Op op, int root) {
    MPI_Request request;
    int code = begin(call, form, n, op, root, &request), done = 0;
    if (form == PERSISTENT) MPI_Start(&request);
    while (form == TESTED && !done && !code) code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (form == WAITED || form == PERSISTENT) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(&request);
    return class_of(code);
}

static void still_works(void) {
    int sum = 0, word = rank;
    CHECK(MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS && sum == size * (size - 1) / 2);
    CHECK(MPI_Bcast(&word, 1, MPI_INT, 1, comm) == MPI_SUCCESS && word == 1);
}

static void some_rank_failed(int class) {
    int failed = class != MPI_SUCCESS;
    CHECK(!failed || class == MPI_ERR_NOT_SAME || class == MPI_ERR_TRUNCATE);
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_LOR, referee);
    CHECK(failed);
    still_works();
}

static void renew(void) {
    MPI_Comm_free(&comm);
    MPI_Comm_dup(referee, &comm);
}

int main(void) {
    start();
    return_errors();
    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < MOST_RANKS * LONG; i++) in[i] = 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &referee);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);

    /* The sizes take different algorithms, and the first call on a communicator another again. */
    const int sizes[][2] = {{1, 2}, {2, 1}, {1, LONG}, {LONG, 1}, {LONG - 1, LONG}};
    for (int call = 0; call < CALLS; call++)
        for (int form = 0; form < FORMS; form++) {
            renew();
            for (int pair = 0; pair < 5; pair++) {
                /* A rank that relays a gather, and alone takes it for short, would wait without sending. */
                int odd = call == GATHER ? (form + pair) % 2 * (size - 1) : (call + form + pair) % size;
                int n = sizes[pair][rank == odd], is_short = sizes[pair][1] < sizes[pair][0];
                /* Where no receiver has too little room, the call works. */
                int is_roomy = call == GATHER ? is_short != (odd == 0) : is_short == (odd == 0);
                if (call <= SCATTER && is_roomy && !is_checked()) continue;
                memset(out, 0, n * sizeof *out);
                int class = make(call, form, n, MPI_SUM, 0);
                if (class == MPI_SUCCESS && call == BCAST && rank > 0) CHECK(out[n - 1] == 1);
                if (call == ALLREDUCE) CHECK(class != MPI_SUCCESS);
                some_rank_failed(class);
            }
        }

    for (int form = 0; form < FORMS; form++)
        for (int n = 1; n <= LONG; n *= LONG) {
            for (int call = REDUCE; call <= SCAN; call++)
                some_rank_failed(make(call, form, n, rank == 1 ? MPI_MAX : MPI_SUM, 0));
            some_rank_failed(make(BCAST, form, n, MPI_SUM, rank == 1 ? 2 : 0));
            some_rank_failed(make(rank == 1 ? ALLGATHER : ALLREDUCE, form, n, MPI_SUM, 0));
            some_rank_failed(make(rank == 0 ? BCAST : ALLREDUCE, form, n, MPI_SUM, 0));
        }

    /* A message ends inside one of its receiver's elements. */
    MPI_Request request;
    MPI_Iallreduce(in, out, 1, rank == 1 ? MPI_INT : MPI_DOUBLE, MPI_SUM, comm, &request);
    some_rank_failed(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)));

    MPI_Comm_free(&comm);
    MPI_Comm_free(&referee);
    return finish();
}
