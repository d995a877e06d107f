#!/bin/bash
# Our Fortran cases, built with the modules and libraries of Debian's MPICH 4.0.2 and run on the prefix's.
CASES=$(realpath "$(dirname "$0")/../fortran")
. "$(dirname "$0")/common.sh"
debian_names
# Debian's MPICH is unpacked outside the cache, whose libraries other recipes load.
apt-get download -qq libmpich-dev libmpich12 2>apt.log || { cat apt.log >&2; exit 1; }
for package in *.deb; do dpkg -x "$package" mpich; done
modules=$(dirname "$(find mpich -type f -name mpi_f08.mod -print -quit)")
headers=$(dirname "$(find mpich -type f -name mpif.h -print -quit)")
libraries=$(find mpich -type f -name 'libmpichfort.so.12*' -o -type f -name 'libmpich.so.12*')
export LD_LIBRARY_PATH=$LIBS # for the processes that a case spawns
for case in include_file.f module.F90 f08.F90 sections.F90; do
  # Without -O: MPICH's interfaces let gfortran assume that no call keeps a buffer's address.
  gfortran -w -DOLD_MPICH -fallow-argument-mismatch -I"$modules" -I"$headers" "$CASES/$case" "$CASES/check.f90" \
    $libraries -Wl,--allow-shlib-undefined -o case 2>build.log || { cat build.log >&2; exit 1; }
  [ "$(launch ./case)" = ok ]
  echo "ok: $case"; rm -f data*
done
only_prefix_mpi
