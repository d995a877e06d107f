! ranks: 1. Attributes and ignored statuses pass between Fortran and C (MPI 5.0, section 19.3).
module callbacks
  use mpi
  implicit none
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine copy_with_more(comm, key, state, old, new, keep, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: state, old, new
    logical :: keep
    new = old + state
    keep = comm == MPI_COMM_SELF .and. key /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(owner, key, value, state, ierror)
    integer :: owner, key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = value
    ierror = merge(MPI_SUCCESS, MPI_ERR_ARG, state == 5 .and. owner /= 0 .and. key /= 0)
  end subroutine
end module

program with_c
  use callbacks
  use, intrinsic :: iso_c_binding
  implicit none
  interface
    integer(c_int) function make_key() bind(C)
      import
    end function
    integer(c_long) function store_pointer(comm, key) bind(C)
      import
      integer(c_int), value :: comm, key
    end function
    integer(c_long) function read_through(comm, key, is_narrow) bind(C)
      import
      integer(c_int), value :: comm, key, is_narrow
    end function
    integer(c_long) function deleted_in_c() bind(C)
      import
    end function
    integer(c_int) function are_ignored(status, statuses) bind(C)
      import
      integer(c_int) :: status(*), statuses(*)
    end function
  end interface
  integer(MPI_ADDRESS_KIND), parameter :: wide = 2_MPI_ADDRESS_KIND**40 + 3, five = 5
  integer(MPI_ADDRESS_KIND) :: value, pointer
  integer :: key, copy, narrow, win, memory(4), e
  logical :: found
  call MPI_Init(e)

  call MPI_Comm_create_keyval(copy_with_more, note_deletion, key, five, e)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, wide, e)
  call MPI_Attr_get(MPI_COMM_SELF, key, narrow, found, e)
  call check(found .and. narrow == 3, 'the low half')
  call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
  call check(read_through(copy, key, 0) == wide + 5, 'C reads a copy')
  call MPI_Comm_free(copy, e)
  call check(deleted == wide + 5, 'its deletion')
  pointer = store_pointer(MPI_COMM_SELF, key)
  call MPI_Comm_get_attr(MPI_COMM_SELF, key, value, found, e)
  call check(value == pointer .and. deleted == wide, 'Fortran reads a pointer')

  call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
  call MPI_Attr_put(MPI_COMM_WORLD, key, -7, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
  call MPI_Comm_get_attr(copy, key, value, found, e)
  call check(value == -7, 'an extended sign')
  call check(read_through(copy, key, 1) == -7, 'C reads an int')

  key = make_key()
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, wide, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, five, e)
  call check(deleted_in_c() == wide, 'a deletion in C')
  call MPI_Comm_get_attr(copy, key, value, found, e)
  call check(value == wide, 'a copy by C outlasts the original')

  call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, note_deletion, key, five, e)
  call MPI_Type_set_attr(MPI_REAL, key, -wide, e)
  call MPI_Type_dup(MPI_REAL, copy, e)
  call MPI_Type_get_attr(copy, key, value, found, e)
  call MPI_Type_delete_attr(MPI_REAL, key, e)
  call check(.not. found .and. deleted == -wide, 'a datatype')

  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, found, e)
  call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, narrow, found, e)
  call check(value == MPI_PROC_NULL .and. narrow == read_through(MPI_COMM_WORLD, 0, 1), 'predefined')
  call MPI_Win_create(memory, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
  call MPI_Get_address(memory, pointer, e)
  call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
  call check(value == pointer, 'the base')
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
  call check(value == 16, 'the size')
  call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, e)
  call check(value == 4, 'the unit')
  call MPI_Win_create_keyval(MPI_WIN_DUP_FN, note_deletion, key, five, e)
  call MPI_Win_set_attr(win, key, five, e)
  call MPI_Win_free(win, e)
  call check(deleted == 5, 'a window')

  call check(are_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE) == 1, 'ignored statuses')
  call finish()
end program
