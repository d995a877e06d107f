/* ranks: 7. The same operations advance when a collective needs a chain of ranks that are all outside MPI. */
#include "progress_while_computing.c"
