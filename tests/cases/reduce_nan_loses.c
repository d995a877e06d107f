/* ranks: 3. In a minimum or a maximum a NaN loses to any number, whichever rank has it and wherever it is
 * in the array, and -0 is less than +0. */
#include <math.h>

#include "check.h"

enum { LONGEST = 100003 };

/* Each position has a NaN, a 1 and a 2, on ranks that change from one position to the next. */
static double value(int at) { return (at + rank) % 3 ? (at + rank) % 3 : NAN; }

static int rank_with(int number, int at) { return (number + 3 - at % 3) % 3; }

#define CHECK_EXTREMES(type, datatype, count) \
    do { \
        static type mine[LONGEST], least[LONGEST], greatest[LONGEST]; \
        for (int at = 0; at < count; at++) mine[at] = value(at); \
        MPI_Allreduce(mine, least, count, datatype, MPI_MIN, MPI_COMM_WORLD); \
        MPI_Allreduce(mine, greatest, count, datatype, MPI_MAX, MPI_COMM_WORLD); \
        for (int at = 0; at < count; at++) CHECK(least[at] == 1 && greatest[at] == 2); \
    } while (0)

static void check_locations(int count) {
    static struct {
        double value;
        int rank;
    } mine[LONGEST], least[LONGEST], greatest[LONGEST];
    for (int at = 0; at < count; at++) mine[at].value = value(at), mine[at].rank = rank;
    MPI_Allreduce(mine, least, count, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    MPI_Allreduce(mine, greatest, count, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    for (int at = 0; at < count; at++) {
        CHECK(least[at].value == 1 && least[at].rank == rank_with(1, at));
        CHECK(greatest[at].value == 2 && greatest[at].rank == rank_with(2, at));
    }
}

int main(void) {
    start();
    const int counts[] = {1, 3, 67, LONGEST};
    for (int turn = 0; turn < 4; turn++) {
        CHECK_EXTREMES(float, MPI_FLOAT, counts[turn]);
        CHECK_EXTREMES(double, MPI_DOUBLE, counts[turn]);
        CHECK_EXTREMES(long double, MPI_LONG_DOUBLE, counts[turn]);
        check_locations(counts[turn]);
    }
    for (int odd = 0; odd < size; odd++) {
        double mine[] = {rank == odd ? 0.0 : -0.0, rank == odd ? -0.0 : 0.0, NAN}, least[3], greatest[3];
        MPI_Allreduce(mine, least, 3, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
        MPI_Allreduce(mine, greatest, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        CHECK(signbit(least[0]) && signbit(least[1]) && isnan(least[2]));
        CHECK(!signbit(greatest[0]) && !signbit(greatest[1]) && isnan(greatest[2]));
    }
    return finish();
}
