program total
#if defined(WITH_mpi)
   use mpi
#elif defined(WITH_mpi_f08)
   use mpi_f08
#else
   include 'mpif.h'
#endif
   integer :: rank, ranks, error
   call MPI_Init(error)
   call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
   call MPI_Allreduce(1, ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
   if (rank == 0) print '(i0)', ranks
   call MPI_Finalize(error)
end program
