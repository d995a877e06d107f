#!/usr/bin/env python3
"""Measures ping-pong and stream over one UCX library: ours beside Open MPI and MPICH.

    ucx.py PREFIX [--seed N] [--rounds N] [--only TEXT]

All three load the libucp that Open MPI was installed with, and run one rank on each of two
test hosts, which needs root. The figures are as in compare.py: median microseconds, and the
better peer's figure over ours.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from compare import (
    HOSTS,
    SCRIPTS,
    SUITES,
    TWO_HOSTS,
    K,
    Library,
    M,
    Suite,
    case_names,
    hydra_hosts,
    measure,
    ratio,
    summary,
)

SIZES = [8, K, 16 * K, 256 * K, M, 8 * M]
SUITES["ucx"] = SUITE = Suite(2, {"pingpong": SIZES, "stream": SIZES}, two_hosts=True)


def libraries(ours: Path) -> list[Library]:
    found = subprocess.check_output([SCRIPTS / "peers.sh", "mpich", "ompi"], text=True)
    mpich, ompi = (Path(found.strip()) / name for name in ("mpich", "ompi"))
    ucp = str(ompi / "lib" / "libucp.so.0")
    mpich_flags = f"-genv MPIR_CVAR_CH4_NETMOD ucx -genv LD_PRELOAD {ucp}".split()
    # Open MPI passes over UCX on plain Ethernet unless it is told that any device will do.
    ompi_flags = (
        f"--allow-run-as-root -H {','.join(HOSTS)} --bind-to none -x LD_LIBRARY_PATH "
        "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca coll ^ucc"
    ).split()
    return [
        Library(
            "mpich",
            mpich,
            lambda suite: hydra_hosts(suite) + mpich_flags,
            {"MPICH_CC": "gcc", "LD_LIBRARY_PATH": f"{mpich}/lib"},
        ),
        Library(
            "ompi",
            ompi,
            lambda _: ompi_flags,
            {"OMPI_CC": "gcc", "LD_LIBRARY_PATH": f"{ompi}/lib"},
        ),
        Library(
            "ours",
            ours.resolve(),
            hydra_hosts,
            {"OXMPI_TRANSPORT_INCLUDE": "ucx", "OXMPI_UCX_LIBRARY": ucp},
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ours", type=Path, metavar="PREFIX")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="TEXT")
    options = parser.parse_args()
    entrants = libraries(options.ours)
    names = [name for name in case_names(SUITE, options.seed) if options.only in name]
    subprocess.run([TWO_HOSTS, "up"], env={**os.environ, "SSH": "fake"}, check=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            results = measure("ucx", names, entrants, options.rounds, Path(folder))
    finally:
        subprocess.run([TWO_HOSTS, "down"], check=True)
    print(f"| Case | {' | '.join(library.name for library in entrants)} | Ratio |")
    print("|---" * (len(entrants) + 2) + "|")
    for name, figures in results.items():
        cells = [figures.get(library.name, float("nan")) for library in entrants]
        row = " | ".join(f"{cell:.2f}" for cell in [*cells, ratio(figures)])
        print(f"| {name} | {row} |")
    print(summary({name: ratio(figures) for name, figures in results.items()}))


if __name__ == "__main__":
    main()
