#!/bin/bash
# run.sh PREFIX [CASE.c...]: tests an installation on an emulated node with two sockets, an RDMA adapter and NFS.
# The cases run over UCX and over libfabric, or on two NFS mounts if their names start with "file". A few are the default.
# It needs what ../scripts/vm.sh does, and Debian's UCX and libfabric.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
prefix=$(realpath "$1")
shift
[ $# -gt 0 ] || set -- "$here"/window_of_a_stopped_rank.c "$here"/../cases/{buffers_mapped_again,window_epochs,file_strided_view_short_at_eof,file_append_shared_pointer}.c

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for source in "$@"; do
    name=$(basename "$source" .c)
    "$prefix/bin/mpicc" -O1 -pthread "$source" -lm -o "$work/$name"
    echo "$name $(sed -n '1s/.*ranks: \([0-9]*\)\..*/\1/p' "$source")"
done >"$work/cases"
cd "$work"
PATH=$prefix/bin:$PATH NFS=1 "$here/../scripts/vm.sh" "$here/inside.sh"
