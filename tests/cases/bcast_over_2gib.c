/* ranks: 2. A broadcast whose int count spans more than 2 GiB arrives whole (needs about 4.1 GiB). */
#include "check.h"
int main(void) {
    start();
    const int n = (1 << 28) + 1021;
    long long *buf = calloc(n, sizeof *buf);
    if (!buf) MPI_Abort(MPI_COMM_WORLD, 2);
    if (rank == 1)
        for (int i = n - 1; i >= 0; i -= 1021) buf[i] = 7LL * i + 1;
    MPI_Bcast(buf, n, MPI_LONG_LONG, 1, MPI_COMM_WORLD);
    for (int i = n - 1; i >= 0; i -= 1021) CHECK(buf[i] == 7LL * i + 1);
    free(buf);
    return finish();
}
