! What every case calls. It is compiled with each, and uses no interface of MPI's.

subroutine check(holds, what)
  implicit none
  logical :: holds
  character(*) :: what
  if (holds) return
  print *, 'failed: ', what
  error stop 1
end subroutine

! Ends the case: it prints `ok` once every rank has come this far.
subroutine finish()
  implicit none
  include 'mpif.h'
  integer :: rank, ierror
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call MPI_Finalize(ierror)
  if (rank == 0) print '(a)', 'ok'
end subroutine
