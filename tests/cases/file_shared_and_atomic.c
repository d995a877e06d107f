/* ranks: 4. Threads of all ranks get disjoint places from the shared pointer, even while rank 0 stays out of MPI; atomic accesses never mix. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 2, RECORDS = 60, LONGEST = 9, INTS = 500 };
static const int FRESH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
static MPI_File f;

/* A record is its number, repeated as often as the number says. */
static int length_of(int number) { return 1 + number % LONGEST; }

static void *append(void *thread) {
    for (int i = 0; i < RECORDS; i++) {
        int record[LONGEST], number = (rank * THREADS + (int)(size_t)thread) * RECORDS + i;
        for (int j = 0; j < LONGEST; j++) record[j] = number;
        MPI_File_write_shared(f, record, length_of(number), MPI_INT, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void records_do_not_collide(void) {
    static int stored[4 * THREADS * RECORDS * LONGEST], seen[4 * THREADS * RECORDS];
    pthread_t other;
    MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    pthread_create(&other, NULL, append, (void *)1);
    append(NULL);
    pthread_join(other, NULL);
    MPI_File_sync(f);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(f);
    MPI_Status status;
    int count, records = size * THREADS * RECORDS;
    MPI_File_read_at(f, 0, stored, records * LONGEST, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    for (int at = 0; at < count && !bad; at += length_of(stored[at])) {
        for (int j = 0; j < length_of(stored[at]); j++) CHECK(stored[at + j] == stored[at]);
        seen[stored[at]]++;
    }
    for (int number = 0; number < records; number++) CHECK(seen[number] == 1);
}

static void the_pointer_moves_while_rank_0_computes(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        usleep(50000);
        MPI_File_write_shared(f, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
        fclose(fopen("written", "w"));
    }
    while (rank == 0 && remove("written") != 0) usleep(1000);
}

/* All ranks use the same scattered ints. A reader sees one writer's values, never two's. */
static void atomic_accesses_stay_whole(void) {
    static int values[INTS];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 400, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_size(f, 0);
    MPI_File_set_view(f, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    MPI_File_set_atomicity(f, 1);
    for (int turn = 0; turn < 12; turn++) {
        for (int i = 0; i < INTS; i++) values[i] = turn * size + rank;
        if (turn % 4) MPI_File_write_at(f, 0, values, INTS, MPI_INT, MPI_STATUS_IGNORE);
        else MPI_File_write_at_all(f, 0, values, INTS, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(f, 0, values, INTS, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < INTS; i++) CHECK(values[i] == values[0]);
    }
    /* A barrier alone now orders a write and a read. */
    for (int writer = 0; writer < size; writer++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == writer) MPI_File_write_at(f, INTS + writer / 2, &writer, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_File_read_at(f, INTS + writer / 2, values, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(values[0] == writer);
    }
}

int main(void) {
    start_threaded(MPI_THREAD_MULTIPLE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "records", FRESH, MPI_INFO_NULL, &f);
    the_pointer_moves_while_rank_0_computes();
    records_do_not_collide();
    the_pointer_moves_while_rank_0_computes();
    atomic_accesses_stay_whole();
    MPI_File_close(&f);
    return finish();
}
