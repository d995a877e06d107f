/* ranks: 2. Ranks that send more than the usual 96 MiB before they receive go on, whether they poll or block. */
#include <unistd.h>

#include "check.h"

enum { WORDS = 16 << 10, PER_MIB = 16 };
static int words[WORDS];

static void send_polling(void) {
    MPI_Request request;
    int is_done;
    MPI_Isend(words, WORDS, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    for (int tests = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done; tests++)
        if (tests > 100) usleep(1000);
}

static void send_blocking(void) { MPI_Send(words, WORDS, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD); }

static void exchange(int count, void (*send)(void)) {
    for (int i = 0; i < count; i++) {
        words[0] = words[WORDS - 1] = i;
        send();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        MPI_Recv(words, WORDS, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(words[0] == i && words[WORDS - 1] == i);
    }
}

int main(void) {
    start();
    exchange(100 * PER_MIB, send_polling);
    exchange(200 * PER_MIB, send_blocking);
    return finish();
}
