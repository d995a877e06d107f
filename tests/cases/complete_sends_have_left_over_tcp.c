/* ranks: 2. The checks of complete_sends_have_left.c, between ranks that share no memory. */
#include "complete_sends_have_left.c"

__attribute__((constructor)) static void choose_tcp(void) {
    setenv("OXMPI_TRANSPORT_INCLUDE", "tcp", 1);
    setenv("OXMPI_IFACE", "lo", 0);
}
