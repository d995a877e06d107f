#!/usr/bin/env bash
# Prints what `mpiexec --profile` adds to a call, in nanoseconds. With `instructions`, it prints instead
# what an 8-byte send and its receive take with the profile off, as valgrind counts them.
#
#     profile.sh PREFIX [instructions]
set -euo pipefail
bin=$(realpath "${1:?usage: profile.sh PREFIX [instructions]}")/bin
source=$(realpath "$(dirname "$0")/profile.c")
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
"$bin/mpicc" -O2 "$source" -o calls

if [[ ${2:-} == instructions ]]; then
  # The difference between two runs leaves out what only the first calls do.
  count() {
    valgrind -q --tool=callgrind --callgrind-out-file=counts --toggle-collect="*$1" ./calls "$2"
    awk '$1 == "summary:" { print $2 }' counts
  }
  for call in MPI_Send MPI_Recv; do
    echo "$call $((($(count "$call" 20000) - $(count "$call" 10000) + 5000) / 10000)) instructions"
  done
else
  "$bin/mpiexec" -n 2 ./calls >off
  "$bin/mpiexec" --profile -n 2 ./calls >on 2>summary || { cat summary >&2 && exit 1; }
  paste off on | awk '
    BEGIN { printf "%-26s%9s%9s%9s\n", "ns a call", "off", "on", "added" }
    { printf "%-26s%9.1f%9.1f%9.1f\n", $1, $2, $4, $4 - $2 }'
fi
