/* ranks: 1. external32 packs a long as 4 big-endian bytes and a long double as big-endian IEEE binary128, and both round-trip. */
#include "check.h"
int main(void) {
    start();
    const unsigned char want_long[4] = {0xff, 0xff, 0xfe, 0x0c}, want_quad[16] = {0xc0, 0x01, 0xa0};
    unsigned char raw[32] = {0};
    long l = -500, l_back = 0;
    long double q = -6.5L, q_back = 0;
    MPI_Aint size, put = 0, took = 0;
    MPI_Pack_external_size("external32", 1, MPI_LONG, &size);
    MPI_Pack_external("external32", &l, 1, MPI_LONG, raw, sizeof raw, &put);
    CHECK(size >= 4 && put == 4 && !memcmp(raw, want_long, 4));
    MPI_Unpack_external("external32", raw, put, &took, &l_back, 1, MPI_LONG);
    CHECK(l_back == l);
    put = took = 0;
    MPI_Pack_external("external32", &q, 1, MPI_LONG_DOUBLE, raw, sizeof raw, &put);
    CHECK(put == 16 && !memcmp(raw, want_quad, 16));
    MPI_Unpack_external("external32", raw, put, &took, &q_back, 1, MPI_LONG_DOUBLE);
    CHECK(q_back == q);
    return finish();
}
