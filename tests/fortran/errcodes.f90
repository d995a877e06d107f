! ranks: 1. A spawn writes its error codes to an array that the linker has put just after a common block of MPI's.
program errcodes
  use mpi
  implicit none
  integer, save :: a(1), b(1), c(1), d(1), e(1), f(1)
  integer :: parent, ierror
  call MPI_Init(ierror)
  call MPI_Comm_get_parent(parent, ierror)
  if (parent /= MPI_COMM_NULL) then
    call MPI_Comm_disconnect(parent, ierror)
    call MPI_Finalize(ierror)
    stop
  end if
  ! GNU ld puts the blocks that a program refers to before its variables.
  call check(MPI_ERRCODES_IGNORE(1) == 0, 'MPI_ERRCODES_IGNORE')
  call spawn(a)
  call spawn(b)
  call spawn(c)
  call spawn(d)
  call spawn(e)
  call spawn(f)
  call finish()
contains
  subroutine spawn(codes)
    integer :: codes(1), child
    codes = -1
    call MPI_Comm_spawn('./case', [' '], 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, child, codes, ierror)
    call MPI_Comm_disconnect(child, ierror)
    call check(codes(1) == MPI_SUCCESS, 'the error code')
  end subroutine
end program
