/* The checks of twins.c, for one width: TWIN(name) names a call, and COUNT and PLACE are its integers. */

static void TWIN(point_to_point)(void) {
    int out[2] = {rank, rank + 10}, in[2];
    COUNT count;
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Status status;
#define ARRIVED(call) (in[0] = in[1] = -1, call, CHECK_PAIR(in, peer, peer + 10))
#define POST() (TWIN(MPI_Irecv)(in, 2, MPI_INT, peer, 0, WORLD, &requests[0]), MPI_Barrier(WORLD))
#define OUT out, 2, MPI_INT, peer, 0
#define IN in, 2, MPI_INT, peer, 0
#define AT_ONCE(send) ARRIVED((POST(), TWIN(send)(OUT, WORLD), MPI_Wait(requests, &status)))
#define IMMEDIATE(send) ARRIVED((POST(), TWIN(send)(OUT, WORLD, &requests[1]), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)))
#define PREPARED(send) \
    ARRIVED((TWIN(MPI_Recv_init)(IN, WORLD, &requests[0]), TWIN(send)(OUT, WORLD, &requests[1]), MPI_Start(&requests[0]), \
             MPI_Barrier(WORLD), MPI_Start(&requests[1]), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), \
             MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1])))
    AT_ONCE(MPI_Send), AT_ONCE(MPI_Ssend), AT_ONCE(MPI_Bsend), AT_ONCE(MPI_Rsend);
    IMMEDIATE(MPI_Isend), IMMEDIATE(MPI_Issend), IMMEDIATE(MPI_Ibsend), IMMEDIATE(MPI_Irsend);
    PREPARED(MPI_Send_init), PREPARED(MPI_Ssend_init), PREPARED(MPI_Bsend_init), PREPARED(MPI_Rsend_init);

    for (int i = 0; i < 3; i++) MPI_Bsend(OUT, WORLD);
    ARRIVED(TWIN(MPI_Recv)(IN, WORLD, &status));
    TWIN(MPI_Get_elements)(&status, MPI_INT, &count);
    CHECK(count == 2);
    MPI_Mprobe(peer, 0, WORLD, &message, &status);
    ARRIVED(TWIN(MPI_Mrecv)(in, 2, MPI_INT, &message, &status));
    MPI_Mprobe(peer, 0, WORLD, &message, &status);
    ARRIVED((TWIN(MPI_Imrecv)(in, 2, MPI_INT, &message, requests), MPI_Wait(requests, &status)));

    ARRIVED(TWIN(MPI_Sendrecv)(OUT, IN, WORLD, &status));
    ARRIVED((TWIN(MPI_Isendrecv)(OUT, IN, WORLD, requests), MPI_Wait(requests, &status)));
    TWIN(MPI_Sendrecv_replace)(IN, peer, 0, WORLD, &status);
    CHECK_PAIR(in, rank, rank + 10);
    TWIN(MPI_Isendrecv_replace)(IN, peer, 0, WORLD, requests);
    MPI_Wait(requests, &status);
    CHECK_PAIR(in, peer, peer + 10);
}

static void TWIN(collectives)(MPI_Comm ring) {
    int out[2] = {rank + 1, rank + 11}, in[2];
    COUNT one[2] = {1, 1};
    PLACE straight[2] = {0, 1}, crossed[2] = {1, 0}, bytes[2] = {0, sizeof(int)};
    MPI_Aint far_bytes[2] = {0, sizeof(int)};
    MPI_Datatype types[2] = {MPI_INT, MPI_INT};
#define GIVES(first, second, ...) \
    in[0] = in[1] = -1; \
    RUN_TWIN(__VA_ARGS__); \
    CHECK_PAIR(in, first, second)
#define AT_ROOT(value) (rank ? -1 : (value))
    GIVES(AT_ROOT(1), AT_ROOT(2), Gather, gather, out, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    GIVES(AT_ROOT(2), AT_ROOT(1), Gatherv, gatherv, out, 1, MPI_INT, in, one, crossed, MPI_INT, 0, WORLD);
    GIVES(rank ? 11 : 1, -1, Scatter, scatter, out, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    GIVES(rank ? 1 : 11, -1, Scatterv, scatterv, out, one, crossed, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    GIVES(2, 1, Allgatherv, allgatherv, out, 1, MPI_INT, in, one, crossed, MPI_INT, WORLD);
    GIVES(2 + 10 * rank, 1 + 10 * rank, Alltoallv, alltoallv, out, one, straight, MPI_INT, in, one, crossed, MPI_INT, WORLD);
    GIVES(1 + 10 * rank, 2 + 10 * rank, Alltoallw, alltoallw, out, one, bytes, types, in, one, bytes, types, WORLD);
    GIVES(AT_ROOT(3), AT_ROOT(23), Reduce, reduce, out, in, 2, MPI_INT, MPI_SUM, 0, WORLD);
    GIVES(rank ? 23 : 3, -1, Reduce_scatter, reduce_scatter, out, in, one, MPI_INT, MPI_SUM, WORLD);
    GIVES(rank ? 23 : 3, -1, Reduce_scatter_block, reduce_scatter_block, out, in, 1, MPI_INT, MPI_SUM, WORLD);
    GIVES(rank ? 3 : 1, rank ? 23 : 11, Scan, scan, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    GIVES(rank ? 1 : in[0], rank ? 11 : in[1], Exscan, exscan, out, in, 2, MPI_INT, MPI_SUM, WORLD);

    /* The peer is both neighbours, and what it sends to its right comes from our left. */
    int left = peer + 11, right = peer + 1;
    GIVES(right, right, Neighbor_allgather, neighbor_allgather, out, 1, MPI_INT, in, 1, MPI_INT, ring);
    GIVES(right, right, Neighbor_allgatherv, neighbor_allgatherv, out, 1, MPI_INT, in, one, crossed, MPI_INT, ring);
    GIVES(left, right, Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, ring);
    GIVES(right, left, Neighbor_alltoallv, neighbor_alltoallv, out, one, straight, MPI_INT, in, one, crossed, MPI_INT, ring);
    GIVES(left, right, Neighbor_alltoallw, neighbor_alltoallw, out, one, far_bytes, types, in, one, far_bytes, types, ring);
}

#undef TWIN
#undef RUN_TWIN
#undef COUNT
#undef PLACE
