#!/usr/bin/env python3
"""Measures mpi4py's ping-pong and allreduce on an installation and on each peer of compare.py.

    mpi4py_table.py --ours PREFIX [--rounds N] [--venv DIR]

All run the same wheel from PyPI, on two ranks. The libraries take turns, and each figure is
the median of the rounds, in microseconds. A ratio is the best peer's figure over ours, so
above 1 we lead. The status is 1 unless we lead in every row.
"""

import argparse
import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import HERE, Figures, Library, Suite, libraries

WHEEL = "mpi4py==4.1.2"

# What each library's version must mention, so that no row is another library's by mistake.
MARKS = {
    "mpich": "MPICH",
    "mvapich": "MVAPICH",
    "ompi": "Open MPI",
    "impi": "Intel",
    "ours": "oxmpi",
}


def python_with_mpi4py(venv: Path) -> str:
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    install = [f"{venv}/bin/pip", "-q", "install", "--only-binary=:all:", WHEEL]
    subprocess.run(install, check=True)
    return f"{venv}/bin/python"


def findable(library: Library, folder: Path) -> Library:
    """The wheel wants the name libmpi.so.12, which MVAPICH lacks."""
    path = f"{library.prefix}/lib"
    if library.name == "mvapich":
        (folder / "libmpi.so.12").symlink_to(f"{path}/libmpi.so")
        path += f":{folder}"
    variables = {**library.variables, "LD_LIBRARY_PATH": path}
    return dataclasses.replace(library, variables=variables)


def measure(library: Library, python: str) -> Figures:
    job = library.launch(Suite(2), python, str(HERE / "mpi4py_ranks.py"))
    if job.returncode:
        sys.exit(f"{library.name} failed:\n{job.stdout}{job.stderr}")
    answer = json.loads(job.stdout.splitlines()[-1])
    if MARKS[library.name] not in answer["library"]:
        sys.exit(f"{library.name} ran on {answer['library']}")
    return answer["figures"]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--ours", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--venv", type=Path, default=HERE.parent / "target/bench-venv")
    options = parser.parse_args()
    python = python_with_mpi4py(options.venv.resolve())
    with tempfile.TemporaryDirectory() as folder:
        entrants = [findable(it, Path(folder)) for it in libraries(options.ours)]
        rounds = [
            {library.name: measure(library, python) for library in entrants}
            for _ in range(options.rounds)
        ]

    print(f"{'':20}", *(f"{name:>9}" for name in [*rounds[0], "ratio"]))
    ratios = []
    for case in rounds[0]["ours"]:
        row = {
            name: statistics.median(figures[name][case] for figures in rounds)
            for name in rounds[0]
        }
        ratios.append(min(row[name] for name in row if name != "ours") / row["ours"])
        print(f"{case:20}", *(f"{it:9.2f}" for it in [*row.values(), ratios[-1]]))
    return int(min(ratios) <= 1)


if __name__ == "__main__":
    sys.exit(main())
