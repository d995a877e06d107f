/* ranks: 5. Seeded views, hints and forms: each rank's bytes land, holes keep theirs, and a read counts up to the end of the file. */
#include "check.h"

enum { LONGEST = 300000, ROUNDS = 40, NOBODY = -1, OLD = 0xee, UNREAD = 0xdd };

static unsigned long long seed = 15;
static int below(int limit) {
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((seed >> 33) % (unsigned)limit);
}
#define ONE_OF(...) ((const char *[]){__VA_ARGS__})[below(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

static int owner[LONGEST], places[LONGEST], lengths[LONGEST];
static MPI_Aint starts[LONGEST];
static unsigned char memory[2 * LONGEST], image[LONGEST + 1];

static unsigned char byte_at(int place, int round) { return (unsigned char)((place * 7 + place / 251 + round) % 200); }

/* Deals the bytes of one tile out in blocks, in turn or at random, and gives this rank's as a filetype. */
static MPI_Datatype deal(int tile) {
    int longest = 1 << below(12), is_regular = below(2), takers = size + below(2), idle = below(3 * size), blocks = 0;
    for (int at = 0, turn = 0; at < tile; turn++) {
        int length = is_regular ? longest : 1 + below(longest), taker = is_regular ? turn % takers : below(takers);
        if (length > tile - at) length = tile - at;
        if (taker == size || taker == idle) taker = NOBODY;
        if (taker == rank) starts[blocks] = at, lengths[blocks++] = length;
        while (length--) owner[at++] = taker;
    }
    MPI_Datatype mine, filetype;
    MPI_Type_create_hindexed(blocks, lengths, starts, MPI_BYTE, &mine);
    MPI_Type_create_resized(mine, 0, tile, &filetype);
    MPI_Type_free(&mine);
    MPI_Type_commit(&filetype);
    return filetype;
}

static MPI_Info hints(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", ONE_OF("1001", "8192", "70000", "default"));
    MPI_Info_set(info, "cb_nodes", ONE_OF("1", "2", "3", "99"));
    MPI_Info_set(info, "striping_unit", ONE_OF("1", "1000", "65536", "default"));
    MPI_Info_set(info, "romio_cb_write", ONE_OF("enable", "automatic", "automatic", "disable"));
    MPI_Info_set(info, "romio_cb_read", ONE_OF("enable", "automatic", "automatic", "disable"));
    MPI_Info_set(info, "romio_ds_write", ONE_OF("automatic", "automatic", "disable"));
    MPI_Info_set(info, "romio_ds_read", ONE_OF("automatic", "automatic", "disable"));
    MPI_Info_set(info, "ind_rd_buffer_size", ONE_OF("333", "default"));
    MPI_Info_set(info, "ind_wr_buffer_size", ONE_OF("333", "default"));
    return info;
}

static int move(MPI_File f, int writes, int offset, int count, MPI_Datatype type) {
    MPI_Status status;
    MPI_Request request;
    int form = below(3), moved = -1;
    if (form == 0 && writes) MPI_File_write_at(f, offset, memory, count, type, &status);
    if (form == 0 && !writes) MPI_File_read_at(f, offset, memory, count, type, &status);
    if (form == 1 && writes) MPI_File_write_at_all(f, offset, memory, count, type, &status);
    if (form == 1 && !writes) MPI_File_read_at_all(f, offset, memory, count, type, &status);
    if (form == 2 && writes) MPI_File_iwrite_at_all(f, offset, memory, count, type, &request);
    if (form == 2 && !writes) MPI_File_iread_at_all(f, offset, memory, count, type, &request);
    if (form == 2) MPI_Wait(&request, &status);
    MPI_Get_count(&status, type, &moved);
    return moved;
}

static void settle(MPI_File f) {
    MPI_File_sync(f);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(f);
}

static void play(int round, MPI_Datatype every_other) {
    int length = 1 + below(below(2) ? LONGEST : 3000), tile = 1 + below(length), shift = below(tile);
    int old = below(length), from = below(length / 4 + 1), step = 1 + below(2);
    MPI_Datatype filetype = deal(tile), type = step == 2 ? every_other : MPI_BYTE;
    MPI_Info info = hints();
    MPI_File f;
    MPI_File_open(MPI_COMM_WORLD, "views", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &f);
    MPI_Info_free(&info);
    memset(image, OLD, old);
    MPI_File_write_at_all(f, 0, image, rank ? 0 : old, MPI_BYTE, MPI_STATUS_IGNORE);
    settle(f);

    /* The ranks write the bytes that they own from `from` on. */
    int offset = 0, count = 0, end = old;
    for (int at = shift; at < length; at++) {
        int whose = owner[(at - shift) % tile];
        if (whose != NOBODY && at >= from && at >= end) end = at + 1;
        if (whose == rank && at < from) offset++;
        if (whose == rank && at >= from) memory[step * count] = byte_at(at, round), places[count++] = at;
    }
    MPI_File_set_view(f, shift, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
    CHECK(move(f, 1, offset, count, type) == count);
    settle(f);

    MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_Status status;
    int stored = -1;
    MPI_File_read_at(f, 0, image, LONGEST + 1, MPI_BYTE, &status);
    MPI_Get_count(&status, MPI_BYTE, &stored);
    CHECK(stored == end);
    for (int at = 0; at < end; at++) {
        int is_written = at >= shift && at >= from && owner[(at - shift) % tile] != NOBODY;
        CHECK(image[at] == (is_written ? byte_at(at, round) : at < old ? OLD : 0));
    }

    int kept = below(2) ? end : below(end + 1), visible = 0;
    MPI_File_set_size(f, kept);
    MPI_File_set_view(f, shift, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    while (visible < count && places[visible] < kept) visible++;
    memset(memory, UNREAD, step * count);
    CHECK(move(f, 0, offset, count, type) == visible);
    for (int i = 0; i < step * count; i++)
        CHECK(memory[i] == (i % step == 0 && i / step < visible ? byte_at(places[i / step], round) : UNREAD));
    MPI_File_close(&f);
}

/* Tiles that interleave, and blocks that overlap, take a rank out of the aggregation but not out of the call. */
static void views_that_do_not_ascend(void) {
    enum { SIDE = 6 };
    int matrix[SIDE * SIDE], got[SIDE * SIDE];
    MPI_Datatype column, columns, twice;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &columns);
    MPI_Type_create_indexed_block(2, 2, (int[]){0, 1}, MPI_INT, &twice);
    MPI_Type_commit(&columns);
    MPI_Type_commit(&twice);
    MPI_File f;
    MPI_File_open(MPI_COMM_WORLD, "columns", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &f);
    MPI_File_set_view(f, 0, MPI_INT, columns, "native", MPI_INFO_NULL);
    for (int i = 0; i < SIDE * SIDE; i++) matrix[i] = i % SIDE * SIDE + i / SIDE;
    MPI_File_write_at_all(f, SIDE * rank, matrix + SIDE * rank, rank == size - 1 ? 2 * SIDE : SIDE, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&f);
    MPI_File_open(MPI_COMM_WORLD, "columns", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);
    MPI_File_set_view(f, 0, MPI_INT, rank % 2 ? twice : MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_all(f, got, SIDE * SIDE, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < SIDE * SIDE; i++) CHECK(got[i] == (rank % 2 ? i / 4 * 3 + (i % 4 + 1) / 2 : i));
    MPI_File_close(&f);
    MPI_Type_free(&column);
    MPI_Type_free(&columns);
    MPI_Type_free(&twice);
}

/* The empty stretch between two groups of runs takes no rounds. */
static void runs_far_apart(void) {
    const MPI_Aint far = (MPI_Aint)5 << 32;
    int values[4] = {rank, 10 + rank, 20 + rank, 30 + rank}, got[4];
    MPI_Datatype filetype;
    MPI_Type_create_hindexed_block(4, 1, (MPI_Aint[]){0, 4 * size, far, far + 4 * size}, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File f;
    MPI_Offset length;
    MPI_File_open(MPI_COMM_WORLD, "sparse", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);
    MPI_File_set_view(f, 4 * rank, MPI_INT, filetype, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(f, 0, values, 4, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(f, 0, got, 4, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(!memcmp(got, values, sizeof got));
    settle(f);
    MPI_File_get_size(f, &length);
    CHECK(length == far + 8 * size);
    MPI_File_close(&f);
    MPI_Type_free(&filetype);
}

/* An argument gives another number of rounds. */
int main(int argc, char **argv) {
    start();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
    for (int round = 0; round < (argc > 1 ? atoi(argv[1]) : ROUNDS); round++) play(round, every_other);
    MPI_Type_free(&every_other);
    views_that_do_not_ascend();
    runs_far_apart();
    return finish();
}
