/* ranks: 2. With an RDMA adapter, puts and gets complete while their target is stopped. Both ranks are on one machine. */
#include <signal.h>
#include <unistd.h>

#include "../cases/check.h"

enum { LONG = 300000 };
static char own[LONG], out[LONG], back[LONG];

static int is_stopped(pid_t pid) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static void put_and_get(MPI_Win win, int len, char value) {
    memset(out, value, len);
    MPI_Put(out, len, MPI_CHAR, 1, LONG - len, len, MPI_CHAR, win);
    MPI_Win_flush(1, win);
    MPI_Get(back, len, MPI_CHAR, 1, LONG - len, len, MPI_CHAR, win);
    MPI_Win_flush(1, win);
    CHECK(memcmp(out, back, len) == 0);
}

int main(void) {
    start();
    int target = getpid();
    MPI_Bcast(&target, 1, MPI_INT, 1, MPI_COMM_WORLD);
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        char *part = own;
        MPI_Win win;
        if (is_allocated) MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &win);
        else MPI_Win_create(own, LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
            /* The library needs its peer to finish making a connection. */
            put_and_get(win, 8, 1);
            kill(target, SIGSTOP);
            while (!is_stopped(target)) usleep(1000);
            put_and_get(win, LONG, 2);
            put_and_get(win, 8, 3);
            CHECK(is_stopped(target));
            kill(target, SIGCONT);
            MPI_Win_unlock(1, win);
        }
        MPI_Win_fence(0, win);
        if (rank == 1) CHECK(part[0] == 2 && part[LONG - 1] == 3);
        MPI_Win_free(&win);
    }
    return finish();
}
