/* ranks: 3. Every form of read and write, and its large-count twin, moves the right ints and its own pointer. */
#include "check.h"

enum { N = 40 };
enum Pointer { EXPLICIT, INDIVIDUAL, SHARED, ORDERED };

static MPI_File f;
static MPI_Datatype every_nth;
static MPI_Status status;
static MPI_Request request;
static int data[N], turn;

static int value(int owner, int i) { return 100000 * turn + 1000 * owner + i; }

/* The ranks interleave, unless they share a pointer and so a view. */
static void rewind_view(enum Pointer pointer) {
    if (pointer < SHARED) MPI_File_set_view(f, 4 * rank, MPI_INT, every_nth, "native", MPI_INFO_NULL);
    else MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    memset(&status, 0x55, sizeof status);
}

static void check_progress(enum Pointer pointer) {
    int count = -1;
    MPI_Offset own = -1, shared = -1;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == N);
    MPI_File_sync(f);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(f);
    MPI_File_get_position(f, &own);
    MPI_File_get_position_shared(f, &shared);
    CHECK(own == (pointer == INDIVIDUAL ? N : 0));
    CHECK(shared == (pointer >= SHARED ? N * size : 0));
}

static void before_write(enum Pointer pointer) {
    turn++;
    for (int i = 0; i < N; i++) data[i] = value(rank, i);
    MPI_File_set_size(f, 0);
    rewind_view(pointer);
}

static void between(enum Pointer pointer) {
    check_progress(pointer);
    int stored[3 * N + 3], skip = pointer == EXPLICIT ? size : 0;
    FILE *raw = fopen("forms", "rb");
    CHECK(fread(stored, sizeof(int), 3 * N + 3, raw) == (size_t)(N * size + skip));
    fclose(raw);
    for (int i = 0; i < N; i++) {
        if (pointer < SHARED) CHECK(stored[skip + i * size + rank] == value(rank, i));
        if (pointer == ORDERED) CHECK(stored[rank * N + i] == value(rank, i));
    }
    memset(data, 0, sizeof data);
    rewind_view(pointer);
}

static void after_read(enum Pointer pointer) {
    check_progress(pointer);
    int owner = pointer == SHARED ? data[0] % 100000 / 1000 : rank, owners = 1 << owner;
    for (int i = 0; i < N; i++) CHECK(data[i] == value(owner, i));
    MPI_Allreduce(MPI_IN_PLACE, &owners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(owners == (1 << size) - 1);
}

#define ROUND_TRIP(pointer, write, read) (before_write(pointer), write, between(pointer), read, after_read(pointer))
#define BLOCKING(pointer, write, read, ...) \
    ROUND_TRIP(pointer, write(__VA_ARGS__, data, N, MPI_INT, &status), read(__VA_ARGS__, data, N, MPI_INT, &status))
#define WAITED(call, ...) (call(__VA_ARGS__, data, N, MPI_INT, &request), MPI_Wait(&request, &status))
#define NONBLOCKING(pointer, write, read, ...) ROUND_TRIP(pointer, WAITED(write, __VA_ARGS__), WAITED(read, __VA_ARGS__))
#define ENDED(begin, end, ...) (begin(__VA_ARGS__, data, N, MPI_INT), end(f, data, &status))
#define SPLIT(pointer, write, write_end, read, read_end, ...) \
    ROUND_TRIP(pointer, ENDED(write, write_end, __VA_ARGS__), ENDED(read, read_end, __VA_ARGS__))

/* Several are under way at once, outlive their datatypes and views' types, and end in another order. */
static void overlapping_collectives(void) {
    MPI_Request requests[4];
    MPI_Datatype quarter;
    MPI_Type_contiguous(N / 4, MPI_INT, &quarter);
    MPI_Type_commit(&quarter);
    before_write(INDIVIDUAL);
    for (int i = 0; i < 4; i++) MPI_File_iwrite_all(f, data + i * N / 4, 1, quarter, &requests[i]);
    MPI_Type_free(&quarter);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 4; i++) MPI_Wait(&requests[(rank + 4 - i) % 4], &status);
    MPI_Status_set_elements(&status, MPI_INT, N);
    between(INDIVIDUAL);
}

int main(void) {
    start();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Type_create_resized(MPI_INT, 0, 4 * size, &every_nth);
    MPI_Type_commit(&every_nth);
    MPI_File_open(MPI_COMM_WORLD, "forms", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);

    BLOCKING(EXPLICIT, MPI_File_write_at, MPI_File_read_at, f, 1);
    BLOCKING(EXPLICIT, MPI_File_write_at_c, MPI_File_read_at_c, f, 1);
    BLOCKING(EXPLICIT, MPI_File_write_at_all, MPI_File_read_at_all, f, 1);
    BLOCKING(EXPLICIT, MPI_File_write_at_all_c, MPI_File_read_at_all_c, f, 1);
    BLOCKING(INDIVIDUAL, MPI_File_write, MPI_File_read, f);
    BLOCKING(INDIVIDUAL, MPI_File_write_c, MPI_File_read_c, f);
    BLOCKING(INDIVIDUAL, MPI_File_write_all, MPI_File_read_all, f);
    BLOCKING(INDIVIDUAL, MPI_File_write_all_c, MPI_File_read_all_c, f);
    BLOCKING(SHARED, MPI_File_write_shared, MPI_File_read_shared, f);
    BLOCKING(SHARED, MPI_File_write_shared_c, MPI_File_read_shared_c, f);
    BLOCKING(ORDERED, MPI_File_write_ordered, MPI_File_read_ordered, f);
    BLOCKING(ORDERED, MPI_File_write_ordered_c, MPI_File_read_ordered_c, f);

    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at, MPI_File_iread_at, f, 1);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at_c, MPI_File_iread_at_c, f, 1);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at_all, MPI_File_iread_at_all, f, 1);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at_all_c, MPI_File_iread_at_all_c, f, 1);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite, MPI_File_iread, f);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite_c, MPI_File_iread_c, f);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite_all, MPI_File_iread_all, f);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite_all_c, MPI_File_iread_all_c, f);
    NONBLOCKING(SHARED, MPI_File_iwrite_shared, MPI_File_iread_shared, f);
    NONBLOCKING(SHARED, MPI_File_iwrite_shared_c, MPI_File_iread_shared_c, f);

    SPLIT(EXPLICIT, MPI_File_write_at_all_begin, MPI_File_write_at_all_end, MPI_File_read_at_all_begin, MPI_File_read_at_all_end, f, 1);
    SPLIT(EXPLICIT, MPI_File_write_at_all_begin_c, MPI_File_write_at_all_end, MPI_File_read_at_all_begin_c, MPI_File_read_at_all_end, f, 1);
    SPLIT(INDIVIDUAL, MPI_File_write_all_begin, MPI_File_write_all_end, MPI_File_read_all_begin, MPI_File_read_all_end, f);
    SPLIT(INDIVIDUAL, MPI_File_write_all_begin_c, MPI_File_write_all_end, MPI_File_read_all_begin_c, MPI_File_read_all_end, f);
    SPLIT(ORDERED, MPI_File_write_ordered_begin, MPI_File_write_ordered_end, MPI_File_read_ordered_begin, MPI_File_read_ordered_end, f);
    SPLIT(ORDERED, MPI_File_write_ordered_begin_c, MPI_File_write_ordered_end, MPI_File_read_ordered_begin_c, MPI_File_read_ordered_end, f);

    overlapping_collectives();
    MPI_File_close(&f);
    MPI_Type_free(&every_nth);
    return finish();
}
