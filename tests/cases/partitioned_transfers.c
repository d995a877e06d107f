/* ranks: 3. Partitioned sends pair in the order of their making, and deliver whatever the two sides' partitions. */
#include "check.h"
#include <pthread.h>

#define WORLD MPI_COMM_WORLD
static int next, previous;

/* A ring, in which the receiver takes every other int of its buffer. */
static void ring(int sent_parts, int received_parts, int ints) {
    int *out = malloc(ints * sizeof(int) + 1), *in = malloc(2 * ints * sizeof(int) + 1);
    int each = ints / received_parts, count, flag;
    MPI_Datatype spaced;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Precv_init(in, received_parts, each, spaced, previous, 5, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, sent_parts, ints / sent_parts, MPI_INT, next, 5, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Type_free(&spaced);
    for (int round = 0; round < 3; round++) {
        memset(in, 0xff, 2 * ints * sizeof(int));
        for (int i = 0; i < ints; i++) out[i] = i + round + rank;
        MPI_Startall(2, requests);
        MPI_Parrived(requests[0], 0, &flag);
        CHECK(!flag);
        MPI_Barrier(WORLD);
        if (round == 0) MPI_Pready_range(0, sent_parts - 1, requests[1]);
        for (int part = sent_parts - 1; round > 0 && part >= 0; part--)
            if (round == 1) MPI_Pready(part, requests[1]);
            else MPI_Pready_list(1, &part, requests[1]);
        for (int part = 0; part < received_parts; part++) {
            for (flag = 0; !flag;) MPI_Parrived(requests[0], part, &flag);
            for (int i = part * each; i < (part + 1) * each; i++)
                CHECK(in[2 * i] == i + round + previous && in[2 * i + 1] == -1);
        }
        MPI_Waitall(2, requests, statuses);
        MPI_Get_count(&statuses[0], MPI_INT, &count);
        CHECK(count == ints && statuses[0].MPI_SOURCE == previous && statuses[0].MPI_TAG == 5);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(out);
    free(in);
}

static void an_early_partition_arrives_alone(void) {
    static char out[2][8192], in[2][8192];
    MPI_Request requests[2];
    int flag = 0;
    MPI_Precv_init(in, 2, 8192, MPI_CHAR, previous, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, 2, 8192, MPI_CHAR, next, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    out[1][8191] = 7;
    MPI_Pready(1, requests[1]);
    while (!flag) MPI_Parrived(requests[0], 1, &flag);
    MPI_Parrived(requests[0], 0, &flag);
    CHECK(!flag && in[1][8191] == 7);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Barrier(WORLD);
    MPI_Pready(0, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void requests_pair_as_they_were_made(void) {
    int out[3] = {10, 11, 12}, in[3] = {0, 0, 0};
    MPI_Request requests[6];
    for (int i = 0; i < 3; i++) {
        MPI_Precv_init(&in[i], 1, 1, MPI_INT, previous, 1, WORLD, MPI_INFO_NULL, &requests[2 * i]);
        if (i == 0) MPI_Request_free(&requests[0]);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < 3; i++) MPI_Psend_init(&out[i], 1, 1, MPI_INT, next, 1, WORLD, MPI_INFO_NULL, &requests[2 * i + 1]);
    for (int i = 2; i > 0; i--) {
        MPI_Startall(2, &requests[2 * i]);
        MPI_Pready(0, requests[2 * i + 1]);
        MPI_Waitall(2, &requests[2 * i], MPI_STATUSES_IGNORE);
    }
    CHECK(in[0] == 0 && in[1] == 11 && in[2] == 12);
    for (int i = 1; i < 6; i++) MPI_Request_free(&requests[i]);
}

enum { THREADS = 4, EACH = 100000 };
static MPI_Request shared[2];
static int filled[THREADS][EACH], emptied[THREADS][EACH];

static void *fill(void *number) {
    int part = (int)(long)number;
    for (int i = 0; i < EACH; i++) filled[part][i] = part * EACH + i;
    MPI_Pready(part, shared[1]);
    return NULL;
}

static void threads_mark_while_another_waits(void) {
    pthread_t threads[THREADS];
    MPI_Precv_init(emptied, 1, THREADS * EACH, MPI_INT, previous, 2, WORLD, MPI_INFO_NULL, &shared[0]);
    MPI_Psend_init(filled, THREADS, EACH, MPI_INT, next, 2, WORLD, MPI_INFO_NULL, &shared[1]);
    MPI_Startall(2, shared);
    MPI_Request copies[2] = {shared[0], shared[1]};
    for (long part = 0; part < THREADS; part++) pthread_create(&threads[part], NULL, fill, (void *)part);
    MPI_Waitall(2, copies, MPI_STATUSES_IGNORE);
    for (int part = 0; part < THREADS; part++) pthread_join(threads[part], NULL);
    CHECK(memcmp(filled, emptied, sizeof filled) == 0);
    MPI_Request_free(&shared[0]);
    MPI_Request_free(&shared[1]);
}

static void mistakes(void) {
    int out[4] = {1, 2, 3, 4}, in[4] = {0, 0, 0, 0}, twice[3] = {0, 1, 1}, flag = 0;
    MPI_Request send, receive;
    MPI_Status status;
    return_errors();
    CHECK_ERROR(MPI_ERR_ARG, MPI_Psend_init(out, 0, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &send));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Psend_init(out, 4, (MPI_Count)1 << 62, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &send));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &receive));
    CHECK_ERROR(MPI_ERR_TAG, MPI_Precv_init(in, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, MPI_INFO_NULL, &receive));

    MPI_Psend_init(out, 4, 1, MPI_INT, next, 3, WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 3, 1, MPI_INT, previous, 3, WORLD, MPI_INFO_NULL, &receive);
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Pready(0, send));
    CHECK(MPI_Parrived(receive, 0, &flag) == MPI_SUCCESS && flag);
    MPI_Start(&send);
    MPI_Start(&receive);
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Pready(0, receive));
    CHECK_ERROR(MPI_ERR_REQUEST, MPI_Parrived(send, 0, &flag));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Parrived(receive, 3, &flag));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Pready_range(2, 4, send));
    CHECK_ERROR(MPI_ERR_ARG, MPI_Pready_list(3, twice, send));
    CHECK(MPI_Pready_range(0, 3, send) == MPI_SUCCESS);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_ERR_TRUNCATE, MPI_Wait(&receive, MPI_STATUS_IGNORE));
    CHECK(in[2] == 3 && in[3] == 0);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);

    MPI_Psend_init(out, 2, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 2, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &receive);
    MPI_Start(&send);
    MPI_Start(&receive);
    CHECK(MPI_Pready_range(0, 1, send) == MPI_SUCCESS);
    CHECK(MPI_Parrived(receive, 1, &flag) == MPI_SUCCESS && flag);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Wait(&receive, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    CHECK(MPI_Parrived(MPI_REQUEST_NULL, 0, &flag) == MPI_SUCCESS && flag);
}

int main(void) {
    start_threaded(MPI_THREAD_MULTIPLE);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    ring(3, 2, 0);
    ring(1, 6, 6);
    ring(1500, 7, 21000);
    ring(3, 5, 450000);
    an_early_partition_arrives_alone();
    requests_pair_as_they_were_made();
    threads_mark_while_another_waits();
    mistakes();
    return finish();
}
