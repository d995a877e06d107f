! ranks: 1. An error names the program's call, and none that the library makes on its way there.
subroutine check_name(code, name)
  use mpi_f08
  implicit none
  integer :: code, length
  character(*) :: name
  character(MPI_MAX_ERROR_STRING) :: text
  call MPI_Error_string(code, text, length)
  call check(index(text, name // ' failed') == 1, name // ' is not in: ' // text(:length))
end subroutine

subroutine old_attributes()
  use mpi
  implicit none
  integer :: value, ierror
  logical :: is_set
  call MPI_Attr_put(MPI_COMM_WORLD, MPI_KEYVAL_INVALID, 1, ierror)
  call check_name(ierror, 'MPI_Attr_put')
  call MPI_Attr_get(MPI_COMM_WORLD, MPI_KEYVAL_INVALID, value, is_set, ierror)
  call check_name(ierror, 'MPI_Attr_get')
  call MPI_Attr_get(MPI_COMM_NULL, MPI_TAG_UB, value, is_set, ierror)
  call check_name(ierror, 'MPI_Attr_get')
end subroutine

program names
  use mpi_f08
  implicit none
  integer, asynchronous :: a(8)
  integer :: ierror
  type(MPI_Request) :: request
  type(MPI_Comm) :: children
  call MPI_Init()
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)

  call MPI_Send(a(::2), 5, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierror)
  call check_name(ierror, 'MPI_Send')
  call MPI_Irecv(a(::2), 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD, request, ierror)
  call check_name(ierror, 'MPI_Irecv')
  call MPI_Buffer_attach(a(::2), 16, ierror)
  call check_name(ierror, 'MPI_Buffer_attach')
  call MPI_Ibcast(a(::2), -1, MPI_INTEGER, 0, MPI_COMM_WORLD, request, ierror)
  call check_name(ierror, 'MPI_Ibcast')
  call MPI_Comm_spawn('true', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_NULL, children, &
    MPI_ERRCODES_IGNORE, ierror)
  call check_name(ierror, 'MPI_Comm_spawn')
  call old_attributes()
  call finish()
end program
