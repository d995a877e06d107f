/* ranks: 2. Unsigned 8- and 16-bit sums wrap as in C at every length and position (C's rule; MPI is silent on overflow). */
#include "check.h"
#include <stdint.h>
#define TRY(T, type, base) for (int n = 1; n <= 301; n += 20) { \
    T in[301], out[301]; \
    for (int i = 0; i < n; i++) in[i] = (T)(base + i % 7 + rank); \
    MPI_Allreduce(in, out, n, type, MPI_SUM, MPI_COMM_WORLD); \
    for (int i = 0; i < n; i++) CHECK(out[i] == (T)(2 * (base + i % 7) + 1)); }
int main(void) {
    start();
    TRY(uint8_t, MPI_UINT8_T, 200)
    TRY(uint16_t, MPI_UINT16_T, 50000)
    TRY(unsigned char, MPI_UNSIGNED_CHAR, 200)
    TRY(unsigned short, MPI_UNSIGNED_SHORT, 50000)
    return finish();
}
