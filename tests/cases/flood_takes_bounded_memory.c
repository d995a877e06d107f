/* ranks: 3. A gigabyte of messages that nobody receives yet takes bounded memory, and arrives in order. */
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { WORDS = 1000, COUNT = 250000 };

int main(void) {
    static int words[WORDS];
    struct rusage usage;
    int found;
    start();
    if (rank == 1)
        for (double until = MPI_Wtime() + 1.5; MPI_Wtime() < until;)
            MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    /* Then the sender and the receiver both sleep in MPI, but the job is not stuck. */
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 2) {
        sleep(4);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; rank < 2 && i < COUNT; i++) {
        words[0] = words[WORDS - 1] = rank ? -1 : i;
        if (rank == 0) MPI_Send(words, WORDS, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(words, WORDS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(words[0] == i && words[WORDS - 1] == i);
    }
    getrusage(RUSAGE_SELF, &usage);
    CHECK(usage.ru_maxrss < 160 << 10);
    return finish();
}
