! ranks: 2. Array sections with gaps, in calls that block and in calls that return early.
program sections
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, asynchronous, target :: a(6, 8), b(6, 8)
  integer :: wanted(6, 8), theirs(6, 8), rank, peer
  type(MPI_Request) :: requests(2)
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  peer = 1 - rank
  call check(MPI_SUBARRAYS_SUPPORTED, 'support')
  call messages()
  call datatypes()
  call collectives()
  call persistent()
  call windows()
  call files_and_packing()
  call refusals()
#ifndef OLD_MPICH
  call bounds()
  call only_at_the_root()
  call components()
  call odd_arguments(a, a(::2, 1), 'four')
#endif
  call finish()
contains
  subroutine reset()
    integer :: i
    a = reshape([(100 * rank + i, i = 1, 48)], shape(a))
    theirs = a + 100 * (peer - rank)
    b = -1
    wanted = -1
  end subroutine

  subroutine compare(what)
    character(*) :: what
    call check(all(b == wanted), what)
    call reset()
  end subroutine

  subroutine messages()
    type(MPI_Status) :: status
    integer :: count, flat(12)
    call reset()
    call MPI_Irecv(b(6:1:-2, 2:8:2), 12, MPI_INTEGER, peer, 0, world, requests(1))
    call MPI_Barrier(world)
    call MPI_Issend(a(2:5, 1:3), 12, MPI_INTEGER, peer, 0, world, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    wanted(6:1:-2, 2:8:2) = reshape(theirs(2:5, 1:3), [3, 4])
    call compare('nonblocking')

    call MPI_Sendrecv(a(3, :), 7, MPI_INTEGER, peer, 0, b(1:5:2, :4), 11, MPI_INTEGER, peer, 0, world, status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    flat = -1
    flat(:7) = theirs(3, :7)
    wanted(1:5:2, :4) = reshape(flat, [3, 4])
    call check(count == 7, 'the count')
    call compare('part of a section')
    call MPI_Sendrecv(a(1:0:2, :), 0, MPI_INTEGER, peer, 0, b(::2, 1), 0, MPI_INTEGER, peer, 0, world, status)
    call compare('nothing')
  end subroutine

  subroutine datatypes()
    type(MPI_Datatype) :: alternate, triple
    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_contiguous(3, MPI_INTEGER, triple)
    call MPI_Type_commit(alternate)
    call MPI_Type_commit(triple)
    call MPI_Irecv(b(2, :), 1, alternate, peer, 0, world, requests(1))
    call MPI_Send(a(4, 2:), 1, triple, peer, 0, world)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    wanted(2, 1:5:2) = theirs(4, 2:4)
    call compare('datatypes that span elements')
    call MPI_Sendrecv(a(1, :), 8, MPI_BYTE, peer, 0, b(5, :), 8, MPI_BYTE, peer, 0, world, MPI_STATUS_IGNORE)
    wanted(5, :2) = theirs(1, :2)
    call compare('a datatype within an element')
  end subroutine

  subroutine collectives()
    integer, asynchronous :: counts(2), places(2)
    call MPI_Allreduce(a(1, :), b(2, 8:1:-1), 8, MPI_INTEGER, MPI_SUM, world)
    wanted(2, 8:1:-1) = a(1, :) + theirs(1, :)
    call compare('a reduction')

    counts = 2
    places = [5, 0]
    if (rank == 1) call MPI_Recv(counts, 0, MPI_INTEGER, 0, 0, world, MPI_STATUS_IGNORE)
    call MPI_Iallgatherv(a(3, :), 2, MPI_INTEGER, b(4, :), counts, places, MPI_INTEGER, world, requests(1))
    if (rank == 0) call MPI_Send(counts, 0, MPI_INTEGER, 1, 0, world)
    b(4, 4) = 55
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    wanted(4, 6:7) = a(3, :2) - 100 * rank
    wanted(4, 1:2) = wanted(4, 6:7) + 100
    wanted(4, 4) = 55
    call compare('a gather, with a gap that the program writes meanwhile')
  end subroutine

  subroutine persistent()
    integer :: round
    logical :: done
    call MPI_Allreduce_init(MPI_IN_PLACE, b(::5, 3), 2, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, requests(1))
    do round = 1, 3
      b(::5, 3) = round * [1, rank]
      call MPI_Start(requests(1))
      done = .false.
      do while (.not. done)
        call MPI_Test(requests(1), done, MPI_STATUS_IGNORE)
      end do
      wanted(::5, 3) = round * [2, 1]
      call compare('a persistent reduction')
    end do
    call MPI_Request_free(requests(1))

#ifndef OLD_MPICH
    call MPI_Precv_init(b(1:2, :), 2, 8_MPI_COUNT_KIND, MPI_INTEGER, peer, 0, world, MPI_INFO_NULL, requests(1))
    call MPI_Psend_init(a(::5, :), 4, 4_MPI_COUNT_KIND, MPI_INTEGER, peer, 0, world, MPI_INFO_NULL, requests(2))
    call MPI_Startall(2, requests)
    call MPI_Pready_list(4, [3, 1, 0, 2], requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    wanted(1:2, :) = theirs(::5, :)
    call compare('partitions')
#endif
  end subroutine

  subroutine windows()
    type(MPI_Win) :: win
    integer, asynchronous, save :: memory(8)
    memory = 1000
    call MPI_Win_create(memory, 32_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(a(2, :), 8, MPI_INTEGER, peer, 0_MPI_ADDRESS_KIND, 8, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(b(3, :), 8, MPI_INTEGER, peer, 0_MPI_ADDRESS_KIND, 8, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    call MPI_Win_free(win)
    wanted(3, :) = 1000 + a(2, :)
    call compare('a window')
  end subroutine

  subroutine files_and_packing()
    type(MPI_File) :: file
    integer :: packed(2, 8), position
    call MPI_File_open(world, 'data', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_write_at(file, 32_MPI_OFFSET_KIND * rank, a(5, :), 8, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, 32_MPI_OFFSET_KIND * rank, b(1, :), 8, MPI_INTEGER)
    call MPI_File_read_at_all_end(file, b(1, :), MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    wanted(1, :) = a(5, :)
    call compare('a file')

    position = 0
    call MPI_Pack(a(6, :), 8, MPI_INTEGER, packed(2, :), 32, position, world)
    position = 0
    call MPI_Unpack(packed(2, :), 32, position, b(::2, ::3), 3, MPI_INTEGER, world)
    wanted(::2, 1) = a(6, :3)
    call compare('packing')
  end subroutine

  subroutine refusals()
    integer :: code, class
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Recv(b(1, :), 9, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_COUNT, 'more than the section holds')
    call MPI_Buffer_attach(b(::2, :), 96, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, 'memory with gaps')
  end subroutine

  subroutine bounds()
    real, allocatable, asynchronous :: halo(:, :)
    real, pointer :: view(:)
    allocate(halo(-1:2, 0:3), view(5:8), source=real(rank))
    call MPI_Irecv(view, 4, MPI_REAL, peer, 0, world, requests(1))
    call MPI_Isend(halo, 4, MPI_REAL, peer, 0, world, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(lbound(halo) == [-1, 0]) .and. all(lbound(view) == 5), 'the bounds of an array')
    call check(view(8) == peer .and. halo(2, 3) == rank, 'its elements')
  end subroutine

  subroutine only_at_the_root()
    integer, pointer, asynchronous :: gathered(:, :)
    gathered => b(::2, :)
    if (rank /= 0) nullify(gathered)
    call MPI_Gather(rank, 1, MPI_INTEGER, gathered, 1, MPI_INTEGER, 0, world)
    call MPI_Igather(rank, 1, MPI_INTEGER, gathered, 1, MPI_INTEGER, 0, world, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (rank == 0) wanted(1:3:2, 1) = [0, 1]
    call compare('a buffer that only the root has')
  end subroutine

  subroutine components()
    type particle
      character(3) :: name
      real(8) :: mass
      character :: mark
    end type
    type(particle), asynchronous, target :: old(3), new(3)
    real(8), pointer :: masses(:)
    old = [particle('abc', 1, 'x'), particle('def', 2, 'y'), particle('ghi', 3, 'z')]
    new = particle('---', 0, '-')
    masses => old%mass
    call MPI_Irecv(new%mass, 3, MPI_REAL8, peer, 0, world, requests(1))
    call MPI_Irecv(new%name, 9, MPI_CHARACTER, peer, 1, world, requests(2))
    call MPI_Barrier(world)
    call MPI_Send(masses, 3, MPI_REAL8, peer, 0, world)
    call MPI_Send(old%name, 9, MPI_CHARACTER, peer, 1, world)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(new%mass == old%mass .and. new%name == old%name .and. new%mark == '-'), 'components')
  end subroutine

  subroutine odd_arguments(unsized, shaped, word)
    integer, asynchronous :: unsized(6, *), shaped(:)
    character(*) :: word
    character(:), allocatable, asynchronous :: text
    call MPI_Isend(unsized, 48, MPI_INTEGER, peer, 0, world, requests(1))
    call MPI_Isend(shaped, 3, MPI_INTEGER, peer, 1, world, requests(2))
    call MPI_Recv(b(1, 1), 48, MPI_INTEGER, peer, 0, world, MPI_STATUS_IGNORE)
    call MPI_Recv(b(:, 8), 3, MPI_INTEGER, peer, 1, world, MPI_STATUS_IGNORE)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    wanted = theirs
    wanted(:3, 8) = theirs(::2, 1)
    call compare('an assumed size, an assumed shape, and a first element')
    text = '....'
    call MPI_Irecv(text, 4, MPI_CHARACTER, peer, 0, world, requests(1))
    call MPI_Isend(word, 4, MPI_CHARACTER, peer, 0, world, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(text == word, 'strings')
  end subroutine
end program
