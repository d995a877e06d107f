project('sum', 'c', 'cpp', 'fortran')

executable('sum-c', 'sum.c', dependencies: dependency('mpi', language: 'c'))
executable('sum-cxx', 'sum.cc', dependencies: dependency('mpi', language: 'cpp'))
foreach interface : ['mpif', 'mpi', 'mpi_f08']
  executable('sum-' + interface, 'sum.F90',
    fortran_args: '-DWITH_' + interface,
    dependencies: dependency('mpi', language: 'fortran'))
endforeach
