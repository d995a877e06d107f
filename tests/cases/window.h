/* What the window cases share: each makes the same checks on every flavor of window. */
#ifndef WINDOW_H
#define WINDOW_H

#include "check.h"

enum { CREATED, ALLOCATED, DYNAMIC, SHARED, FLAVORS };

/* Displacements are in bytes, from `start` of the target. */
typedef struct {
    MPI_Win win;
    MPI_Comm comm;
    int flavor, me, ranks, left, right;
    void *base;
    MPI_Aint *start;
} Window;

/* Its memory is zeroed. A shared one spans the ranks of this host only. */
static inline Window open_window(int flavor, MPI_Aint bytes) {
    Window w = {.flavor = flavor};
    if (flavor == SHARED) MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &w.comm);
    else MPI_Comm_dup(MPI_COMM_WORLD, &w.comm);
    MPI_Comm_rank(w.comm, &w.me);
    MPI_Comm_size(w.comm, &w.ranks);
    w.left = (w.me + w.ranks - 1) % w.ranks, w.right = (w.me + 1) % w.ranks;
    MPI_Aint start = 0;
    if (flavor == CREATED || flavor == DYNAMIC) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.base);
    if (flavor == CREATED) MPI_Win_create(w.base, bytes, 1, MPI_INFO_NULL, w.comm, &w.win);
    if (flavor == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, w.comm, &w.base, &w.win);
    if (flavor == SHARED) MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, w.comm, &w.base, &w.win);
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, w.comm, &w.win);
        MPI_Win_attach(w.win, w.base, bytes);
        MPI_Get_address(w.base, &start);
    }
    memset(w.base, 0, bytes);
    w.start = malloc(w.ranks * sizeof *w.start);
    MPI_Allgather(&start, 1, MPI_AINT, w.start, 1, MPI_AINT, w.comm);
    return w;
}

static inline void close_window(Window w) {
    MPI_Barrier(w.comm);
    if (w.flavor == DYNAMIC) MPI_Win_detach(w.win, w.base);
    MPI_Win_free(&w.win);
    CHECK(w.win == MPI_WIN_NULL);
    if (w.flavor == CREATED || w.flavor == DYNAMIC) MPI_Free_mem(w.base);
    MPI_Comm_free(&w.comm);
    free(w.start);
}

static inline void on_each_flavor(MPI_Aint bytes, void (*check)(Window)) {
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        Window w = open_window(flavor, bytes);
        int before = bad;
        check(w);
        if (bad > before) fprintf(stderr, "rank %d: that was in flavor %d\n", rank, flavor);
        close_window(w);
    }
}

#endif
