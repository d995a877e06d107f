/* ranks: 3. The checks of window_accesses.c, between ranks that share no memory. */
#include "window_accesses.c"

__attribute__((constructor)) static void choose_tcp(void) {
    setenv("OXMPI_TRANSPORT_INCLUDE", "tcp", 1);
    setenv("OXMPI_IFACE", "lo", 0);
}
