AC_INIT([sum], [1])
AC_PROG_CC([mpicc])
AC_PROG_CXX([mpicxx])
AC_PROG_FC([mpifort])
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no mpi.h])])
AC_SEARCH_LIBS([MPI_Init], [], [], [AC_MSG_ERROR([no MPI_Init])])
AC_CHECK_SIZEOF([MPI_Offset], [], [#include <mpi.h>])
AS_IF([test "$ac_cv_sizeof_MPI_Offset" != 8], [AC_MSG_ERROR([a test program did not run])])
# It reads the output of `mpifort -v` on a link, which mixed-language projects depend on.
AC_FC_LIBRARY_LDFLAGS
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
