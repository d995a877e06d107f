! A plug-in for plugin_host.c that has none of MPI's common blocks. It reduces static zeros, some of
! which lie where an MPI_IN_PLACE could, in a procedure that is named like one of MPI's.
subroutine mpi_sum_zeros(comm, datatype, op)
#ifdef USE_MPI_F08
  use mpi_f08
  type(MPI_Comm) :: comm
  type(MPI_Datatype) :: datatype
  type(MPI_Op) :: op
  integer, save :: zeros(8)
#else
  integer :: comm, datatype, op, zeros(8)
  common /own/ zeros
#endif
  integer :: i, total, ierror
  do i = 1, size(zeros)
    total = 1
    call MPI_Allreduce(zeros(i), total, 1, datatype, op, comm, ierror)
    if (total /= 0) error stop 'the sum of zeros'
  end do
end subroutine

subroutine run_plugin() bind(C)
  use mpi_f08, only: MPI_COMM_WORLD, MPI_INTEGER, MPI_SUM
#ifdef USE_MPI_F08
  call mpi_sum_zeros(MPI_COMM_WORLD, MPI_INTEGER, MPI_SUM)
#else
  call mpi_sum_zeros(MPI_COMM_WORLD%MPI_VAL, MPI_INTEGER%MPI_VAL, MPI_SUM%MPI_VAL)
#endif
end subroutine
