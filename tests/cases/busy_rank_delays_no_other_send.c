/* ranks: 3. Sends to one rank complete while those to another, which is outside MPI, have filled its socket. */
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { FLOOD = 20000, SHORT = 1000, MEDIUM = 20000, LONG = 500000, WAYS = 4 };
static char bytes[LONG];
static MPI_Request flood[FLOOD + 1], partitioned, early[3];
static int partition;

/* Some of the flood is over but has not left. A call that picks from the list must pass over that. */
static void pick_past_the_flood(void) {
    static int indices[FLOOD + 1];
    for (int way = 0; way < WAYS; way++) {
        MPI_Isend(bytes, SHORT, MPI_CHAR, 2, 0, WORLD, &flood[FLOOD]);
        for (int count; flood[FLOOD] != MPI_REQUEST_NULL;) {
            if (way == 0) MPI_Testsome(FLOOD + 1, flood, &count, indices, MPI_STATUSES_IGNORE);
            if (way == 1) MPI_Waitsome(FLOOD + 1, flood, &count, indices, MPI_STATUSES_IGNORE);
            if (way == 2) MPI_Testany(FLOOD + 1, flood, indices, &count, MPI_STATUS_IGNORE);
            if (way == 3) MPI_Waitany(FLOOD + 1, flood, indices, MPI_STATUS_IGNORE);
        }
    }
}

/* Requests that were done before the flood stay done. */
static void flood_the_busy_rank(void) {
    /* A checked broadcast waits for every rank. */
    int quick = is_checked() ? 2 : 3;
    MPI_Isend(bytes, SHORT, MPI_CHAR, 1, 0, WORLD, &early[0]);
    MPI_Isend(bytes, MEDIUM, MPI_CHAR, 1, 0, WORLD, &early[1]);
    MPI_Ibcast(bytes, SHORT, MPI_CHAR, 0, WORLD, &early[2]);
    int is_done;
    for (int i = 0; i < quick; i++)
        for (is_done = 0; !is_done;) MPI_Request_get_status(early[i], &is_done, MPI_STATUS_IGNORE);
    for (int i = 0; i < FLOOD; i++) MPI_Isend(bytes, SHORT, MPI_CHAR, 1, 0, WORLD, &flood[i]);
    MPI_Testall(quick, early, &is_done, MPI_STATUSES_IGNORE);
    CHECK(is_done);
}

static void send_past_the_busy_rank(void) {
    MPI_Request request;
    flood_the_busy_rank();
    for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
        MPI_Send(bytes, count, MPI_CHAR, 2, 0, WORLD);
        MPI_Isend(bytes, count, MPI_CHAR, 2, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send_init(bytes, count, MPI_CHAR, 2, 0, WORLD, &request);
        MPI_Start(&request);
        for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
    }
    pick_past_the_flood();
    MPI_Start(&partitioned);
    for (int has_arrived = 0; !has_arrived;) MPI_Parrived(partitioned, 0, &has_arrived);
    CHECK(partition == 2);
    /* A buffered send waits for nobody. */
    MPI_Ibsend(bytes, SHORT, MPI_CHAR, 1, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fclose(fopen("go", "w"));
    MPI_Waitall(FLOOD, flood, MPI_STATUSES_IGNORE);
    MPI_Wait(&early[2], MPI_STATUS_IGNORE);
}

int main(void) {
    setenv("OXMPI_TRANSPORT_INCLUDE", "tcp", 0);
    setenv("OXMPI_IFACE", "lo", 0);
    start();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    partition = rank;
    if (rank == 0) MPI_Precv_init(&partition, 1, 1, MPI_INT, 2, 0, WORLD, MPI_INFO_NULL, &partitioned);
    if (rank == 2) MPI_Psend_init(&partition, 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &partitioned);
    if (rank == 2) MPI_Start(&partitioned), MPI_Pready(0, partitioned);
    MPI_Barrier(WORLD);
    if (rank == 0) send_past_the_busy_rank();
    while (rank == 1 && access("go", F_OK) != 0) usleep(1000);
    int messages = rank == 1 ? FLOOD + 3 : rank == 2 ? 6 + WAYS : 0;
    while (messages-- > 0) MPI_Recv(bytes, LONG, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank != 0) {
        MPI_Request broadcast;
        MPI_Ibcast(bytes, SHORT, MPI_CHAR, 0, WORLD, &broadcast);
        MPI_Wait(&broadcast, MPI_STATUS_IGNORE);
    }
    if (rank != 1) MPI_Wait(&partitioned, MPI_STATUS_IGNORE), MPI_Request_free(&partitioned);
    return finish();
}
