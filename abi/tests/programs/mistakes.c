/* Two ranks make the mistakes that the arguments name. Rank 1 prints the errors that it gets. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, ints[64], more[64];
static double reals[64];
static MPI_Request requests[2];

static void show(int code) {
    char text[MPI_MAX_ERROR_STRING] = "no error";
    int length;
    if (code != MPI_SUCCESS) MPI_Error_string(code, text, &length);
    if (rank == 1) puts(text);
    fflush(stdout);
}

static MPI_Datatype every_other_int(void) {
    MPI_Datatype type;
    MPI_Type_vector(4, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Gives a communicator its shared memory. */
static void warm_up(MPI_Comm comm) {
    for (int call = 0; call < 4; call++) MPI_Barrier(comm);
}

static void collectives(void) {
    int counts[] = {1 + rank, 2 - rank}, at[] = {0, 2};
    MPI_Comm own, inter, reversed;
    warm_up(WORLD);
    show(MPI_Bcast(reals, 2, rank ? MPI_DOUBLE : MPI_INT, 0, WORLD));
    show(MPI_Bcast(ints, rank ? 1 : 10, MPI_INT, 0, WORLD));
    show(MPI_Allreduce(ints, more, 1 + rank, MPI_INT, MPI_SUM, WORLD));
    show(MPI_Allreduce(ints, more, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD));
    show(rank ? MPI_Barrier(WORLD) : MPI_Allgather(ints, 1, MPI_INT, more, 1, MPI_INT, WORLD));
    show(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, more, counts, at, MPI_INT, WORLD));
    show(MPI_Gatherv(ints, rank ? 1 : 3, MPI_INT, more, counts, at, MPI_INT, 1, WORLD));
    show(MPI_Allgatherv(ints, 1, MPI_INT, more, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, WORLD));
    MPI_Iscatter(ints, 2, MPI_INT, more, 2 - rank, MPI_INT, 0, WORLD, requests);
    show(MPI_Wait(requests, IGNORE));
    MPI_Reduce_init(ints, more, 1, MPI_INT, rank ? MPI_MIN : MPI_PROD, 1, WORLD, MPI_INFO_NULL, requests);
    MPI_Start(requests);
    show(MPI_Wait(requests, IGNORE));
    MPI_Request_free(requests);

    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "rows\n");
    show(MPI_Bcast(ints, 2 - rank, MPI_INT, 1, reversed));
    MPI_Comm_split(WORLD, rank, 0, &own);
    MPI_Intercomm_create(own, 0, WORLD, 1 - rank, 0, &inter);
    show(MPI_Bcast(ints, 2 - rank, MPI_INT, rank ? 0 : MPI_ROOT, inter));
}

/* Rank 1 skips a call that sends it nothing. */
static void skipped_call(void) {
    MPI_Comm loners;
    MPI_Dist_graph_create_adjacent(WORLD, 0, ints, ints, 0, ints, ints, MPI_INFO_NULL, 0, &loners);
    warm_up(loners);
    if (rank == 0) MPI_Neighbor_allgather(ints, 1, MPI_INT, more, 1, MPI_INT, loners);
    else show(MPI_Barrier(loners));
    show(MPI_Barrier(loners));
}

static void roomy_count(void) { show(MPI_Bcast(ints, rank ? 10 : 1, MPI_INT, 0, WORLD)); }

static void aliased_buffer(void) { show(MPI_Allreduce(ints, ints, 1, MPI_INT, MPI_SUM, WORLD)); }

static void skipped_empty_call(void) {
    if (rank == 1) show(MPI_Bcast(ints, 0, MPI_INT, 0, WORLD));
    show(MPI_Barrier(WORLD));
}

/* The stray call comes when the ranks have made enough calls to get their shared memory. */
static void stray_call(void) {
    for (int call = 0; call < (rank ? 3 : 4); call++) MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
}

/* Rank 1 takes the first value for the second. */
static void zero_count(void) {
    MPI_Bcast(ints, rank ? 0 : 1, MPI_INT, 0, WORLD);
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
}

static void unmatched_file_call(void) {
    MPI_File file;
    MPI_File_open(WORLD, "results", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank == 1) show(MPI_File_write_all(file, ints, 1, MPI_INT, IGNORE));
    else MPI_File_close(&file);
}

static void unmatched_window(void) {
    MPI_Win window;
    if (rank == 1) show(MPI_Win_create(more, sizeof more, 1, MPI_INFO_NULL, WORLD, &window));
    else MPI_Barrier(WORLD);
}

static void two_roots(void) { show(MPI_Bcast(ints, 1, MPI_INT, rank, WORLD)); }

static void fatal(void) { MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL); }

static void early_finalize(void) {
    if (rank == 1) MPI_Barrier(WORLD);
}

static void cut_element(void) {
    MPI_Datatype type = every_other_int();
    show(rank ? MPI_Recv(ints, 1, type, 0, 5, WORLD, IGNORE) : MPI_Send(ints, 6, MPI_BYTE, 1, 5, WORLD));
    MPI_Type_free(&type);
}

static void signatures(void) {
    MPI_Datatype parts[] = {MPI_INT, MPI_FLOAT}, mixed, strided = every_other_int();
    MPI_Message message;
    MPI_Win window;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, parts, &mixed);
    MPI_Type_commit(&mixed);
    show(rank ? MPI_Recv(reals, 64, MPI_DOUBLE, 0, 1, WORLD, IGNORE) : MPI_Ssend(ints, 4, MPI_INT, 1, 1, WORLD));
    show(rank ? MPI_Recv(ints, 3, MPI_FLOAT_INT, 0, 2, WORLD, IGNORE) : MPI_Send(ints, 2, mixed, 1, 2, WORLD));
    show(MPI_Sendrecv_replace(ints, 2, rank ? MPI_INT : MPI_FLOAT, 1 - rank, 3, 1 - rank, 3, WORLD, IGNORE));
    if (rank) MPI_Mprobe(0, 4, WORLD, &message, IGNORE);
    show(rank ? MPI_Mrecv(ints, 1, MPI_INT, &message, IGNORE) : MPI_Send(ints, 3, MPI_CHAR, 1, 4, WORLD));
    show(MPI_Bcast(ints, 2, rank ? MPI_FLOAT : MPI_INT, 0, WORLD));
    MPI_Iallreduce(ints, more, 2, rank ? MPI_UNSIGNED : MPI_INT, MPI_MAX, WORLD, requests);
    show(MPI_Wait(requests, IGNORE));
    MPI_Win_create(more, sizeof more, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    show(MPI_Put(reals, 1, MPI_DOUBLE, 0, 0, 2, MPI_INT, window));
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    /* These match. */
    show(rank ? MPI_Recv(ints, 2, strided, 0, 5, WORLD, IGNORE) : MPI_Send(ints, 3, MPI_2INT, 1, 5, WORLD));
    show(rank ? MPI_Recv(ints, 9, mixed, 0, 6, WORLD, IGNORE) : MPI_Send(ints, 1, MPI_INT, 1, 6, WORLD));
    show(MPI_Bcast(ints, rank ? 16 : 2, rank ? MPI_PACKED : mixed, 0, WORLD));
    MPI_Type_free(&mixed);
    MPI_Type_free(&strided);
}

static void buffers(void) {
    MPI_Datatype strided = every_other_int();
    int done = 0;
    MPI_Irecv(ints, 1, strided, rank, 1, WORLD, &requests[0]);
    show(MPI_Irecv(ints + 1, 1, strided, rank, 2, WORLD, &requests[1]));
    show(MPI_Recv(ints + 6, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, IGNORE));
    show(MPI_Send(ints + 7, 2, MPI_INT, rank, 1, WORLD));
    show(MPI_Bcast(ints, 1, MPI_INT, 0, WORLD));
    for (int tag = 1; tag <= 2; tag++) MPI_Send(more, 4, MPI_INT, rank, tag, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&strided);

    show(MPI_Allreduce(ints, ints + 1, 2, MPI_INT, MPI_SUM, WORLD));
    show(MPI_Allgatherv(ints, 2, MPI_INT, more, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, WORLD));

    MPI_Isend(ints, 2, MPI_INT, rank, 4, WORLD, requests);
    show(MPI_Recv(ints, 2, MPI_INT, rank, 4, WORLD, IGNORE));
    MPI_Recv(more, 2, MPI_INT, rank, 4, WORLD, IGNORE);
    ints[1]++;
    show(MPI_Wait(requests, IGNORE));

    /* A buffer is the program's again once it has been told that the request is complete. */
    MPI_Isend(ints, 2, MPI_INT, rank, 5, WORLD, requests);
    MPI_Recv(more, 2, MPI_INT, rank, 5, WORLD, IGNORE);
    while (!done) MPI_Request_get_status(requests[0], &done, IGNORE);
    ints[1]++;
    show(MPI_Wait(requests, IGNORE));
}

static void leaks(void) {
    MPI_Comm kept, freed;
    MPI_Group group;
    every_other_int();
    every_other_int();
    MPI_Comm_dup(WORLD, &kept);
    MPI_Comm_dup(WORLD, &freed);
    if (rank == 0) {
        MPI_Comm_group(WORLD, &group);
        MPI_Send(reals, 3, MPI_DOUBLE, 1, 7, WORLD);
        MPI_Isend(ints, 1, MPI_INT, 1, 8, freed, requests);
    } else {
        MPI_Recv_init(more, 1, MPI_INT, 0, 9, WORLD, requests);
    }
    MPI_Comm_free(&freed);
}

int main(int argc, char **argv) {
#define SCENARIO(name) {#name, name}
    const struct { const char *name; void (*run)(void); } scenarios[] = {
        SCENARIO(collectives), SCENARIO(skipped_call), SCENARIO(two_roots), SCENARIO(early_finalize),
        SCENARIO(cut_element), SCENARIO(signatures),   SCENARIO(buffers),   SCENARIO(leaks),
        SCENARIO(fatal),       SCENARIO(roomy_count),  SCENARIO(aliased_buffer), SCENARIO(skipped_empty_call),
        SCENARIO(stray_call),  SCENARIO(zero_count),   SCENARIO(unmatched_file_call), SCENARIO(unmatched_window)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int arg = 1; arg < argc; arg++)
        for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
            if (strcmp(argv[arg], scenarios[i].name) == 0) scenarios[i].run();
    int code = MPI_Finalize();
    if (code != MPI_SUCCESS) show(code);
    return 0;
}
