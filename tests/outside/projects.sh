#!/usr/bin/env bash
# Builds and runs projects that each depend on one of our crates, and see only its packages.
# Needs micromamba, for MPICH. `cargo xtask ci packages` runs it.
#
#   projects.sh PACKAGES GIT_REPOSITORY     PACKAGES is what `cargo xtask publish --dry-run` makes
. "$(dirname "$0")/common.sh"
packages=$(realpath "$1") repository=$(realpath "$2")
mpich=$("$ROOT/tests/scripts/peers.sh" mpich)/mpich/bin/mpiexec
export CARGO_TARGET_DIR=$TARGET/outside
built=$CARGO_TARGET_DIR/debug

build() { # name source dependency cargo-arguments...
    mkdir -p "$WORK/$1/src" && cd "$WORK/$1"
    cp "$ROOT/tests/outside/$2" src/main.rs
    printf '[package]\nname = "%s"\nedition = "2024"\n[dependencies]\n%s\n' "$1" "$3" >Cargo.toml
    # The projects then agree on the versions of other people's crates, and share their builds.
    cp "$ROOT/Cargo.lock" .
    timeout 900 cargo build --quiet "${@:4}"
    ! grep -E 'name = "(bindgen|clang-sys|mpi-sys|pkg-config)"' Cargo.lock || fail "$1 needs that"
    ! ldd "$built/$1" | grep libmpi || fail "$1 loads that"
}

build with-pmi pmi.rs 'oxmpi-pmi = "*"' --config "$packages/patch.toml"
prints "rank 3 has sum 14" "$mpich" -n 4 "$built/with-pmi"
pass oxmpi-pmi

build with-udp udp.rs 'oxmpi-transport-udp = { version = "*", features = ["pmi"] }' --config "$packages/patch.toml"
prints "rank 2 got Some(9)" "$mpich" -n 4 "$built/with-udp"
pass oxmpi-transport-udp

launches_itself() { prints "rank 3 has sum 8" env -i "$built/$1"; }

build with-oxmpi mpi.rs 'oxmpi = "*"' --config "$packages/patch.toml"
launches_itself with-oxmpi
prints "rank 3 has sum 8" "$mpich" -n 4 "$built/with-oxmpi"
# These need the default features, which the workspace's own tests never have.
refuses 'feature "ucx"' env OXMPI_TRANSPORT_INCLUDE=ucx "$built/with-oxmpi"
refuses 'feature "gasnet"' env OXMPI_GASNET_LAUNCH=1 "$built/with-oxmpi"
refuses 'at with_oxmpi::main' "$built/with-oxmpi" deadlock
others=$(cargo tree --config "$packages/patch.toml" -e normal,build --prefix none |
    cut -d' ' -f1,2 | sort -u | grep -vc oxmpi)
((others <= 43)) || fail "a program needs $others crates besides ours"
pass oxmpi

build with-git mpi.rs "oxmpi = { git = \"file://$repository\" }"
launches_itself with-git
pass "oxmpi from git"
