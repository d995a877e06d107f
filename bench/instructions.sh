#!/bin/bash
# Prints the instructions of some 8-byte calls between two ranks, when there is no wait. It needs valgrind.
# Usage: bench/instructions.sh PREFIX [MPIEXEC-OPTION...]
set -euo pipefail
prefix=$(realpath "$1") source=$(realpath "${0%.sh}.c") work=$(mktemp -d)
shift
trap 'rm -rf "$work"' EXIT
cd "$work"
"$prefix/bin/mpicc" -O2 "$source" -o calls
for call in allreduce barrier bcast send recv; do
  "$prefix/bin/mpiexec" -timeout 200 "$@" -n 1 valgrind -q --tool=callgrind --callgrind-out-file="$call.out" \
    --dump-before=getppid --collect-atstart=no --toggle-collect="*MPI_${call^}" ./calls "$call" 15 : -n 1 ./calls "$call" 15
  awk -v call="$call" '/^summary/ && $2 > 0 && (!least || $2 < least) { least = $2 } END { print call, least }' "$call".out.*
done
