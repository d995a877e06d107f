/* ranks: 2. A send that the program has seen complete arrives, even though its rank stops straight afterwards. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

/* A network batches a burst of sends. The flood is more than a socket holds. */
enum { BURST = 6, FLOOD = 100, LONG = 25000 };

enum Way { SEND, BSEND, SENDRECV, WAIT, TEST, TESTANY, TESTSOME, GET_STATUS, PERSISTENT, ISENDRECV, WAYS };

static int words[LONG];

static void send_one(enum Way way, int count) {
    MPI_Request request;
    int flag = 0, index;
    switch (way) {
    case SEND: MPI_Send(words, count, MPI_INT, 0, 0, WORLD); return;
    case BSEND: MPI_Bsend(words, count, MPI_INT, 0, 0, WORLD); return;
    case SENDRECV:
        MPI_Sendrecv(words, count, MPI_INT, 0, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
        return;
    case PERSISTENT:
        MPI_Send_init(words, count, MPI_INT, 0, 0, WORLD, &request);
        MPI_Start(&request);
        break;
    case ISENDRECV: MPI_Isendrecv(words, count, MPI_INT, 0, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request); break;
    default: MPI_Isend(words, count, MPI_INT, 0, 0, WORLD, &request);
    }
    while (!flag) {
        if (way == TEST) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        else if (way == TESTANY) MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE);
        else if (way == TESTSOME) MPI_Testsome(1, &request, &flag, &index, MPI_STATUSES_IGNORE);
        else if (way == GET_STATUS) MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
        else flag = MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
    }
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
}

static int is_stopped(int process) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *facts = fopen(path, "r");
    CHECK(facts && fscanf(facts, "%*d (%*[^)]) %c", &state) == 1);
    fclose(facts);
    return state == 'T';
}

/* Rank 1 stops. Rank 0, which has had its process id by now, lets it go on. */
static void stop_and_continue(void) {
    if (rank == 1) raise(SIGSTOP);
    while (rank == 0 && !is_stopped(words[0])) usleep(1000);
    if (rank == 0) kill(words[0], SIGCONT);
    MPI_Barrier(WORLD);
}

static void send_and_stop(enum Way way, int messages, int count) {
    words[0] = getpid();
    if (rank == 0 && messages == FLOOD) usleep(100000);
    for (int i = 0; i < messages; i++) {
        if (rank == 1) send_one(way, count);
        else MPI_Recv(words, count, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    stop_and_continue();
}

static void broadcast_and_stop(void) {
    words[0] = getpid();
    for (int i = 0; i < BURST; i++) MPI_Bcast(words, 1, MPI_INT, 1, WORLD);
    stop_and_continue();
}

static void mark_ready_and_stop(void) {
    MPI_Request requests[BURST];
    int parts[BURST];
    for (int i = 0; i < BURST; i++) {
        parts[i] = getpid();
        if (rank == 1) MPI_Psend_init(&parts[i], 1, 1, MPI_INT, 0, i, WORLD, MPI_INFO_NULL, &requests[i]);
        else MPI_Precv_init(&parts[i], 1, 1, MPI_INT, 1, i, WORLD, MPI_INFO_NULL, &requests[i]);
    }
    MPI_Startall(BURST, requests);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 1 && i < BURST; i++) MPI_Pready(0, requests[i]);
    if (rank == 0) MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    words[0] = parts[BURST - 1];
    stop_and_continue();
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST; i++) MPI_Request_free(&requests[i]);
}

int main(void) {
    start();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    /* This is the first message of its connection. */
    send_and_stop(SEND, 1, 1);
    for (enum Way way = 0; way < WAYS; way++) send_and_stop(way, BURST, 1);
    broadcast_and_stop();
    mark_ready_and_stop();
    /* UCX calls a send complete while what a full socket refused is still in its own buffer. */
    const char *transports = getenv("OXMPI_TRANSPORT_INCLUDE");
    if (!transports || !strstr(transports, "ucx")) {
        send_and_stop(SEND, FLOOD, LONG);
        send_and_stop(TEST, FLOOD, LONG);
    }
    return finish();
}
