! ranks: 2. use mpi_f08: handles, large counts, sentinels, and users' procedures.
module procedures
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine join(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer(MPI_COUNT_KIND) :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call check(datatype == MPI_INTEGER, 'the datatype')
    call c_f_pointer(invec, left, [len])
    call c_f_pointer(inoutvec, right, [len])
    right = 10 * left + right
  end subroutine

  subroutine write_with_more(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer, pointer :: memory(:), file(:)
    call c_f_pointer(userbuf, memory, [position + count])
    call c_f_pointer(filebuf, file, [count])
    file = memory(position + 1:) + int(extra_state)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine measure(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra_state, lb
    integer :: ierror
    call MPI_Type_get_extent(datatype, lb, extent, ierror)
    call check(extra_state == 100, 'the state')
  end subroutine
end module

program f08
  use procedures
  implicit none
  integer :: rank, provided
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call handles()
  call large_counts()
  call sentinels()
  call representation()
  call finish()
contains
  subroutine handles()
    type(MPI_Comm) :: comms(2)
    class(*), allocatable :: anything, other
    integer :: code, class, size
    comms = [MPI_COMM_WORLD, MPI_COMM_SELF]
    call check(comms(1) == MPI_COMM_WORLD .and. comms(2) /= MPI_COMM_WORLD, 'operators')
#ifndef OLD_MPICH
    call check(all((comms == MPI_COMM_SELF) .eqv. [.false., .true.]), 'elemental operators')
#endif
    allocate(anything, source=comms(2))
    allocate(other, source=MPI_SUM)
    call check(storage_size(anything) == 32 .and. .not. same_type_as(anything, other), 'polymorphic handles')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, -5, MPI_COMM_WORLD)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, -5, MPI_COMM_WORLD, ierror=code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_TAG, 'ierror')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL)
    call MPI_Sizeof([1.0_8], size, code)
    call check(size == 8, 'a size')
  end subroutine

  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: one = 1
    integer(MPI_COUNT_KIND) :: count
    integer :: got(2), small
    type(MPI_Datatype) :: vast
    type(MPI_Status) :: status
    type(MPI_Op) :: op
    call MPI_Type_contiguous(one * 5000000000_8, MPI_BYTE, vast)
    call MPI_Type_size(vast, count)
    call MPI_Type_size(vast, small)
    call check(count == 5000000000_8 .and. small == MPI_UNDEFINED, 'a large size')
    call MPI_Sendrecv(rank, one, MPI_INTEGER, 1 - rank, 3, got, 2 * one, MPI_INTEGER, MPI_ANY_SOURCE, 3, &
        MPI_COMM_WORLD, status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    call check(count == 1 .and. status%MPI_SOURCE == 1 - rank .and. got(1) == 1 - rank, 'a status')
    call MPI_Allgatherv(rank, one, MPI_INTEGER, got, [one, one], [1_MPI_ADDRESS_KIND, 0_MPI_ADDRESS_KIND], &
        MPI_INTEGER, MPI_COMM_WORLD)
    call check(all(got == [1, 0]), 'arrays of large counts')
#ifndef OLD_MPICH
    call MPI_Op_create_c(join, .false., op)
    call MPI_Allreduce(rank + 1, small, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(small == 12, 'an operation')
#endif
  end subroutine

  subroutine sentinels()
    integer, target :: room(100)
    integer :: sum, size, in, out
    type(c_ptr) :: detached
    type(MPI_Request) :: requests(1)
    type(MPI_Comm) :: graph
    logical :: weighted
    asynchronous :: sum
    sum = rank + 1
    call MPI_Iallreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
    call check(sum == 3 .and. MPI_STATUSES_IGNORE(1)%MPI_TAG == 0, 'in place')
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], &
        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted)
    call check(.not. weighted, 'unweighted')
    call MPI_Buffer_attach(room, 400)
    call MPI_Buffer_detach(detached, size)
    call check(c_associated(detached, c_loc(room)) .and. size == 400, 'a detached buffer')
#ifndef OLD_MPICH
    call MPI_Comm_attach_buffer(graph, MPI_BUFFER_AUTOMATIC, 0)
    room = rank
    call MPI_Bsend(room, 100, MPI_INTEGER, 1 - rank, 0, graph)
    call MPI_Recv(room, 100, MPI_INTEGER, 1 - rank, 0, graph, MPI_STATUS_IGNORE)
    call MPI_Comm_detach_buffer(graph, detached, size)
    call check(c_associated(detached, c_loc(MPI_BUFFER_AUTOMATIC)) .and. all(room == 1 - rank), 'automatic')
#endif
  end subroutine

  subroutine representation()
    type(MPI_File) :: file
    integer :: got(2)
    character(MPI_MAX_DATAREP_STRING) :: name
    integer(MPI_OFFSET_KIND) :: start
    type(MPI_Datatype) :: etype, filetype
    call MPI_Register_datarep('more', MPI_CONVERSION_FN_NULL, write_with_more, measure, 100_MPI_ADDRESS_KIND)
    call MPI_File_open(MPI_COMM_SELF, 'data' // achar(48 + rank), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'more  ', MPI_INFO_NULL)
    call MPI_File_get_view(file, start, etype, filetype, name)
    call MPI_File_write(file, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, start, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(all(got == [101, 102]) .and. name == 'more', 'a representation')
    call MPI_File_close(file)
  end subroutine
end program
