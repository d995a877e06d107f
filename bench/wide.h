/* The cases of wide.py: the calls and shapes that compare.py does not time. cases.c includes this. */
#define MOST_RANKS 256
#define IGNORE MPI_STATUS_IGNORE

/* Point to point */

static void unaligned(void) { bounce(out + 3, in + 5, bytes, MPI_BYTE, 1); }
static void check_unaligned(void) {
    memmove(in + 3, in + 5, bytes);
    require_from(peer, in + 8, 1, bytes / 8 - 1);
}
static void take_turns(void (*send)(void), void (*receive)(void)) {
    if (rank % 2 == 0) send();
    receive();
    if (rank % 2 == 1) send();
}
static void send_plain(void) { MPI_Send(out, bytes, MPI_BYTE, peer, 1, WORLD); }
static void send_synchronous(void) { MPI_Ssend(out, bytes, MPI_BYTE, peer, 1, WORLD); }
static void send_buffered(void) { MPI_Bsend(out, bytes, MPI_BYTE, peer, 1, WORLD); }
static void receive_plain(void) { MPI_Recv(in, bytes, MPI_BYTE, peer, 1, WORLD, IGNORE); }
static void receive_any(void) {
    MPI_Status status;
    MPI_Recv(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
}
static void receive_probed(void) {
    MPI_Status status;
    int count;
    MPI_Probe(MPI_ANY_SOURCE, 1, WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    MPI_Recv(in, count, MPI_BYTE, status.MPI_SOURCE, 1, WORLD, IGNORE);
}
static void receive_matched(void) {
    MPI_Message message;
    MPI_Mprobe(peer, 1, WORLD, &message, IGNORE);
    MPI_Mrecv(in, bytes, MPI_BYTE, &message, IGNORE);
}
static void receive_polled(void) {
    for (int found = 0; !found;) MPI_Iprobe(peer, 1, WORLD, &found, IGNORE);
    receive_plain();
}
static void receive_tested(void) {
    MPI_Request request;
    MPI_Irecv(in, bytes, MPI_BYTE, peer, 1, WORLD, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, IGNORE);
}
static void ssend(void) { take_turns(send_synchronous, receive_plain); }
static void bsend(void) { take_turns(send_buffered, receive_plain); }
static void any_source(void) { take_turns(send_plain, receive_any); }
static void probe(void) { take_turns(send_plain, receive_probed); }
static void mprobe(void) { take_turns(send_plain, receive_matched); }
static void iprobe(void) { take_turns(send_plain, receive_polled); }
static void test_loop(void) { take_turns(send_plain, receive_tested); }
static void attach(void) {
    int length = 4 * (bytes + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(malloc(length), length);
}
static void detach(void) {
    void *buffer;
    int length;
    MPI_Buffer_detach(&buffer, &length);
    free(buffer), check_peer();
}
static void sendrecv(void) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, 1, in, bytes, MPI_BYTE, left, 1, WORLD, IGNORE);
}
static void check_left(void) { require_from((rank + size - 1) % size, in, 0, bytes / 8); }

/* A window of messages arrives before any receive, and is received in the opposite order. */
static void unexpected(void) {
    MPI_Request requests[WINDOW];
    if (rank % 2 == 0)
        for (long i = 0; i < WINDOW; i++) MPI_Isend(out + i * bytes, bytes, MPI_BYTE, peer, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    if (rank % 2 == 0) MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    else for (long i = WINDOW - 1; i >= 0; i--) MPI_Recv(in + i * bytes, bytes, MPI_BYTE, peer, i, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}
static void waitany(void) {
    MPI_Request requests[WINDOW];
    for (long i = 0; i < WINDOW; i++) {
        if (rank % 2 == 0) MPI_Isend(out + i * bytes, bytes, MPI_BYTE, peer, 2, WORLD, &requests[i]);
        else MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, peer, 2, WORLD, &requests[i]);
    }
    for (int i = 0, index; i < WINDOW; i++) MPI_Waitany(WINDOW, requests, &index, IGNORE);
    MPI_Barrier(WORLD);
}

static MPI_Request halo_requests[4];
static void make_persistent_halo(void) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Recv_init(in, bytes, MPI_BYTE, left, 4, WORLD, &halo_requests[0]);
    MPI_Recv_init(in + bytes, bytes, MPI_BYTE, right, 5, WORLD, &halo_requests[1]);
    MPI_Send_init(out, bytes, MPI_BYTE, right, 4, WORLD, &halo_requests[2]);
    MPI_Send_init(out, bytes, MPI_BYTE, left, 5, WORLD, &halo_requests[3]);
}
static void persistent_halo(void) {
    MPI_Startall(4, halo_requests);
    MPI_Waitall(4, halo_requests, MPI_STATUSES_IGNORE);
}
static void check_persistent_halo(void) {
    for (int i = 0; i < 4; i++) MPI_Request_free(&halo_requests[i]);
    check_halo();
}

/* Datatypes of about BYTES, made of doubles */

/* Runs of one to five doubles, with gaps of one to three. */
static void make_indexed(void) {
    int *lengths = malloc(bytes), *starts = malloc(bytes), blocks = 0;
    for (int taken = 0, at = 0; taken < bytes / 8; blocks++) {
        unsigned chance = blocks * 2654435761u >> 16;
        starts[blocks] = at, lengths[blocks] = 1 + chance % 5;
        taken += lengths[blocks], at += lengths[blocks] + 1 + chance / 5 % 3;
    }
    MPI_Type_indexed(blocks, lengths, starts, MPI_DOUBLE, &layout);
    MPI_Type_commit(&layout);
    free(lengths), free(starts);
}
/* Single doubles, one of every three or so. */
static void make_gathered(void) {
    int *starts = malloc(bytes);
    for (int i = 0; i < bytes / 8; i++) starts[i] = 3 * i + (i * 2654435761u >> 16) % 2;
    MPI_Type_create_indexed_block(bytes / 8, 1, starts, MPI_DOUBLE, &layout);
    MPI_Type_commit(&layout);
    free(starts);
}
static void make_subarray(void) {
    int planes = bytes / 8 / 36;
    MPI_Type_create_subarray(3, (int[]){planes + 2, 8, 8}, (int[]){planes, 6, 6}, (int[]){1, 1, 1}, MPI_ORDER_C, MPI_DOUBLE, &layout);
    MPI_Type_commit(&layout);
}
/* A vector of records, each a strided part and a contiguous one. */
static void make_nested(void) {
    MPI_Datatype strided, record;
    MPI_Type_vector(3, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_create_struct(2, (int[]){1, 5}, (MPI_Aint[]){0, 56}, (MPI_Datatype[]){strided, MPI_DOUBLE}, &record);
    MPI_Type_vector(bytes / 128, 2, 3, record, &layout);
    MPI_Type_commit(&layout);
    MPI_Type_free(&strided), MPI_Type_free(&record);
}
/* Every double that was written must be the peer's from the same place, and none may be missing. */
static void check_scattered(void) {
    MPI_Aint lower, extent;
    int wanted, written = 0;
    MPI_Type_get_extent(layout, &lower, &extent);
    MPI_Type_size(layout, &wanted);
    for (long i = 0; i < (lower + extent) / 8; i++)
        if (((long *)in)[i] != -1) require_from(peer, in + 8 * i, i, 1), written += 8;
    require(written == wanted, "scattered data");
    MPI_Type_free(&layout);
}
static void pack(void) {
    int position = 0;
    MPI_Pack(out, 1, layout, in, 4 * bytes, &position, WORLD);
}
static void free_layout(void) { MPI_Type_free(&layout); }
static void type_life(void) { make_subarray(), free_layout(); }

/* Collectives. BYTES is what one rank gives to one other. */

static int counts[MOST_RANKS], places[MOST_RANKS];
static MPI_Datatype byte_types[MOST_RANKS];
static MPI_Comm ring;

static int rotating_root(void) { return next_root++ % size; }
static void make_counts(void) {
    for (int r = 0; r < size; r++) counts[r] = bytes, places[r] = r * bytes, byte_types[r] = MPI_BYTE;
}
static void count_doubles(void) { for (int r = 0; r < size; r++) counts[r] = bytes / 8; }
static void gather(void) { MPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, rotating_root(), WORLD); }
static void gatherv(void) { MPI_Gatherv(out, bytes, MPI_BYTE, in, counts, places, MPI_BYTE, rotating_root(), WORLD); }
static void scatter(void) { MPI_Scatter(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, rotating_root(), WORLD); }
static void scatterv(void) { MPI_Scatterv(out, counts, places, MPI_BYTE, in, bytes, MPI_BYTE, rotating_root(), WORLD); }
static void check_at_each_root(void (*step)(void)) {
    for (int r = 0; r < size; r++) step();
    check_allgather();
}
static void check_gather(void) { check_at_each_root(gather); }
static void check_gatherv(void) { check_at_each_root(gatherv); }
static void check_scatter(void) { require_from((next_root - 1) % size, in, (long)rank * bytes / 8, bytes / 8); }
static void allgatherv(void) { MPI_Allgatherv(out, bytes, MPI_BYTE, in, counts, places, MPI_BYTE, WORLD); }
static void alltoallv(void) { MPI_Alltoallv(out, counts, places, MPI_BYTE, in, counts, places, MPI_BYTE, WORLD); }
static void alltoallw(void) { MPI_Alltoallw(out, counts, places, byte_types, in, counts, places, byte_types, WORLD); }
static void reduce(void) { MPI_Reduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, rotating_root(), WORLD); }
static void check_reduce(void) { if ((next_root - 1) % size == rank) check_sum(); }
static void reduce_scatter(void) { MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce_scatter_block(void) { MPI_Reduce_scatter_block(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD); }
static void require_sum_of(int ranks, long first) {
    for (long i = 0; i < bytes / 8; i++)
        require(((double *)in)[i] == 500.0 * ranks * (ranks - 1) + ranks * ((first + i) % 997), "sum");
}
static void check_own_block(void) { require_sum_of(size, (long)rank * bytes / 8); }
static void scan(void) { MPI_Scan(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD), MPI_Barrier(WORLD); }
static void exscan(void) { MPI_Exscan(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD), MPI_Barrier(WORLD); }
static void check_scan(void) { require_sum_of(rank + 1, 0); }
static void check_exscan(void) { if (rank > 0) require_sum_of(rank, 0); }
static void in_place(void) { MPI_Allreduce(MPI_IN_PLACE, out, bytes / 8, MPI_DOUBLE, MPI_MAX, WORLD); }
static void check_in_place(void) { require_from(size - 1, out, 0, bytes / 8); }
static void wait_for(MPI_Request *request) { MPI_Wait(request, IGNORE); }
static void ibarrier(void) { MPI_Ibarrier(WORLD, &persistent), wait_for(&persistent); }
static void ibcast(void) {
    int root = rotating_root();
    MPI_Ibcast(rank == root ? out : in, bytes, MPI_BYTE, root, WORLD, &persistent), wait_for(&persistent);
}
static void iallgather(void) { MPI_Iallgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD, &persistent), wait_for(&persistent); }
static void ialltoall(void) { MPI_Ialltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD, &persistent), wait_for(&persistent); }
static void make_ring(void) {
    int sides[] = {(rank + size - 1) % size, (rank + 1) % size}, weights[] = {1, 1};
    MPI_Dist_graph_create_adjacent(WORLD, 2, sides, weights, 2, sides, weights, MPI_INFO_NULL, 0, &ring);
}
static void neighbor_allgather(void) { MPI_Neighbor_allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ring); }
static void neighbor_alltoallv(void) {
    int both[] = {bytes, bytes};
    MPI_Neighbor_alltoallv(out, both, (int[]){0, 0}, MPI_BYTE, in, both, (int[]){0, bytes}, MPI_BYTE, ring);
}
static void check_ring(void) { MPI_Comm_free(&ring), check_halo(); }
static void comm_dup(void) { MPI_Comm_dup(WORLD, &ring), MPI_Comm_free(&ring); }
/* A solver's first reduction on a new communicator. */
static void fresh_allreduce(void) {
    MPI_Comm_dup(WORLD, &ring);
    MPI_Allreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, ring);
    MPI_Comm_free(&ring);
}

/* Allreduce of each kind of element. The operands are zeros, whose result is zeros. */

static MPI_Op own_sum;
static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((double *)to)[i] += ((double *)from)[i];
}
static void zeros(void) { memset(out, 0, bytes); }
static void make_own_sum(void) { MPI_Op_create(add, 1, &own_sum); }
static void check_own_sum(void) { MPI_Op_free(&own_sum), check_sum(); }
static void check_zeros(void) { require(bytes < 16 || ((long *)in)[bytes / 16 * 2 - 2] == 0, "reduction"); }
#define REDUCTION(name, element, type, op) \
    static void name(void) { MPI_Allreduce(out, in, bytes / (element), type, op, WORLD); }
REDUCTION(sum_float, 4, MPI_FLOAT, MPI_SUM)
REDUCTION(max_int, 4, MPI_INT, MPI_MAX)
REDUCTION(min_double, 8, MPI_DOUBLE, MPI_MIN)
REDUCTION(prod_long, 8, MPI_LONG, MPI_PROD)
REDUCTION(sum_short, 2, MPI_SHORT, MPI_SUM)
REDUCTION(bor_byte, 1, MPI_BYTE, MPI_BOR)
REDUCTION(land_int, 4, MPI_INT, MPI_LAND)
REDUCTION(sum_complex, 16, MPI_C_DOUBLE_COMPLEX, MPI_SUM)
REDUCTION(prod_complex, 16, MPI_C_DOUBLE_COMPLEX, MPI_PROD)
REDUCTION(sum_long_double, 16, MPI_LONG_DOUBLE, MPI_SUM)
REDUCTION(maxloc, 16, MPI_DOUBLE_INT, MPI_MAXLOC)
REDUCTION(minloc_ints, 8, MPI_2INT, MPI_MINLOC)
REDUCTION(sum_own, 8, MPI_DOUBLE, own_sum)

/* One-sided */

static MPI_Group peer_group;

static void expose_out(void) {
    MPI_Group everyone;
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &peer, &peer_group);
    MPI_Group_free(&everyone);
    MPI_Win_create(out, bytes, 1, MPI_INFO_NULL, WORLD, &window);
}
static void get_from_peer(void) { MPI_Get(in, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window); }
static void get_locked(void) { MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window), get_from_peer(), MPI_Win_unlock(peer, window); }
static void get_fence(void) { MPI_Win_fence(0, window), get_from_peer(), MPI_Win_fence(0, window); }
static void get_pscw(void) {
    MPI_Win_post(peer_group, 0, window), MPI_Win_start(peer_group, 0, window);
    get_from_peer();
    MPI_Win_complete(window), MPI_Win_wait(window);
}
static void check_exposed(void) { MPI_Win_free(&window), MPI_Group_free(&peer_group), check_peer(); }
static void compare_and_swap(void) {
    long next = operations + 1, before;
    MPI_Compare_and_swap(&next, &operations, &before, MPI_LONG, peer, 0, window);
    MPI_Win_flush(peer, window);
    require(before == operations++, "compare and swap");
}
static void window_life(void) {
    MPI_Win_allocate(bytes, 8, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_free(&window);
}
static void created_window_life(void) {
    MPI_Win_create(in, bytes, 8, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_free(&window);
}

/* Files, interleaved as in write-all */

static void read_alone(void) { MPI_File_read_at(file, 0, in, bytes / 8, MPI_DOUBLE, IGNORE); }

#define WIDE_CASES \
    {"unaligned", nothing, unaligned, check_unaligned, 2, 1}, \
    {"ssend", nothing, ssend, check_peer, 2, 1}, \
    {"bsend", attach, bsend, detach, 2, 1}, \
    {"any-source", nothing, any_source, check_peer, 2, 1}, \
    {"probe", nothing, probe, check_peer, 2, 1}, \
    {"mprobe", nothing, mprobe, check_peer, 2, 1}, \
    {"iprobe", nothing, iprobe, check_peer, 2, 1}, \
    {"test", nothing, test_loop, check_peer, 2, 1}, \
    {"sendrecv", nothing, sendrecv, check_left, 1, 1}, \
    {"unexpected", nothing, unexpected, check_stream, WINDOW, WINDOW}, \
    {"waitany", nothing, waitany, check_stream, WINDOW, WINDOW}, \
    {"persistent-halo", make_persistent_halo, persistent_halo, check_persistent_halo, 1, 2}, \
    {"indexed", make_indexed, pingpong_layout, check_scattered, 2, 5}, \
    {"gathered", make_gathered, pingpong_layout, check_scattered, 2, 4}, \
    {"subarray", make_subarray, pingpong_layout, check_scattered, 2, 4}, \
    {"nested", make_nested, pingpong_layout, check_scattered, 2, 4}, \
    {"pack-indexed", make_indexed, pack, free_layout, 1, 5}, \
    {"type-life", nothing, type_life, nothing, 1, 1}, \
    {"gather", nothing, gather, check_gather, 1, 0}, \
    {"gatherv", make_counts, gatherv, check_gatherv, 1, 0}, \
    {"scatter", nothing, scatter, check_scatter, 1, 0}, \
    {"scatterv", make_counts, scatterv, check_scatter, 1, 0}, \
    {"allgatherv", make_counts, allgatherv, check_allgather, 1, 0}, \
    {"alltoallv", make_counts, alltoallv, check_alltoall, 1, 0}, \
    {"alltoallw", make_counts, alltoallw, check_alltoall, 1, 0}, \
    {"reduce", nothing, reduce, check_reduce, 1, 1}, \
    {"reduce-scatter", count_doubles, reduce_scatter, check_own_block, 1, 0}, \
    {"reduce-scatter-block", nothing, reduce_scatter_block, check_own_block, 1, 0}, \
    {"scan", nothing, scan, check_scan, 1, 1}, \
    {"exscan", nothing, exscan, check_exscan, 1, 1}, \
    {"in-place", nothing, in_place, check_in_place, 1, 1}, \
    {"ibarrier", nothing, ibarrier, nothing, 1, 1}, \
    {"ibcast", nothing, ibcast, check_bcast, 1, 1}, \
    {"iallgather", nothing, iallgather, check_allgather, 1, 0}, \
    {"ialltoall", nothing, ialltoall, check_alltoall, 1, 0}, \
    {"neighbor-allgather", make_ring, neighbor_allgather, check_ring, 1, 2}, \
    {"neighbor-alltoallv", make_ring, neighbor_alltoallv, check_ring, 1, 2}, \
    {"comm-dup", nothing, comm_dup, nothing, 1, 1}, \
    {"fresh-allreduce", nothing, fresh_allreduce, check_sum, 1, 1}, \
    {"sum-float", zeros, sum_float, check_zeros, 1, 1}, \
    {"max-int", zeros, max_int, check_zeros, 1, 1}, \
    {"min-double", zeros, min_double, check_zeros, 1, 1}, \
    {"prod-long", zeros, prod_long, check_zeros, 1, 1}, \
    {"sum-short", zeros, sum_short, check_zeros, 1, 1}, \
    {"bor-byte", zeros, bor_byte, check_zeros, 1, 1}, \
    {"land-int", zeros, land_int, check_zeros, 1, 1}, \
    {"sum-complex", zeros, sum_complex, check_zeros, 1, 1}, \
    {"prod-complex", zeros, prod_complex, check_zeros, 1, 1}, \
    {"sum-long-double", zeros, sum_long_double, check_zeros, 1, 1}, \
    {"maxloc", zeros, maxloc, check_zeros, 1, 1}, \
    {"minloc-ints", zeros, minloc_ints, check_zeros, 1, 1}, \
    {"sum-own", make_own_sum, sum_own, check_own_sum, 1, 1}, \
    {"get-locked", expose_out, get_locked, check_exposed, 1, 1}, \
    {"get-fence", expose_out, get_fence, check_exposed, 1, 1}, \
    {"get-pscw", expose_out, get_pscw, check_exposed, 1, 1}, \
    {"compare-and-swap", lock_allocated, compare_and_swap, unlock, 1, 1}, \
    {"window-life", nothing, window_life, nothing, 1, 1}, \
    {"created-window-life", nothing, created_window_life, nothing, 1, 1}, \
    {"read-alone", fill_interleaved, read_alone, check_file, 1, 1},
