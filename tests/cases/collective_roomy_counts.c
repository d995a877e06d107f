/* ranks: 5. A receive count that is too large gets what was sent, and leaves the rest of its place alone.
   It is an error under --check, and where the elements have another size. */
#include "check.h"

enum { BCAST, SCATTER, SCATTERV, GATHER, GATHERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, NEIGHBOURS, CALLS };
enum { LONG = 50000, MOST_RANKS = 24, UNTOUCHED = -1 };

static int in[MOST_RANKS * LONG], out[MOST_RANKS * LONG * 4];
static MPI_Comm ring;

#define CALL(name, iname, ...) (request ? MPI_##iname(__VA_ARGS__, ring, request) : MPI_##name(__VA_ARGS__, ring))

/* Each sender gives blocks of n ints, and each receiver has room for blocks of `room` elements of `type`. */
static int begin(int call, int n, int room, MPI_Datatype type, int root, MPI_Request *request) {
    static int counts[MOST_RANKS], at[MOST_RANKS], rooms[MOST_RANKS], places[MOST_RANKS];
    for (int i = 0; i < size; i++) counts[i] = n, at[i] = i * n, rooms[i] = room, places[i] = i * room;
    switch (call) {
    case BCAST: return rank == root ? CALL(Bcast, Ibcast, in, n, MPI_INT, root) : CALL(Bcast, Ibcast, out, room, type, root);
    case SCATTER: return CALL(Scatter, Iscatter, in, n, MPI_INT, out, room, type, root);
    case SCATTERV: return CALL(Scatterv, Iscatterv, in, counts, at, MPI_INT, out, room, type, root);
    case GATHER: return CALL(Gather, Igather, in, n, MPI_INT, out, room, type, root);
    case GATHERV: return CALL(Gatherv, Igatherv, in, n, MPI_INT, out, rooms, places, type, root);
    case ALLGATHER: return CALL(Allgather, Iallgather, in, n, MPI_INT, out, room, type);
    case ALLGATHERV: return CALL(Allgatherv, Iallgatherv, in, n, MPI_INT, out, rooms, places, type);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, in, n, MPI_INT, out, room, type);
    case ALLTOALLV: return CALL(Alltoallv, Ialltoallv, in, counts, at, MPI_INT, out, rooms, places, type);
    default: return CALL(Neighbor_allgather, Ineighbor_allgather, in, n, MPI_INT, out, room, type);
    }
}

static int make(int call, int n, int room, MPI_Datatype type, int root, int is_blocking) {
    MPI_Request request;
    for (int i = 0; i < size * room; i++) out[i] = UNTOUCHED;
    int code = begin(call, n, room, type, root, is_blocking ? NULL : &request);
    return code || is_blocking ? code : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int value(int sender, int index) { return index * MOST_RANKS + sender; }

static void check_place(int place, int room, int n, int sender, int block) {
    int wrong = 0;
    for (int i = 0; i < room; i++) wrong += out[place * room + i] != (i < n ? value(sender, block * n + i) : UNTOUCHED);
    CHECK(wrong == 0);
}

static void check_data(int call, int n, int room, int root) {
    if (call == BCAST && rank != root) check_place(0, room, n, root, 0);
    if (call == SCATTER || call == SCATTERV) check_place(0, room, n, root, rank);
    for (int from = 0; from < size; from++) {
        if ((call == GATHER || call == GATHERV) && rank == root) check_place(from, room, n, from, 0);
        if (call == ALLGATHER || call == ALLGATHERV) check_place(from, room, n, from, 0);
        if (call == ALLTOALL || call == ALLTOALLV) check_place(from, room, n, from, rank);
    }
    if (call == NEIGHBOURS) check_place(1, room, n, (rank + 1) % size, 0);
}

static int failed_anywhere(int code) {
    int failed = code != MPI_SUCCESS;
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return failed;
}

int main(void) {
    start();
    return_errors();
    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < size * LONG; i++) in[i] = value(rank, i);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);

    /* The sender's and the receiver's counts would choose different algorithms. */
    const int sizes[][2] = {{1, 2}, {3, 300}, {3, LONG}, {3000, LONG}, {LONG, 2 * LONG}};
    for (int call = 0; call < CALLS; call++)
        for (int pair = 0; pair < 5; pair++)
            for (int is_blocking = 0; is_blocking < 2; is_blocking++) {
                int n = sizes[pair][0], room = sizes[pair][1], root = (call + pair) % size;
                int code = make(call, n, room, MPI_INT, root, is_blocking);
                CHECK(failed_anywhere(code) == is_checked());
                if (!is_checked()) check_data(call, n, room, root);
                /* As many doubles as ints would be read as other numbers. */
                CHECK(failed_anywhere(make(call, n + n % 2, n + n % 2, MPI_DOUBLE, root, is_blocking)));
            }

    /* Each rank sends a text of its own length. Across hosts, leaders would pass them on side by side. */
    char texts[MOST_RANKS][32], own[32];
    int length = sprintf(own, "%*d", rank + 1, 7) + 1;
    if (is_one_host() && size < 17 && !is_checked()) {
        CHECK_ERROR(MPI_SUCCESS, MPI_Gather(own, length, MPI_CHAR, texts, 32, MPI_CHAR, 0, ring));
        for (int from = 0; from < size && rank == 0; from++) CHECK(strlen(texts[from]) == from + 1u);
    }

    /* The room of one block is the data of the next. */
    int rooms[MOST_RANKS], at[MOST_RANKS];
    for (int i = 0; i < size; i++) rooms[i] = 2, at[i] = i;
    CHECK(MPI_Allgatherv(in, 1, MPI_INT, out, rooms, at, MPI_INT, ring) != MPI_SUCCESS);

    MPI_Comm_free(&ring);
    return finish();
}
