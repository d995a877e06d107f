#!/usr/bin/env python3
"""Measures the `oxmpi` crate beside our C API, and beside the `mpi` crate on the peers.

    rust_api.py --ours PREFIX [--rounds N] [--only TEXT] [--without PEER]

PREFIX is an optimised installation of this checkout. The Rust programs are built as a user's
are, by `cargo build --release` with no LTO. The `mpi` crate needs libclang. The method and
"hop" are those of compare.py. A ratio is the other figure over the crate's, so above 1 it leads.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from compare import HERE, K, Library, M, libraries, measure

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")) / "bench-rust"
SIZES = {"pingpong": [8, K, M], "stream": [8, 64 * K], "allreduce": [8, 8 * K, M]}
CRATE, C_API = "oxmpi", "our C"


class FromRust(Library):
    """A library that a Rust program calls."""

    def build(self, source: str, macro: str, folder: Path) -> str:
        crate = "oxmpi" if self.name == CRATE else "mpi"
        env = {**os.environ, **self.variables, "MPICC": f"{self.prefix}/bin/mpicc"}
        # A peer's own libraries would stand in for those of cargo and libclang.
        env.pop("LD_LIBRARY_PATH", None)
        env["CARGO_TARGET_DIR"] = str(TARGET)

        def cargo(*words: str) -> None:
            command = ["cargo", *words, "--release", "--quiet"]
            subprocess.run(command, cwd=HERE / "rust", env=env, check=True)

        if crate == "mpi":
            cargo("clean", "--package=mpi-sys", "--package=mpi")
        cargo("build", f"--features={crate}")
        built = TARGET / "release" / f"with-{crate}"
        return str(shutil.copy(built, folder / f"rust-{self.name}"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ours", type=Path, metavar="PREFIX", required=True)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", default="", metavar="TEXT")
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    options = parser.parse_args()

    *peers, ours = libraries(options.ours)
    peers = [peer for peer in peers if peer.name not in options.without]
    entrants = [
        FromRust(**vars(replace(ours, name=CRATE))),
        replace(ours, name=C_API),
        *(FromRust(**vars(peer)) for peer in peers),
    ]
    cases = [f"{name}:{size}" for name, sizes in SIZES.items() for size in sizes]
    cases = [case for case in cases if options.only in case]
    with tempfile.TemporaryDirectory() as folder:
        results = measure("small", cases, entrants, options.rounds, Path(folder))

    nan = float("nan")
    columns = [*(entrant.name for entrant in entrants), "hop", "to C", "to peers"]
    print(f"{'us, 2 ranks':20}" + "".join(f"{column:>10}" for column in columns))
    for case, figures in results.items():
        crate = figures.get(CRATE, nan)
        others = [figures[peer.name] for peer in peers if peer.name in figures]
        figures["to C"] = figures.get(C_API, nan) / crate
        figures["to peers"] = min(others, default=nan) / crate
        cells = "".join(f"{figures.get(column, nan):10.3f}" for column in columns)
        print(f"{case:20}{cells}")


if __name__ == "__main__":
    main()
