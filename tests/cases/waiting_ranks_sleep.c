/* ranks: 4. Ranks that wait for a message, for room or in a collective sleep, and are woken. */
#include <time.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
static char data[4 << 20];

static void receive(void) {
    if (rank) MPI_Recv(data, 1, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    else for (int to = 1; to < size; to++) MPI_Send(data, 1, MPI_CHAR, to, 0, WORLD);
}

static void send_many(int count, int len) {
    for (int i = 0; i < count * (rank ? 1 : size - 1); i++)
        if (rank) MPI_Send(data, len, MPI_CHAR, 0, 0, WORLD);
        else MPI_Recv(data, len, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

static void fill_the_inbox(void) { send_many(12, 2000); }
static void fill_a_ring(void) { send_many(3000, 8); }
static void use_up_the_chunks(void) { send_many(40, 60000); }
static void send_long(void) { send_many(1, sizeof data); }
static void barrier(void) { MPI_Barrier(WORLD); }

int main(void) {
    void (*waits[])(void) = {fill_the_inbox, receive, fill_a_ring, use_up_the_chunks, send_long, barrier};
    start();
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
        MPI_Barrier(WORLD);
        clock_t before = clock();
        if (rank == 0) usleep(400000);
        waits[i]();
        /* Three ranks that spun would take at least 130 ms each, even on one core. */
        CHECK(rank == 0 || clock() - before < CLOCKS_PER_SEC / 10);
    }
    return finish();
}
