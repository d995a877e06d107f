/* ranks: 1. MPI_Dims_create returns the closest factors, largest first, and keeps entries the caller fixed. */
#include "check.h"
static int closest(int n) {
    int d[2] = {0, 0}, low = 1;
    for (int f = 1; f * f <= n; f++) if (n % f == 0) low = f;
    MPI_Dims_create(n, 2, d);
    if (d[1] != low && bad < 4) fprintf(stderr, "%d split as %d x %d\n", n, d[0], d[1]);
    return d[0] == n / low && d[1] == low;
}
int main(void) {
    start();
    int cube[3] = {0, 0, 0}, fixed[3] = {0, 2, 0};
    for (int n = 1; n <= 1000; n++) CHECK(closest(n));
    CHECK(closest(1009 * 1013));
    MPI_Dims_create(128, 3, cube);
    CHECK(cube[0] == 8 && cube[1] == 4 && cube[2] == 4);
    MPI_Dims_create(98, 3, fixed);
    CHECK(fixed[0] == 7 && fixed[1] == 2 && fixed[2] == 7);
    return finish();
}
