#include <iostream>
#include <mpi.h>

int main() {
    int sum;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &sum);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    std::cout << "sum " << sum << std::endl;
    MPI_Finalize();
}
