/* Prints what libpmi answers, to show which library is behind it. */
#include <pmi.h>

#include "check.h"

int main(void) {
    int spawned, rank, size;
    OK(PMI_Init(&spawned));
    CHECK(PMI_Init(&spawned) == PMI_FAIL);
    OK(PMI_Get_rank(&rank));
    printf("rank %d, and PMI_Get_size returns %d\n", rank, PMI_Get_size(&size));
}
