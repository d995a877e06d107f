! A plug-in for plugin_host.c. It uses each constant that the library knows by its address.
! It has mpif.h, unless USE_MPI or USE_MPI_F08 is defined.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#define SOURCE_OF(statuses) statuses(1)%MPI_SOURCE
#else
#define HANDLE(kind) integer(4)
#define SOURCE_OF(statuses) statuses(MPI_SOURCE, 1)
#endif

subroutine run_plugin() bind(C)
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  use, intrinsic :: iso_c_binding, only: c_ptr
  implicit none
#if !defined(USE_MPI) && !defined(USE_MPI_F08)
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: made
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(2)
  ! What the library writes has its kinds, since the default ones may be wider.
  integer(4) :: rank, ranks, ierror, sum(1), none(1), ins, outs
  integer(4), volatile :: sent(1), received(1)
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical(4) :: is_weighted
  type(c_ptr) :: detached
  character(200) :: host

  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  sum = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call check(sum(1) == ranks * (ranks + 1) / 2, 'MPI_IN_PLACE')

  sent = 42
  call MPI_Get_address(sent, address(1), ierror)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
  call MPI_Type_commit(absolute, ierror)
  call MPI_Irecv(received, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, requests(1), ierror)
  call MPI_Isend(MPI_BOTTOM, 1, absolute, rank, 0, MPI_COMM_WORLD, requests(2), ierror)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
  call MPI_Type_free(absolute, ierror)
  call check(received(1) == 42, 'MPI_BOTTOM')
  call check(SOURCE_OF(MPI_STATUSES_IGNORE) == 0, 'MPI_STATUSES_IGNORE')

  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, ierror)
  call MPI_Bsend(sent, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, ierror)
  call MPI_Recv(received, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
  call MPI_Buffer_detach(detached, outs, ierror)
  call check(all(transfer(MPI_STATUS_IGNORE, [0_4]) == 0), 'MPI_STATUS_IGNORE')

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], &
    MPI_UNWEIGHTED, MPI_INFO_NULL, .false., made, ierror)
  call MPI_Dist_graph_neighbors_count(made, ins, outs, is_weighted, ierror)
  call MPI_Comm_free(made, ierror)
  call check(.not. is_weighted, 'MPI_UNWEIGHTED')

  ! It is an error for an edge to have these weights, so the error shows that they were recognised.
  none = 0
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, ierror)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, none, MPI_WEIGHTS_EMPTY, 1, none, &
    MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., made, ierror)
  call check(ierror /= MPI_SUCCESS, 'MPI_WEIGHTS_EMPTY')

  ! The child checks that it has no arguments.
  call get_environment_variable('PLUGIN_HOST', host)
  MPI_ERRCODES_IGNORE = 7
  call MPI_Comm_spawn(host, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, made, &
    MPI_ERRCODES_IGNORE, ierror)
  call MPI_Comm_disconnect(made, ierror)
  call check(MPI_ERRCODES_IGNORE(1) == 7, 'MPI_ERRCODES_IGNORE')
end subroutine
