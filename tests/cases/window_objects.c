/* ranks: 3. A window's memory, attributes, hints, name and handle, and the life of the thread that serves it. */
#include <dirent.h>
#include <stdint.h>
#include <unistd.h>

#include "window.h"

static int deletions;

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key;
    deletions += value == state;
    return MPI_SUCCESS;
}

static void *attribute(MPI_Win win, int key) {
    void *value = NULL;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    return found ? value : NULL;
}

static int has_hint(MPI_Win win, const char *key, const char *expected) {
    char value[64];
    int room = sizeof value, found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &room, value, &found);
    MPI_Info_free(&info);
    return expected ? found && !strcmp(value, expected) : !found;
}

static void properties(Window w) {
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};
    CHECK(attribute(w.win, MPI_WIN_BASE) == (w.flavor == DYNAMIC ? MPI_BOTTOM : w.base));
    CHECK(*(MPI_Aint *)attribute(w.win, MPI_WIN_SIZE) == (w.flavor == DYNAMIC ? 0 : 24));
    CHECK(*(int *)attribute(w.win, MPI_WIN_DISP_UNIT) == 1);
    CHECK(*(int *)attribute(w.win, MPI_WIN_CREATE_FLAVOR) == flavors[w.flavor]);
    CHECK(*(int *)attribute(w.win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);

    int key, length;
    MPI_Win_create_keyval(MPI_WIN_DUP_FN, count_deletion, &key, &deletions);
    MPI_Win_set_attr(w.win, key, &deletions);
    CHECK(attribute(w.win, key) == &deletions);
    MPI_Win_delete_attr(w.win, key);
    CHECK(!attribute(w.win, key) && deletions == 2 * w.flavor + 1);
    MPI_Win_set_attr(w.win, key, &deletions);
    MPI_Win_free_keyval(&key);

    char name[MPI_MAX_OBJECT_NAME];
    MPI_Win_get_name(w.win, name, &length);
    CHECK(length == 0);
    MPI_Win_set_name(w.win, "pane  ");
    MPI_Win_get_name(w.win, name, &length);
    CHECK(length == 4 && !strcmp(name, "pane"));

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "unknown", "1");
    CHECK(has_hint(w.win, "accumulate_ordering", "rar,raw,war,waw"));
    MPI_Win_set_info(w.win, info);
    CHECK(has_hint(w.win, "accumulate_ordering", "none") && has_hint(w.win, "unknown", NULL));
    MPI_Info_free(&info);

    CHECK(MPI_Win_fromint(MPI_Win_toint(w.win)) == w.win);
#ifndef MPI_ABI_VERSION
    CHECK(MPI_Win_f2c(MPI_Win_c2f(w.win)) == w.win);
#endif
}

/* Rank 0 has no bytes, and rank r has r ints. */
static void shared_parts(MPI_Comm host, const char *allow_gaps) {
    int me, ranks, unit, *mine, *theirs, *end = NULL;
    MPI_Aint bytes, large_unit;
    MPI_Info info;
    MPI_Win win;
    MPI_Comm_rank(host, &me), MPI_Comm_size(host, &ranks);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", allow_gaps);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Win_allocate_shared_c(me * sizeof(int), sizeof(int), info, host, &mine, &win);
    int has_gaps = *allow_gaps == 't';
    CHECK(me > 0 || (mine == NULL) == has_gaps);
    CHECK((!has_gaps && me != 1) || (uintptr_t)mine % 65536 == 0);
    for (int i = 0; i < me; i++) mine[i] = me;
    MPI_Win_fence(0, win);
    for (int other = 1; other < ranks; other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &theirs);
        CHECK(bytes == other * 4 && unit == 4 && theirs[0] == other && theirs[other - 1] == other);
        CHECK(has_gaps || !end || theirs == end);
        end = theirs + other;
    }
    MPI_Win_shared_query_c(win, MPI_PROC_NULL, &bytes, &large_unit, &theirs);
    CHECK(large_unit == 4 && (ranks == 1 ? bytes == 0 : bytes == 4 && *theirs == 1));
    MPI_Win_free(&win);
    MPI_Info_free(&info);

    /* The first part of a created window is rank 0's, which no other rank can address. */
    MPI_Win_create(&unit, sizeof unit, 1, MPI_INFO_NULL, host, &win);
    MPI_Win_shared_query_c(win, MPI_PROC_NULL, &bytes, &large_unit, &theirs);
    CHECK(me ? bytes == 0 : bytes == sizeof unit && theirs == &unit);
    MPI_Win_free(&win);
}

static int progress_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file) continue;
        count += fgets(name, sizeof name, file) && !strcmp(name, "oxmpi-progress\n");
        fclose(file);
    }
    closedir(tasks);
    return count;
}

/* A thread takes a moment to name itself, and to leave the list. */
static int comes_to_have_threads(int count) {
    for (int tries = 0; tries < 30000 && progress_threads() != count; tries++) usleep(1000);
    return progress_threads() == count;
}

static void progress_thread(MPI_Comm host) {
    int cell, *base;
    MPI_Win allocated, created[2];
    MPI_Win_allocate_c(4, 4, MPI_INFO_NULL, host, &base, &allocated);
    MPI_Win_fence(0, allocated);
    /* A job that has a network has the thread from its start. */
    int host_ranks;
    MPI_Comm_size(host, &host_ranks);
    CHECK(progress_threads() == 0 || host_ranks < size);
    for (int i = 0; i < 2; i++) MPI_Win_create_c(&cell, 4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &created[i]);
    MPI_Win_free(&created[0]);
    CHECK(comes_to_have_threads(1));
    MPI_Win_free(&created[1]);
    MPI_Win_free(&allocated);
    MPI_Win_create_c(&cell, 4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &created[0]);
    CHECK(progress_threads() == 1);
    MPI_Win_free(&created[0]);
}

int main(void) {
    start();
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    progress_thread(host);
    on_each_flavor(24, properties);
    CHECK(deletions == 2 * FLAVORS);
    shared_parts(host, "false");
    shared_parts(host, "true");
    MPI_Comm_free(&host);
    /* Programs leave windows unfreed. */
    open_window(CREATED, 8);
    int code = finish();
    return code || !comes_to_have_threads(0);
}
