/* ranks: 4. Any-source receives and matched probes take every sender's messages in order, on communicators that come and go. */
#include "check.h"

enum { ROUNDS = 6, MESSAGES = 12, LONGEST = 150000, MOST_RANKS = 64 };
static int out[MESSAGES][LONGEST], in[MESSAGES][LONGEST];

static int length(int number) { return number % 4 == 3 ? LONGEST : 1 + number * number * 30; }

/* The tag is the message's number. */
static void check(const int *data, MPI_Status *status, int round, int *next) {
    int count, from = status->MPI_SOURCE, number = status->MPI_TAG, wrong = 0;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK(number == next[from]++ && count == length(number));
    for (int i = 0; i < count; i++) wrong += data[i] != i + from * 7 + number * 11 + round;
    CHECK(!wrong);
}

static void receive(MPI_Comm comm, int round) {
    int next[MOST_RANKS] = {0}, found, count;
    MPI_Request requests[MESSAGES];
    MPI_Message messages[MESSAGES];
    MPI_Status statuses[MESSAGES];
    for (int batch = 1; batch < size; batch++) {
        if ((batch + round) % 2) {
            for (int i = 0; i < MESSAGES; i++)
                MPI_Irecv(in[i], LONGEST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[i]);
            MPI_Waitall(MESSAGES, requests, statuses);
        } else {
            for (int i = 0; i < MESSAGES; i++) {
                if (i % 2) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &messages[i], &statuses[i]);
                else do MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &messages[i], &statuses[i]); while (!found);
            }
            for (int i = MESSAGES - 1; i >= 0; i--) {
                MPI_Get_count(&statuses[i], MPI_INT, &count);
                MPI_Mrecv(in[i], count, MPI_INT, &messages[i], &statuses[i]);
            }
        }
        for (int i = 0; i < MESSAGES; i++) check(in[i], &statuses[i], round, next);
    }
    for (int from = 1; from < size; from++) CHECK(next[from] == MESSAGES);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void send(MPI_Comm comm, int round, int me) {
    MPI_Request requests[MESSAGES];
    for (int number = 0; number < MESSAGES; number++) {
        for (int i = 0; i < length(number); i++) out[number][i] = i + me * 7 + number * 11 + round;
        MPI_Isend(out[number], length(number), MPI_INT, 0, number, comm, &requests[number]);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

int main(void) {
    start();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        int me;
        MPI_Comm_split(MPI_COMM_WORLD, 0, (rank + round) % size, &comm);
        MPI_Comm_rank(comm, &me);
        if (me == 0) receive(comm, round);
        else send(comm, round, me);
        MPI_Comm_free(&comm);
    }
    return finish();
}
