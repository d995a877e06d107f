/* ranks: 3. Long nonblocking file accesses advance while their rank is outside MPI, and keep their order. */
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { LONG = (4 << 20) + 64, RUN = 16, LAST = LONG - 1 };
static const int FRESH = MPI_MODE_CREATE | MPI_MODE_RDWR;
static int *out, *in, number;
static char own_name[32];

static void fill(void) {
    number++;
    for (int at = 0; at < LONG; at++) out[at] = 7 * at + 1000003 * rank + number, in[at] = -1;
}

static int count_of(MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

/* Whether the int at `index` of the file comes to hold `value`, with no MPI call. */
static int comes_to_hold(const char *name, long index, int value) {
    int file = open(name, O_RDONLY), found = ~value;
    for (int naps = 0; naps < 100000 && found != value; naps++)
        if (usleep(200), pread(file, &found, sizeof found, index * sizeof found) < 0) break;
    close(file);
    return found == value;
}

static void accesses_advance(MPI_File f) {
    MPI_Request request;
    MPI_Status status;
    fill();
    MPI_File_iwrite(f, out, LONG, MPI_INT, &request);
    CHECK(comes_to_hold(own_name, LAST, out[LAST]));
    MPI_Wait(&request, &status);
    CHECK(count_of(&status) == LONG);

    MPI_File_iread_at(f, 0, in, LONG, MPI_INT, &request);
    for (int naps = 0; naps < 100000 && ((volatile int *)in)[LAST] != out[LAST]; naps++) usleep(200);
    CHECK(in[LAST] == out[LAST]);
    MPI_Wait(&request, &status);
    CHECK(count_of(&status) == LONG && memcmp(in, out, LONG * sizeof *in) == 0);
}

static void later_calls_come_after(MPI_File f) {
    MPI_Request requests[3];
    MPI_Status status;
    MPI_Offset offset;
    int last = -5, found;
    fill();
    MPI_File_iwrite_at(f, 0, out, LONG, MPI_INT, &requests[0]);
    MPI_File_iwrite_at(f, LAST, &last, 1, MPI_INT, &requests[1]);
    MPI_File_read_at(f, LAST, &found, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(f, LONG, out, LONG, MPI_INT, &requests[2]);
    MPI_File_get_size(f, &offset);
    CHECK(found == last && offset == 2 * LONG * sizeof *out);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);

    /* The end of the file stops a read, and its pointer. */
    MPI_File_seek(f, LONG + 5, MPI_SEEK_SET);
    MPI_File_iread(f, in, LONG, MPI_INT, &requests[0]);
    MPI_File_get_position(f, &offset);
    MPI_Wait(&requests[0], &status);
    CHECK(offset == 2 * LONG && count_of(&status) == LONG - 5);
    fill();
    MPI_File_iread_at(f, LONG + 6, in, LONG, MPI_INT, &requests[0]);
    MPI_Wait(&requests[0], &status);
    CHECK(count_of(&status) == LONG - 6 && in[LONG - 7] == out[LAST] - 1 && in[LONG - 6] == -1);
}

static void the_wait_reports_a_failure(MPI_File f) {
    MPI_Request request;
    struct rlimit usual, low;
    getrlimit(RLIMIT_FSIZE, &usual);
    low = usual, low.rlim_cur = 2 * LONG;
    setrlimit(RLIMIT_FSIZE, &low);
    CHECK(MPI_File_iwrite_at(f, 0, out, LONG, MPI_INT, &request) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_IO, MPI_Wait(&request, MPI_STATUS_IGNORE));
    setrlimit(RLIMIT_FSIZE, &usual);
}

/* No rank waits until it has seen its own last int in the file. */
static void collective_write(int run) {
    MPI_File f;
    MPI_Request request;
    MPI_Status status;
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(run, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)size * run * sizeof *out, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_open(WORLD, "common", FRESH | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);
    MPI_File_set_view(f, (MPI_Offset)rank * run * sizeof *out, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&block), MPI_Type_free(&spaced);
    fill();
    MPI_File_iwrite_all(f, out, LONG, MPI_INT, &request);
    CHECK(is_checked() || comes_to_hold("common", (long)size * LONG - (long)(size - 1 - rank) * run - 1, out[LAST]));
    MPI_Wait(&request, &status);
    CHECK(count_of(&status) == LONG);
    MPI_File_iread_at_all(f, 0, in, LONG, MPI_INT, &request);
    MPI_Wait(&request, &status);
    CHECK(count_of(&status) == LONG && memcmp(in, out, LONG * sizeof *in) == 0);
    MPI_File_close(&f);
}

static void closing_waits_for_a_collective(void) {
    MPI_File f;
    MPI_Request request;
    int found = 0;
    MPI_File_open(MPI_COMM_SELF, own_name, FRESH, MPI_INFO_NULL, &f);
    fill();
    MPI_File_iwrite_at_all(f, 0, out, LONG, MPI_INT, &request);
    MPI_File_close(&f);
    int file = open(own_name, O_RDONLY);
    CHECK(pread(file, &found, sizeof found, LAST * sizeof found) > 0 && found == out[LAST]);
    close(file);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void) {
    MPI_File f;
    MPI_Request request;
    start();
    out = malloc(LONG * sizeof *out), in = malloc(LONG * sizeof *in);
    snprintf(own_name, sizeof own_name, "own-%d", rank);
    MPI_File_open(MPI_COMM_SELF, own_name, FRESH, MPI_INFO_NULL, &f);
    MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    accesses_advance(f);
    later_calls_come_after(f);
    the_wait_reports_a_failure(f);

    /* Closing finishes a write whose request was freed. */
    fill();
    MPI_File_iwrite_at(f, 0, out, LONG, MPI_INT, &request);
    MPI_Request_free(&request);
    MPI_File_close(&f);
    int last = out[LAST];
    fill();
    CHECK(comes_to_hold(own_name, LAST, last));
    closing_waits_for_a_collective();
    remove(own_name);

    collective_write(RUN);
    collective_write(LONG);
    return finish();
}
