/* ranks: 2. Long messages and puts are right when new memory has the address of some that was used and then released,
   which a cache of registrations must notice. */
#include <sys/mman.h>

#include "check.h"

enum { LEN = 1 << 20, ROUNDS = 6 };

/* The kernel and malloc both hand out the address that they have just got back. */
static char *get(int round) {
    char *bytes = round % 2 ? malloc(LEN) : mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memset(bytes, rank == 0 ? round + 1 : 0, LEN);
}

static void check_and_release(char *bytes, int round) {
    CHECK(bytes[0] == round + 1 && memcmp(bytes, bytes + 1, LEN - 1) == 0);
    if (round % 2) free(bytes);
    else munmap(bytes, LEN);
}

int main(void) {
    start();
    for (int round = 0; round < ROUNDS; round++) {
        char *bytes = get(round);
        if (rank == 0) MPI_Send(bytes, LEN, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(bytes, LEN, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_and_release(bytes, round);

        MPI_Win win;
        bytes = get(round);
        MPI_Win_create(bytes, rank == 1 ? LEN : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_fence(0, win);
        if (rank == 0) MPI_Put(bytes, LEN, MPI_CHAR, 1, 0, LEN, MPI_CHAR, win);
        MPI_Win_fence(0, win);
        MPI_Win_free(&win);
        check_and_release(bytes, round);
    }
    return finish();
}
