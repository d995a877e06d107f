#!/bin/bash
# jobs.sh TRANSPORT PREFIX: runs MPI programs over TRANSPORT between two test hosts, from a scratch folder.
set -eu -o pipefail
transport=$1 prefix=$2
here=$(dirname "$(realpath "$0")")
tests=$here/../../../tests
hosts=$tests/scripts/two-hosts.sh
export HOSTS_DIR=$PWD/hosts SSH=fake
"$hosts" up
trap '"$hosts" down' EXIT
launch() { timeout -k 5 120 "$hosts" exec host1 "$prefix/bin/mpiexec" -hosts host1,host2 "$@"; }

"$prefix/bin/mpicc" "$here/guest.c" -o guest
# A host with a fabric adapter rightly loads a library unasked.
if ! compgen -G '/sys/class/infiniband/*/device' >/dev/null && [ ! -d /sys/class/cxi ]; then
    [ "$(launch -n 2 ./guest)" = started ]
fi
export OXMPI_TRANSPORT_INCLUDE=$transport
launch -n 2 ./guest
(launch -genv "OXMPI_${transport^^}_LIBRARY" libabsent.so -n 2 ./guest 2>&1 || true) |
    grep -o 'declined: cannot load libabsent.so' | sort -u

for name in p2p_modes_and_sizes collective_reductions cancel_unmatched_ssend_returns \
    small_sends_before_any_receive threads_share_the_engine session_left_open \
    buffers_mapped_again window_accesses window_epochs; do
    source=$tests/cases/$name.c
    "$prefix/bin/mpicc" -O1 -pthread "$source" -o case
    launch -genv OXMPI_RDMA 1 -n "$(sed -n '1s/.*ranks: \([0-9]*\)\..*/\1/p' "$source")" ./case
done
[ "$("$hosts" rx host2)" -gt 10000000 ] && echo "the data crossed the network"

# Only the ranks get the short time-out, so that they report before mpiexec does.
OXMPI_TRANSPORT_INCLUDE=$transport,tcp launch -genv OXMPI_LINK_TIMEOUT 3 -n 2 ./guest for-ever >out 2>errors &
until grep -qs started out; do kill -0 $!; sleep 0.1; done
"$hosts" exec host2 bash -ec 'rank=$(grep -lsxz PMI_RANK=1 /proc/[0-9]*/environ | cut -d/ -f3; true)
    kill -STOP $rank; sleep 7; kill -CONT $rank; sleep 1; kill -0 $rank'
echo "a stopped rank is not dead"
"$hosts" exec switch ip link set port2 down
wait $! || grep -om1 "the $transport link from rank 0 on host1 to rank 1 on host2 is down" errors
