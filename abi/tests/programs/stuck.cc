// Waits for itself, in a member of a template.
#include <mpi.h>

namespace grid {
template <typename T> struct Halo {
    void fetch(T &into) { MPI_Recv(&into, sizeof into, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
};
}

int main() {
    MPI_Init(nullptr, nullptr);
    double value;
    grid::Halo<double>().fetch(value);
}
