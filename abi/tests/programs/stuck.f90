! Waits for itself, in a module's procedure.
module halo
    use mpi_f08
contains
    subroutine fetch(value)
        integer :: value
        call MPI_Recv(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end subroutine
end module

program stuck
    use halo
    integer :: value
    call MPI_Init()
    call fetch(value)
end program
