// An exception passes from an error handler through the library, which still works afterwards.
#include <mpi.h>

#include <cstdio>

static void handler(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler throwing;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(handler, &throwing);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, throwing);
    for (int round = 0; round < 2; round++) {
        try {
            MPI_Comm_size(MPI_COMM_WORLD, nullptr);
        } catch (int code) {
            int error_class;
            MPI_Error_class(code, &error_class);
            std::puts(error_class == MPI_ERR_ARG ? "caught" : "wrong class");
        }
    }
    return MPI_Finalize();
}
