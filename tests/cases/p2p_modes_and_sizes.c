/* ranks: 3. Every send mode delivers every size whole, expected or not, and writes nothing beyond it. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { LONGEST = 3 << 20 };
static unsigned char out[LONGEST + 64], in[LONGEST + 64];

typedef int Start(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static unsigned char byte_of(int sender, int len, int at) { return (unsigned char)((at + len + sender) % 251); }

static void pass_around(Start *start_send, int is_persistent, int len, int is_expected) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size, shift = len % 7, count, wrong = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int at = 0; at < len; at++) out[at + 3] = byte_of(rank, len, at);
    memset(in, 255, len + 64);
    if (is_expected) MPI_Irecv(in + shift, len + 9, MPI_BYTE, left, len, WORLD, &requests[0]);
    MPI_Barrier(WORLD);
    start_send(out + 3, len, MPI_BYTE, right, len, WORLD, &requests[1]);
    if (is_persistent) MPI_Start(&requests[1]);
    if (!is_expected) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, statuses);
        MPI_Get_count(statuses, MPI_BYTE, &count);
        CHECK(count == len);
        MPI_Irecv_c(in + shift, len + 9, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
    }
    MPI_Waitall(2, requests, statuses);
    CHECK((requests[1] != MPI_REQUEST_NULL) == is_persistent);
    if (is_persistent) MPI_Request_free(&requests[1]);
    MPI_Get_count(statuses, MPI_BYTE, &count);
    CHECK(count == len && statuses[0].MPI_SOURCE == left && statuses[0].MPI_TAG == len);
    for (int at = -shift; at < len + 32; at++)
        wrong += in[at + shift] != (at >= 0 && at < len ? byte_of(left, len, at) : 255);
    CHECK(wrong == 0);
}

int main(void) {
    Start *starts[] = {MPI_Isend_c,     MPI_Issend_c,     MPI_Ibsend_c,     MPI_Irsend_c,
                       MPI_Send_init_c, MPI_Ssend_init_c, MPI_Bsend_init_c, MPI_Rsend_init_c};
    int lengths[] = {0, 1, 40, 41, 1024, 1025, 2049, 8193, 32769, 65536, 65537, 300001, LONGEST}, word, done;
    MPI_Request request;
    start();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int mode = 0; mode < 8; mode++)
        for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
            pass_around(starts[mode], mode >= 4, lengths[i], 1);
            if (mode % 4 != 3) pass_around(starts[mode], mode >= 4, lengths[i], 0);
        }

    /* A synchronous send is not done before its receive is posted. */
    MPI_Issend(&rank, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    /* Three replacing shifts bring every other word home, and leave the words between alone. */
    MPI_Datatype evens;
    static int words[100000];
    MPI_Type_vector(50000, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    for (int i = 0; i < 100000; i++) words[i] = rank + 3 * i;
    for (int shift = 1; shift <= 3; shift++) {
        int right = (rank + 1) % 3, left = (rank + 2) % 3;
        if (shift == 2) {
            MPI_Isendrecv_replace(words, 1, evens, right, 1, left, 1, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Sendrecv_replace(words, 1, evens, right, 1, left, 1, WORLD, MPI_STATUS_IGNORE);
        }
        for (int i = 0; i < 100000; i++) CHECK(words[i] == (i % 2 ? rank : (rank + 3 - shift) % 3) + 3 * i);
    }
    MPI_Type_free(&evens);
    return finish();
}
