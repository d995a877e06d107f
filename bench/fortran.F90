! The 8-byte ping-pong in C and in each of Fortran's interfaces. They take turns in short bursts, so
! that all meet the same machine, and the median burst counts.
!
!     mpifort -O2 bench/fortran.F90 bench/fortran.c -o pingpong && mpiexec -n 2 ./pingpong

#define SEND(to) call MPI_Send(x, 1, MPI_REAL8, to, 0, MPI_COMM_WORLD, ierror)
#define RECEIVE(from) call MPI_Recv(x, 1, MPI_REAL8, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)

subroutine with_include_file(rank, rounds)
  implicit none
  include 'mpif.h'
  integer :: rank, rounds, round, ierror
  real(8) :: x(1) = 0
  do round = 1, rounds
    if (rank == 0) SEND(1)
    RECEIVE(1 - rank)
    if (rank == 1) SEND(0)
  end do
end subroutine

subroutine with_mpi(rank, rounds)
  use mpi
  implicit none
  integer :: rank, rounds, round, ierror
  real(8) :: x(1) = 0
  do round = 1, rounds
    if (rank == 0) SEND(1)
    RECEIVE(1 - rank)
    if (rank == 1) SEND(0)
  end do
end subroutine

subroutine with_mpi_f08(rank, rounds)
  use mpi_f08
  implicit none
  integer :: rank, rounds, round, ierror
  real(8) :: x(1) = 0
  do round = 1, rounds
    if (rank == 0) SEND(1)
    RECEIVE(1 - rank)
    if (rank == 1) SEND(0)
  end do
end subroutine

program pingpong
  use mpi_f08
  implicit none
  interface
    subroutine in_c(rank, rounds) bind(C)
      use, intrinsic :: iso_c_binding
      integer(c_int), value :: rank, rounds
    end subroutine
  end interface
  integer, parameter :: bursts = 1001, rounds = 500
  character(*), parameter :: names(4) = ['C          ', 'mpif.h     ', 'use mpi    ', 'use mpi_f08']
  real(8) :: times(bursts, size(names)), start
  integer :: rank, ranks, burst, way

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (ranks /= 2) error stop 'this needs 2 ranks'
  do burst = 1, bursts
    do way = 1, size(names)
      start = MPI_Wtime()
      if (way == 1) call in_c(rank, rounds)
      if (way == 2) call with_include_file(rank, rounds)
      if (way == 3) call with_mpi(rank, rounds)
      if (way == 4) call with_mpi_f08(rank, rounds)
      times(burst, way) = (MPI_Wtime() - start) / (2 * rounds)
    end do
  end do
  do way = 1, merge(size(names), 0, rank == 0)
    print '(a, f9.1, " ns one way", f7.3, " of C")', names(way), 1e9 * median(times(:, way)), &
        median(times(:, way)) / median(times(:, 1))
  end do
  call MPI_Finalize()
contains
  real(8) function median(values)
    real(8) :: values(:)
    integer :: i
    median = minval(values, mask=[(2 * count(values <= values(i)) > size(values), i = 1, size(values))])
  end function
end program
