! ranks: 2. mpif.h in fixed form: sentinels, strings, logicals, indices,
! users' procedures, and the calls that MPI 3.0 removed.
      program include_file
      implicit none
      include 'mpif.h'
      integer rank, e
      call MPI_INIT(e)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, e)
      call buffers(rank)
      call indices(rank)
      call strings()
      call topologies(rank)
      call procedures(rank)
      call files(rank)
      call removed()
      call finish()
      end

      subroutine buffers(rank)
      implicit none
      include 'mpif.h'
      integer rank, e, n, t, room(100), got(2)
      integer(kind=MPI_ADDRESS_KIND) at(1)
      double precision x
      x = rank + 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, x, 1, MPI_DOUBLE_PRECISION,
     &  MPI_SUM, MPI_COMM_WORLD, e)
      call check(x .eq. 3 .and. e .eq. MPI_SUCCESS, 'in place')

      n = 40 + rank
      call MPI_GET_ADDRESS(n, at(1), e)
      call MPI_TYPE_CREATE_HINDEXED(1, [1], at, MPI_INTEGER, t, e)
      call MPI_TYPE_COMMIT(t, e)
      call MPI_SENDRECV_REPLACE(MPI_BOTTOM, 1, t, 1 - rank, 0,
     &  1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
      call MPI_F_SYNC_REG(n)
      call check(n .eq. 41 - rank, 'bottom')
      call check(all(MPI_STATUS_IGNORE .eq. 0), 'an ignored status')
      call check(MPI_WTICK() .gt. 0 .and. MPI_WTICK() .lt. 1, 'tick')

      got = 7
      call MPI_BUFFER_ATTACH(room, 400, e)
      call MPI_BUFFER_DETACH(got, n, e)
      call check(n .eq. 400 .and. all(got .eq. 7), 'detach')
      call MPI_PCONTROL(1)
      end

      subroutine indices(rank)
      implicit none
      include 'mpif.h'
      integer rank, e, r(3), i, n, list(3), got
      integer s(MPI_STATUS_SIZE, 3)
      r = MPI_REQUEST_NULL
      call MPI_WAITANY(3, r, i, s, e)
      call check(i .eq. MPI_UNDEFINED, 'no index')
      call MPI_IRECV(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &  MPI_COMM_WORLD, r(3), e)
      call MPI_SEND(rank, 1, MPI_INTEGER, 1 - rank, 9, MPI_COMM_WORLD,
     &  e)
      call MPI_WAITSOME(3, r, n, list, s, e)
      call check(n .eq. 1 .and. list(1) .eq. 3, 'indices')
      call check(s(MPI_SOURCE, 1) .eq. 1 - rank, 'source')
      call check(s(MPI_TAG, 1) .eq. 9, 'tag')
      call MPI_IBARRIER(MPI_COMM_WORLD, r(1), e)
      call MPI_WAITANY(3, r, i, s, e)
      call check(i .eq. 1, 'an index')
      call MPI_IBARRIER(MPI_COMM_WORLD, r(2), e)
      call MPI_WAITALL(3, r, MPI_STATUSES_IGNORE, e)
      call check(all(MPI_STATUSES_IGNORE .eq. 0), 'ignored statuses')
      end

      subroutine strings()
      implicit none
      include 'mpif.h'
      integer e, info, n
      logical found
      character*(MPI_MAX_OBJECT_NAME) name
      character*12 text
      call MPI_COMM_SET_NAME(MPI_COMM_SELF, '  a b   ', e)
      name = repeat('x', len(name))
      call MPI_COMM_GET_NAME(MPI_COMM_SELF, name, n, e)
      call check(name .eq. '  a b' .and. n .eq. 5, 'a name')
      call MPI_COMM_SET_NAME(MPI_COMM_SELF, repeat('y', len(name)), e)
      text = 'abcdefghijkl'
      call MPI_COMM_GET_NAME(MPI_COMM_SELF, text(1:4), n, e)
      call check(text .eq. 'yyyyefghijkl', 'a short variable')
      call check(n .eq. len(name), 'the longest name')

      call MPI_INFO_CREATE(info, e)
      call MPI_INFO_SET(info, '  key ', '  the value  ', e)
      call MPI_INFO_GET(info, 'key', 5, text, found, e)
      call check(found .and. text .eq. 'the v', 'a value')
      call MPI_INFO_GET(info, 'other', 12, text, found, e)
      call check(.not. found .and. text .eq. 'the v', 'no value')
      end

      subroutine topologies(rank)
      implicit none
      include 'mpif.h'
      integer rank, e, comm, dims(2), coords(2), in, out
      logical periods(2), weighted
      call MPI_CART_CREATE(MPI_COMM_WORLD, 2, [1, 2], [.false., .true.],
     &  .false., comm, e)
      call MPI_CART_GET(comm, 2, dims, periods, coords, e)
      call check(all(periods .eqv. [.false., .true.]), 'periods')
      call MPI_DIST_GRAPH_CREATE_ADJACENT(MPI_COMM_WORLD, 1, [1 - rank],
     &  MPI_UNWEIGHTED, 1, [1 - rank], MPI_UNWEIGHTED, MPI_INFO_NULL,
     &  .false., comm, e)
      call MPI_DIST_GRAPH_NEIGHBORS_COUNT(comm, in, out, weighted, e)
      call check(.not. weighted, 'unweighted')
      call MPI_DIST_GRAPH_CREATE_ADJACENT(MPI_COMM_WORLD, 0, dims,
     &  MPI_WEIGHTS_EMPTY, 0, dims, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL,
     &  .false., comm, e)
      call MPI_DIST_GRAPH_NEIGHBORS_COUNT(comm, in, out, weighted, e)
      call check(weighted, 'no weights')
      end

      subroutine procedures(rank)
      implicit none
      include 'mpif.h'
      integer rank, e, op, n, handler, class, owner, code
      common /noted/ owner, code
      external join, note
      call MPI_OP_CREATE(join, .false., op, e)
      call MPI_ALLREDUCE(rank + 1, n, 1, MPI_INTEGER, op,
     &  MPI_COMM_WORLD, e)
      call check(n .eq. 12, 'an operation')
      call MPI_COMM_CREATE_ERRHANDLER(note, handler, e)
      call MPI_COMM_SET_ERRHANDLER(MPI_COMM_WORLD, handler, e)
      call MPI_SEND(n, 1, MPI_INTEGER, 5, 0, MPI_COMM_WORLD, e)
      call check(owner .eq. MPI_COMM_WORLD .and. code .eq. e, 'handler')
      call MPI_ERROR_CLASS(code, class, e)
      call check(class .eq. MPI_ERR_RANK, 'an error code')
      end

      subroutine join(left, right, n, datatype)
      implicit none
      include 'mpif.h'
      integer n, datatype, left(n), right(n)
      call check(datatype .eq. MPI_INTEGER, 'the datatype')
      right = 10 * left + right
      end

      subroutine note(object, error)
      implicit none
      integer object, error, owner, code
      common /noted/ owner, code
      owner = object
      code = error
      end

      subroutine files(rank)
      implicit none
      include 'mpif.h'
      integer rank, e, file, handler, got(2), owner, code
      common /noted/ owner, code
      external note
      call MPI_FILE_OPEN(MPI_COMM_WORLD, 'data   ', MPI_MODE_CREATE +
     &  MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file,
     &  e)
      call MPI_FILE_SET_ATOMICITY(file, .true., e)
      call MPI_FILE_WRITE_ORDERED(file, rank + 5, 1, MPI_INTEGER,
     &  MPI_STATUS_IGNORE, e)
      call MPI_BARRIER(MPI_COMM_WORLD, e)
      call MPI_FILE_READ_AT(file, 0_MPI_OFFSET_KIND, got, 2,
     &  MPI_INTEGER, MPI_STATUS_IGNORE, e)
      call check(all(got .eq. [5, 6]), 'a file')
      call MPI_FILE_CREATE_ERRHANDLER(note, handler, e)
      call MPI_FILE_SET_ERRHANDLER(file, handler, e)
      call MPI_FILE_CALL_ERRHANDLER(file, MPI_ERR_IO, e)
      call check(owner .eq. file .and. code .eq. MPI_ERR_IO, 'a code')
      call MPI_FILE_CLOSE(file, e)
      call check(file .eq. MPI_FILE_NULL, 'a closed file')
      end

      subroutine removed()
      implicit none
      include 'mpif.h'
      integer e, t, n(2), first, last
      double precision x(4)
      n = -1
      call MPI_TYPE_STRUCT(2, [1, 1], [-8, 16], [MPI_REAL8, MPI_REAL8],
     &  t, e)
      call MPI_TYPE_EXTENT(t, n(1), e)
      call check(all(n .eq. [32, -1]), 'an extent')
      call MPI_TYPE_HINDEXED(2, [1, 1], [-4, 4], MPI_REAL, t, e)
      call MPI_TYPE_LB(t, n(1), e)
      call check(n(1) .eq. -4, 'a lower bound')
      call MPI_TYPE_HVECTOR(2, 1, 12, MPI_REAL, t, e)
      call MPI_TYPE_UB(t, n(1), e)
      call check(n(1) .eq. 16, 'an upper bound')
      call MPI_ADDRESS(x(1), first, e)
      call MPI_ADDRESS(x(4), last, e)
      call check(last - first .eq. 24, 'addresses')
      end
