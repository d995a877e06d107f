/* ranks: 2. With sessions alone, a job spawns another and shares windows, a file and partitions with it. */
#include "session.h"

static void window(MPI_Comm both, int allocates) {
    long own = 0, *cell = &own, mine = rank + 1, seen;
    MPI_Win win;
    if (allocates) MPI_Win_allocate(sizeof own, sizeof own, MPI_INFO_NULL, both, &cell, &win);
    else MPI_Win_create(&own, sizeof own, sizeof own, MPI_INFO_NULL, both, &win);
    *cell = 0;
    MPI_Win_fence(0, win);
    for (int to = 0; to < size; to++) MPI_Accumulate(&mine, 1, MPI_LONG, to, 0, 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    int across = (rank + size / 2) % size;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, across, 0, win);
    MPI_Get(&seen, 1, MPI_LONG, across, 0, 1, MPI_LONG, win);
    MPI_Win_unlock(across, win);
    CHECK(seen == size * (size + 1) / 2);
    MPI_Win_free(&win);
}

static void file(MPI_Comm both) {
    MPI_File file;
    int all[4], mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(both, "ranks", mode, MPI_INFO_NULL, &file);
    CHECK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_File_sync(file), MPI_Barrier(both), MPI_File_sync(file);
    CHECK(MPI_File_read_at_all(file, 0, all, size, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    for (int i = 0; i < size; i++) CHECK(all[i] == i);
    MPI_File_close(&file);
}

static void partitions(MPI_Comm both) {
    int out[2] = {rank, -rank}, in[2], from = (rank + size - 1) % size;
    MPI_Request requests[2];
    MPI_Psend_init(out, 2, 1, MPI_INT, (rank + 1) % size, 0, both, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 2, 1, MPI_INT, from, 0, both, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in[0] == from && in[1] == -from);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

int main(int argc, char **argv) {
    MPI_Session session;
    MPI_Comm world = open_world(&session), link, both;
    MPI_Comm_get_parent(&link);
    int is_child = link != MPI_COMM_NULL;
    if (!is_child) MPI_Comm_spawn(argv[0], argv + argc, 2, MPI_INFO_NULL, 0, world, &link, MPI_ERRCODES_IGNORE);
    MPI_Comm_free(&world);
    MPI_Intercomm_merge(link, is_child, &both);
    MPI_Comm_disconnect(&link);
    MPI_Comm_rank(both, &rank);
    MPI_Comm_size(both, &size);
    window(both, 0);
    window(both, 1);
    file(both);
    partitions(both);
    check_and_close(both, &session);
    if (!bad && rank == 0) puts("ok");
    return bad != 0;
}
