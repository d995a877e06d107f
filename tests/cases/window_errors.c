/* ranks: 2. A wrong call on a window gets its error class, by way of the window's handler, and writes nothing. */
#include "window.h"

enum { CELLS = 4096 };
static int calls, cells[2 * CELLS];
static MPI_Win expected;

static void count_call(MPI_Win *win, int *code, ...) {
    CHECK(*win == expected && *code != MPI_SUCCESS);
    calls++;
}

static void user_op(void *in, void *inout, int *count, MPI_Datatype *type) { (void)in, (void)inout, (void)count, (void)type; }

static void handlers(Window w) {
    MPI_Errhandler handler, found;
    MPI_Win_get_errhandler(w.win, &found);
    CHECK(found == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(count_call, &handler);
    CHECK_ERROR(MPI_ERR_ARG, MPI_Comm_set_errhandler(w.comm, handler));
    MPI_Win_set_errhandler(w.win, handler);
    MPI_Errhandler_free(&handler);
    expected = w.win, calls = 0;
    CHECK(MPI_Win_call_errhandler(w.win, MPI_ERR_OTHER) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_unlock(0, w.win));
    CHECK(calls == 2);
}

static void epochs(Window w) {
    int flag;
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Put(cells, 1, MPI_INT, 0, w.start[0], 1, MPI_INT, w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_complete(w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_wait(w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_test(w.win, &flag));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_flush(0, w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_flush_all(w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(w.win));
    CHECK_ERROR(MPI_ERR_LOCKTYPE, MPI_Win_lock(-7, 0, 0, w.win));
    CHECK_ERROR(MPI_ERR_ASSERT, MPI_Win_fence(3, w.win));
    CHECK_ERROR(MPI_ERR_RANK, MPI_Win_lock(MPI_LOCK_SHARED, w.ranks, 0, w.win));
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_start(MPI_GROUP_EMPTY, 0, w.win));
    CHECK_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_free(&w.win));
    MPI_Win_unlock(0, w.win);
}

/* Only a dynamic window's owner knows its bounds, so there the flush reports. */
static int flushed(Window w, int code) { return code == MPI_SUCCESS ? MPI_Win_flush(w.right, w.win) : code; }

static void accesses(Window w) {
    int to = w.right, *mine = w.base;
    MPI_Aint at = w.start[to], last = at + 4 * (CELLS - 1);
    MPI_Op op;
    float real;
    MPI_Op_create(user_op, 1, &op);
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, w.win);
    for (int count = 2; count <= CELLS; count += CELLS - 2) {
        memset(cells, 1, sizeof cells);
        CHECK_ERROR(MPI_ERR_RMA_RANGE, flushed(w, MPI_Put(cells, count, MPI_INT, to, last, count, MPI_INT, w.win)));
        CHECK_ERROR(MPI_ERR_RMA_RANGE, flushed(w, MPI_Accumulate(cells, count, MPI_INT, to, last, count, MPI_INT, MPI_SUM, w.win)));
        CHECK_ERROR(MPI_ERR_RMA_RANGE, flushed(w, MPI_Get(cells, count, MPI_INT, to, last, count, MPI_INT, w.win)));
    }
    CHECK(flushed(w, MPI_Get(cells, 1, MPI_INT, to, last, 1, MPI_INT, w.win)) == MPI_SUCCESS);
    CHECK_ERROR(MPI_ERR_DISP, MPI_Put(cells, 1, MPI_INT, to, -4, 1, MPI_INT, w.win));
    CHECK_ERROR(MPI_ERR_COUNT, MPI_Put(cells, 1, MPI_INT, to, at, -1, MPI_INT, w.win));
    CHECK_ERROR(MPI_ERR_TRUNCATE, MPI_Put(cells, 2, MPI_INT, to, at, 1, MPI_INT, w.win));
    CHECK_ERROR(MPI_ERR_TRUNCATE, MPI_Get(cells, 1, MPI_INT, to, at, 2, MPI_INT, w.win));
    CHECK_ERROR(MPI_ERR_OP, MPI_Accumulate(cells, 1, MPI_INT, to, at, 1, MPI_INT, op, w.win));
    CHECK_ERROR(MPI_ERR_OP, MPI_Accumulate(cells, 1, MPI_INT, to, at, 1, MPI_INT, MPI_NO_OP, w.win));
    CHECK_ERROR(MPI_ERR_OP, MPI_Accumulate(cells, 1, MPI_FLOAT, to, at, 1, MPI_FLOAT, MPI_BOR, w.win));
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Accumulate(cells, 3, MPI_SHORT, to, at, 1, MPI_DOUBLE, MPI_SUM, w.win));
    CHECK_ERROR(MPI_ERR_TYPE, MPI_Compare_and_swap(cells, cells, &real, MPI_FLOAT, to, at, w.win));
    if (w.flavor == DYNAMIC) {
        CHECK_ERROR(MPI_ERR_RMA_ATTACH, MPI_Win_attach(w.win, mine + 1, 4));
        CHECK_ERROR(MPI_ERR_BASE, MPI_Win_detach(w.win, mine + 1));
    } else {
        CHECK_ERROR(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(w.win, cells, 4));
    }
    MPI_Win_unlock_all(w.win);
    MPI_Win_fence(0, w.win);
    CHECK(mine[0] == 0 && mine[CELLS - 1] == 0);
    MPI_Op_free(&op);
}

int main(void) {
    start();
    return_errors();
    on_each_flavor(4 * CELLS, handlers);
    on_each_flavor(4 * CELLS, epochs);
    on_each_flavor(4 * CELLS, accesses);

    MPI_Win win;
    void *base;
    CHECK_ERROR(MPI_ERR_WIN, MPI_Win_fence(0, MPI_WIN_NULL));
    CHECK_ERROR(MPI_ERR_SIZE, MPI_Win_create(cells, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    CHECK_ERROR(MPI_ERR_DISP, MPI_Win_create(cells, 4, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    /* One rank's failure is everybody's. */
    CHECK_ERROR(MPI_ERR_NO_MEM, MPI_Win_allocate(rank ? (MPI_Aint)1 << 61 : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    return finish();
}
