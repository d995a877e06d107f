#!/usr/bin/env bash
# Installs oxmpi in each of three ways and runs jobs, with the checkout and every build folder
# out of sight. Needs root, gfortran and python3-venv. `cargo xtask ci installations` runs it.
#
#   installations.sh TARBALL WHEEL GIT_REPOSITORY
[ -n "${OWN_MOUNTS-}" ] || OWN_MOUNTS=1 exec unshare --mount "$0" "$@"
. "$(dirname "$0")/common.sh"
cp "$1" "$2" "$ROOT"/abi/tests/programs/ring.c "$ROOT"/tests/scripts/two-hosts.sh "$ROOT"/tests/outside/sum.* "$WORK"
repository=$(realpath "$3")
cd "$WORK"

hide() { mount -t tmpfs tmpfs "$1"; }

git_cache=${CARGO_HOME:-$HOME/.cargo}/git
mkdir -p "$git_cache" && hide "$git_cache"
timeout 1500 cargo install --quiet --debug --locked --root cargo --git "file://$repository" oxmpi-cli
pass "cargo install"

python3 -m venv python
timeout 300 python/bin/pip install --quiet mpi4py==4.1.2 wheel
for folder in "$git_cache" "$repository" "$TARGET" "$ROOT"; do hide "$folder"; done
export HOME=$WORK/home PATH=/usr/sbin:/usr/bin:/sbin:/bin
unset "${!XDG_@}"
mkdir "$HOME"

works() ( # bin prefix: with only this bin added to the path, programs build, and run on that prefix
    PATH=$1:$PATH
    prints "$2" oxmpi info --prefix
    mpicc ring.c -o ring
    prints "$2/lib/libmpi.so.12" ldd ring
    prints ok mpiexec -n 3 ./ring 100000
    prints ok oxmpi run -n 2 ./ring 8
    mpicc_abi ring.c -o ring_abi
    prints ok mpirun -n 2 ./ring_abi 8
    mpicxx sum.cc -o sum
    prints "sum 3" mpiexec -n 3 ./sum
    mpif90 sum.f90 -o sum
    prints "sum 6" mpiexec -n 4 ./sum

    # As Debian's programs do, this asks for the library by another name, and has no run path.
    nm -u ring | sed -n 's/.* \(MPI_.*\)/void \1(void) {}/p' |
        cc -shared -x c - -Wl,-soname,libmpich.so.12 -o debian.so
    cc ring.c -I"$2/include" debian.so -o ring_debian
    prints ok env LD_LIBRARY_PATH="$2/lib" mpiexec -n 2 ./ring_debian 8
    prints ok oxmpi run -n 2 ./ring_debian 8
)

tar -xf oxmpi-*.tar.gz
mv oxmpi-*-linux "moved here"
works "$WORK/moved here/bin" "$WORK/moved here"
pass tarball

# This checks each hash of the RECORD.
python/bin/wheel unpack --dest unpacked oxmpi-*.whl >/dev/null
python/bin/pip uninstall --quiet --yes wheel
find python ! -type d ! -name '*.pyc' | sort >before
python/bin/pip install --quiet --no-index oxmpi-*.whl
prints "sum 3 on oxmpi" python/bin/mpiexec -n 3 python/bin/python sum.py
works "$WORK/python/bin" "$WORK/python"
python/bin/pip uninstall --quiet --yes oxmpi
find python ! -type d ! -name '*.pyc' | sort | diff before - || fail "uninstalling left these"
pass wheel

bin=$WORK/cargo/bin
# Cargo allows no + in a program's name.
diff <(ls "moved here/bin" | grep -vxF mpic++) <(ls "$bin") || fail "cli/bundle/src/bin is out of date"

# A parallel make is the first to call.
seq 16 | timeout 120 xargs -P 16 -I{} "$bin/mpicc" -c ring.c -o ring{}.o
unpacked=$(find "$HOME/.local/share/oxmpi" -mindepth 1 -maxdepth 1)
[ -d "$unpacked" ] || fail "there is not just one folder: $unpacked"
works "$bin" "$unpacked"

mkdir locked && mount -t tmpfs -o ro tmpfs locked
refuses "write to in OXMPI_UNPACK_DIR): Read-only file system" env HOME="$WORK/locked" "$bin/mpicc" -show
prints "-I$WORK/chosen/" env HOME="$WORK/locked" OXMPI_UNPACK_DIR=chosen "$bin/mpicc" -show
umount locked

# Each host has a home of its own, at the same path. Nothing has run on the second.
export HOSTS_DIR=$WORK/hosts
trap './two-hosts.sh down; rm -rf "$WORK"' EXIT
SSH=fake ./two-hosts.sh up 2
HOME=$HOSTS_DIR
mkdir "$HOME/.local"
for host in host1 host2; do ./two-hosts.sh exec $host mount -t tmpfs tmpfs "$HOME/.local"; done
./two-hosts.sh exec host1 "$bin/mpicc" ring.c -o ring
prints ok ./two-hosts.sh exec host1 "$bin/mpiexec" -hosts host1,host2 -n 4 ./ring 100000
prints libmpi.so.12 ./two-hosts.sh exec host2 ls -R "$HOME/.local"
pass "the programs of cargo install"
