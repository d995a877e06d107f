#!/bin/bash
# The part of run.sh that runs on the emulated node, in the folder of the built cases.
set -u
failures=0
built=$PWD

# expect LABEL OUTPUT COMMAND...
expect() {
    local label=$1 wanted=$2 start=$SECONDS got
    shift 2
    if got=$(timeout -k 5 "${CASE_LIMIT:-200}" "$@" 2>&1 </dev/null) && [ "$got" = "$wanted" ]; then
        echo "PASS $label ($((SECONDS - start)) s)"
    else
        printf 'FAIL %s\n%s\n' "$label" "$got"
        failures=$((failures + 1))
    fi
}

cpus() {
    mpiexec "$@" sh -c 'echo $PMI_RANK $(grep Cpus_allowed_list /proc/self/status)' | sort -n | cut -d' ' -f3 | paste -s -d' '
}
export -f cpus
expect "8 ranks fill the sockets in order" "0-3 0-3 0-3 0-3 4-7 4-7 4-7 4-7" bash -c 'cpus -n 8'
expect "2 ranks get a socket each" "0-3 4-7" bash -c 'cpus -n 2'
expect "9 ranks are not bound" "$(echo 0-7{,,,,,,,,})" bash -c 'cpus -n 9'
expect "-bind-to none" "0-7 0-7" bash -c 'cpus -bind-to none -n 2'

while read -r name ranks; do
    if [[ $name == file* ]]; then
        # The mounts have separate caches, as two hosts would.
        folder=$(basename "$(mktemp -d -p /run/nfs/a)")
        expect "$name on NFS" ok mpiexec -launcher fork -hosts one,two -n "$ranks" \
            sh -c 'cd /run/nfs/$([ $((PMI_RANK % 2)) = 0 ] && echo a || echo b)/$0 && exec $1' "$folder" "$built/$name"
    else
        cd "$(mktemp -d)" || exit
        OXMPI_TRANSPORT_INCLUDE=ucx UCX_TLS=rc_verbs,ud_verbs expect "$name over rc_verbs" ok mpiexec -n "$ranks" "$built/$name"
        OXMPI_TRANSPORT_INCLUDE=ofi FI_PROVIDER='verbs;ofi_rxm' expect "$name over verbs;ofi_rxm" ok mpiexec -n "$ranks" "$built/$name"
    fi
done <cases
echo "$failures failed"
[ "$failures" = 0 ]
