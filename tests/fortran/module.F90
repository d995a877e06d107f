! ranks: 2. use mpi: keywords, pointers, sizes, generalized requests and spawning.
module generalized
  use mpi
  implicit none
  integer :: queries = 0, frees = 0, cancels = 0
contains
  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    queries = queries + 1
    status(MPI_TAG) = int(state)
    call MPI_Status_set_cancelled(status, .true., ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    if (state == 77) frees = frees + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    if (state == 77 .and. .not. complete) cancels = cancels + 1
    ierror = MPI_SUCCESS
  end subroutine
end module

program module_mpi
  use generalized
  implicit none
  integer :: rank, parent, e
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_get_parent(parent, e)
  if (parent /= MPI_COMM_NULL) then
    call report_arguments()
  else
    call sizes()
    call generalized_request()
    call spawns()
#ifndef OLD_MPICH
    call keywords()
    call escapes()
    call pointers()
    call lengths()
#endif
    call finish()
  end if
contains
  subroutine sizes()
    complex :: matrix(3)
    integer :: size
    call MPI_Sizeof(matrix, size, e)
    call check(size == 8, 'the size of an element')
    call MPI_Sizeof(1_2, size, e)
    call check(size == 2, 'the size of a constant')
    call check(MPI_Comm(1) == MPI_Comm(1) .and. MPI_Op(1) /= MPI_Op(2), 'operators')
  end subroutine

  subroutine generalized_request()
    integer :: request, status(MPI_STATUS_SIZE)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: cancelled
    state = 77
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    state = 0
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Test_cancelled(status, cancelled, e)
    call check(cancelled .and. status(MPI_TAG) == 77, 'its status')
    call check(all([queries, frees, cancels] == 1), 'its procedures')
  end subroutine

  subroutine report_arguments()
    character(20) :: argument, all
    integer :: i
    all = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      all = trim(all) // '<' // trim(argument) // '>'
    end do
    call MPI_Send(all, len(all), MPI_CHARACTER, 0, 0, parent, e)
    call MPI_Comm_disconnect(parent, e)
    call MPI_Finalize(e)
  end subroutine

  subroutine expect(children, arguments)
    integer :: children, child
    character(*) :: arguments(:)
    character(20) :: all
    do child = 1, merge(size(arguments), 0, rank == 0)
      call MPI_Recv(all, len(all), MPI_CHARACTER, child - 1, 0, children, MPI_STATUS_IGNORE, e)
      call check(all == arguments(child), 'the arguments ' // all)
    end do
    call MPI_Comm_disconnect(children, e)
  end subroutine

  subroutine spawns()
    character(500) :: commands(2)
    character(6) :: lists(2, 3)
    integer :: children, codes(2), infos(2)
    call get_command_argument(0, commands(1))
    commands(2) = '  ' // commands(1)(:498)
    infos = MPI_INFO_NULL
    call MPI_Comm_spawn(commands(2), [' a b ', 'c    ', '     '], 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &
        children, MPI_ERRCODES_IGNORE, e)
    call expect(children, ['<a b><c>'])
    call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, codes, e)
    call expect(children, [' '])
    lists(1, :) = ['x', ' ', 'w']
    lists(2, :) = ['y', 'z', ' ']
    call MPI_Comm_spawn_multiple(2, commands, lists, [1, 1], infos, 0, MPI_COMM_WORLD, children, codes, e)
    call expect(children, ['<x>   ', '<y><z>'])
    call MPI_Comm_spawn_multiple(2, commands, MPI_ARGVS_NULL, [1, 1], infos, 0, MPI_COMM_WORLD, children, codes, e)
    call expect(children, [' ', ' '])
    call check(all(codes == MPI_SUCCESS), 'the codes')
  end subroutine

#ifndef OLD_MPICH
  subroutine keywords()
    integer :: sum, requests(2), place, status(MPI_STATUS_SIZE)
    type(MPI_Status) :: modern
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(buf=sum, count=1, datatype=MPI_INTEGER, source=1 - rank, tag=4, comm=MPI_COMM_WORLD, &
        request=requests(2), ierror=e)
    call PMPI_Send(comm=MPI_COMM_WORLD, buf=rank, count=1, datatype=MPI_INTEGER, dest=1 - rank, tag=4, ierror=e)
    call MPI_Waitany(count=2, array_of_requests=requests, index=place, status=status, ierror=e)
    call MPI_F_sync_reg(sum)
    call check(place == 2 .and. sum == 1 - rank, 'keywords')
    call MPI_Alltoallv(MPI_IN_PLACE, 0, 0, MPI_DATATYPE_NULL, requests, [1, 1], [0, 1], MPI_INTEGER, MPI_COMM_WORLD, e)
    call check(e == MPI_SUCCESS, 'ignored arrays')
    call MPI_Status_f2f08(status, modern, e)
    call check(modern%MPI_TAG == 4, 'a status')
  end subroutine

  ! The optimiser must expect a later call to write a variable whose address the library has.
  subroutine escapes()
    integer :: number, request
    call MPI_Recv_init(number, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, e)
    number = 0
    call MPI_Start(request, e)
    call MPI_Send(6, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call check(number == 6, 'a persistent receive')
    call MPI_Request_free(request, e)
  end subroutine

  subroutine pointers()
    use, intrinsic :: iso_c_binding
    type(c_ptr) :: base
    integer(MPI_ADDRESS_KIND) :: address, size
    integer, pointer :: memory(:)
    integer :: win, unit
    call MPI_Win_allocate_shared(8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call MPI_Win_shared_query(win, rank, size, unit, address, e)
    call check(address == transfer(base, address) .and. size == 8, 'both forms of a pointer')
    call check(MPI_Aint_diff(MPI_Aint_add(address, size), address) == 8, 'arithmetic on addresses')
    call MPI_Win_free(win, e)
    call MPI_Alloc_mem(40_MPI_ADDRESS_KIND, MPI_INFO_NULL, base, e)
    call c_f_pointer(base, memory, [10])
    memory = 1
    call MPI_Free_mem(memory, e)
    call check(e == MPI_SUCCESS, 'memory')
  end subroutine

  subroutine lengths()
    integer :: info, session, length
    character(20) :: text
    logical :: found
    call MPI_Info_create_env(info, e)
    call MPI_Info_set(info, 'key', 'value', e)
    text = 'old'
    length = 0
    call MPI_Info_get_string(info, 'key', length, text, found, e)
    call check(found .and. length == 5 .and. text == 'old', 'only the length')
    length = 4
    call MPI_Info_get_string(info, 'key', length, text, found, e)
    call check(length == 5 .and. text == 'valu', 'a cut value')
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, session, e)
    length = len('mpi://WORLD')
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, text, e)
    call check(text == 'mpi://WORLD' .and. length == len_trim(text), 'a process set')
    call MPI_Session_finalize(session, e)
  end subroutine
#endif
end program
