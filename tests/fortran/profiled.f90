! ranks: 1. A tool in C sees the calls of every interface, and one in Fortran those of its own.
module tally
  implicit none
  integer :: classic_barriers = 0, elements_sent = 0
end module

subroutine MPI_Barrier(comm, ierror)
  use tally
  use mpi, only: PMPI_Barrier
  implicit none
  integer :: comm, ierror
  classic_barriers = classic_barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine MPI_Isend_f08ts(buf, count, datatype, dest, tag, comm, request, ierror)
  use tally
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, PMPI_Isend
  implicit none
  type(*), intent(in), asynchronous :: buf(..)
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  elements_sent = elements_sent + size(buf)
  call PMPI_Isend(buf, count, datatype, dest, tag, comm, request, ierror)
end subroutine

program profiled
  use tally
  use mpi_f08
  implicit none
  interface
    integer(c_int) function barriers_in_c() bind(C)
      use, intrinsic :: iso_c_binding
    end function
  end interface
  integer, asynchronous :: numbers(6) = [1, 2, 3, 4, 5, 6]
  integer :: got(3)
  type(MPI_Request) :: request
  call MPI_Init()
  call MPI_Barrier(MPI_COMM_WORLD)
  call classic()
  call check(classic_barriers == 1 .and. barriers_in_c() == 2, 'barriers')
  call MPI_Isend(numbers(::2), 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call MPI_Recv(got, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call check(elements_sent == 3 .and. all(got == [1, 3, 5]), 'a section')
  call finish()
end program

subroutine classic()
  implicit none
  include 'mpif.h'
  integer :: ierror
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
end subroutine
