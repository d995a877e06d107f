program add_ranks
    use mpi_f08
    implicit none
    integer :: total

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, total)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    print '("sum ", i0)', total
    call MPI_Finalize()
end program
