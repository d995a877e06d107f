/* ranks: 4. Updates of single elements, which use the processor's atomics, lose nothing beside long ones, which take a lock. */
#include <stddef.h>
#include <stdint.h>

#include "check.h"

enum { LONG = 64, ROUNDS = 20000 };

struct part {
    int64_t counts[LONG];
    double sums[LONG];
    uint16_t narrow[LONG];
    char odd[1 + sizeof(int32_t)];
};

#define AT(field) offsetof(struct part, field)

static void add_by_swapping(MPI_Win win) {
    int64_t seen = 0, expected, next;
    do {
        expected = seen, next = seen + 1;
        MPI_Compare_and_swap(&next, &expected, &seen, MPI_INT64_T, 0, AT(counts[2]), win);
        MPI_Win_flush(0, win);
    } while (seen != expected);
}

int main(void) {
    struct part *own, ones, old;
    const int32_t one = 1;
    MPI_Win win;
    start();
    for (int i = 0; i < LONG; i++) ones.counts[i] = 1, ones.sums[i] = 1, ones.narrow[i] = 1;
    MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    memset(own, 0, sizeof *own);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    /* Messages are far slower. */
    int rounds = !is_one_host() ? ROUNDS / 100 : ROUNDS, longs = 0;
    for (int round = 0; round < rounds; round++) {
        /* Only a long run of single elements does without the lock. */
        int count = round % (rank == 0 ? 500 : ROUNDS / 2) ? 1 : LONG;
        longs += count == LONG;
        MPI_Get_accumulate(ones.counts, count, MPI_INT64_T, old.counts, count, MPI_INT64_T, 0, AT(counts), count, MPI_INT64_T, MPI_SUM, win);
        MPI_Accumulate(ones.sums, count, MPI_DOUBLE, 0, AT(sums), count, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(ones.narrow, count, MPI_UINT16_T, 0, AT(narrow), count, MPI_UINT16_T, MPI_SUM, win);
        MPI_Accumulate(&one, 1, MPI_INT32_T, 0, AT(odd[1]), 1, MPI_INT32_T, MPI_SUM, win);
        add_by_swapping(win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    MPI_Allreduce(MPI_IN_PLACE, &longs, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        int32_t odd, all = size * rounds;
        memcpy(&odd, &own->odd[1], sizeof odd);
        CHECK(own->counts[0] == all && own->counts[1] == longs && own->counts[2] == all + longs);
        CHECK(own->sums[0] == all && own->narrow[0] == (uint16_t)all && odd == all);
    }
    MPI_Win_free(&win);
    return finish();
}
