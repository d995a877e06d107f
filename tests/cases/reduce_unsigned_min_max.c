/* ranks: 2. MPI_MIN and MPI_MAX compare every unsigned type as unsigned, at scalar and vector lengths. */
#include "check.h"
#include <stdint.h>
#define TRY(T, type) for (int n = 1; n <= 131; n += 65) { \
    T in[131], lo[131], hi[131], big = (T)-3; \
    for (int i = 0; i < n; i++) in[i] = (i + rank) % 2 ? big : 5; \
    MPI_Allreduce(in, lo, n, type, MPI_MIN, MPI_COMM_WORLD); \
    MPI_Allreduce(in, hi, n, type, MPI_MAX, MPI_COMM_WORLD); \
    for (int i = 0; i < n; i++) CHECK(lo[i] == 5 && hi[i] == big); }
int main(void) {
    start();
    TRY(unsigned char, MPI_UNSIGNED_CHAR)
    TRY(unsigned short, MPI_UNSIGNED_SHORT)
    TRY(unsigned, MPI_UNSIGNED)
    TRY(unsigned long, MPI_UNSIGNED_LONG)
    TRY(unsigned long long, MPI_UNSIGNED_LONG_LONG)
    TRY(uint8_t, MPI_UINT8_T)
    TRY(uint16_t, MPI_UINT16_T)
    TRY(uint32_t, MPI_UINT32_T)
    TRY(uint64_t, MPI_UINT64_T)
    return finish();
}
