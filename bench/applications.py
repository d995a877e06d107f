#!/usr/bin/env python3
"""Runs the same binaries of the Intel MPI Benchmarks and PETSc on each library with MPICH's ABI.

    applications.py --ours PREFIX [--ranks N] [--rounds N] [--without PEER] [--cache DIR] [PROGRAM...]

The programs are IMB-MPI1, IMB-NBC, IMB-RMA and petsc. The method and the ratios are those of
compare.py. Times are in microseconds: IMB's for the slowest rank, PETSc's for one iteration.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from compare import (
    HERE,
    Figures,
    Library,
    Sample,
    Suite,
    libraries,
    medians,
    ratio,
    summary,
    time_cases,
)
from mpi4py_table import findable

PROGRAMS = ["IMB-MPI1", "IMB-NBC", "IMB-RMA", "petsc"]
PRELOADED = ["libmpi.so", "libmpifort.so"]
IMB_SIZES = [8, 1024, 65536, 1048576]
IMB_COLUMNS = ["t_max[usec]", "t_pure[usec]", "t[usec]"]
# IMB prints two decimals.
IMB_RESOLUTION = 0.01


def imb_command(name: str, ranks: int, cache: Path) -> list[str]:
    venv, sizes = cache / "venv-imb", cache / "imb-sizes"
    if not (venv / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = ["install", "--no-deps", "--only-binary=:all:", "impi_rt"]
        subprocess.run([f"{venv}/bin/pip", "-q", *install], check=True)
    sizes.write_text("".join(f"{size}\n" for size in IMB_SIZES))
    return [f"{venv}/bin/{name}", "-msglen", str(sizes), "-npmin", str(ranks)]


def imb_figures(output: str) -> Figures:
    figures, title = {}, ""
    header: list[str] = []
    for words in filter(None, map(str.split, output.splitlines())):
        if words[:2] == ["#", "Benchmarking"]:
            title, header = words[2], []
        elif words[:2] == ["#", "MODE:"]:
            title += f"/{words[2].lower()}"
        elif "#repetitions" in words:
            header = words
        elif words[0].isdigit() and len(words) == len(header):
            row = dict(zip(header, map(float, words), strict=True))
            time = next(row[column] for column in IMB_COLUMNS if column in row)
            figures[f"{title}:{row.get('#bytes', 0):.0f}"] = max(time, IMB_RESOLUTION)
    return figures


def petsc_command(cache: Path) -> list[str]:
    home = cache / "env-petsc"
    if not home.exists():
        packages = ["python=3.12", "mpich", "petsc=3.25=real*", "petsc4py"]
        create = ["micromamba", "create", "-qy", "-p", str(home), "-c", "conda-forge"]
        subprocess.run([*create, *packages], check=True)
    return [f"{home}/bin/python", str(HERE / "petsc_ranks.py")]


def petsc_figures(output: str) -> Figures:
    rows = [line.split() for line in output.splitlines()]
    return {row[1]: float(row[2]) for row in rows if row[:1] == ["solved"]}


def run(library: Library, ranks: int, command: list[str]) -> str:
    """The programs have run paths to a library of their own, which preloading overrides."""
    preloaded = ":".join(f"{library.prefix}/lib/{name}" for name in PRELOADED)
    variables = [f"LD_PRELOAD={preloaded}", "OPENBLAS_NUM_THREADS=1"]
    job = library.launch(Suite(ranks), "env", *variables, *command)
    if job.returncode:
        print(f"{library.name} exited with {job.returncode}", file=sys.stderr)
    return "" if job.returncode and library.name == "ours" else job.stdout


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    parser.add_argument("--ours", type=Path, required=True)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", action="append", default=["ompi"])
    parser.add_argument(
        "--cache", type=Path, default=HERE.parent / "target/bench-cache"
    )
    options = parser.parse_args()
    cache = options.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        entrants = [
            findable(library, Path(folder))
            for library in libraries(options.ours)
            if library.name not in options.without
        ]
        cases = entrants[-1].build("cases", "CORE", Path(folder))

        def hop() -> float:
            name = "barrier:0"
            return time_cases(entrants[-1], cases, Suite(2), [name])[name].hop_before

        for program in options.programs:
            if program == "petsc":
                command, parse = petsc_command(cache), petsc_figures
            else:
                command, parse = imb_command(program, options.ranks, cache), imb_figures
            samples: dict[str, dict[str, list[Sample]]] = defaultdict(dict)
            for library in entrants * options.rounds:
                before, output, after = (
                    hop(),
                    run(library, options.ranks, command),
                    hop(),
                )
                for case, figure in parse(output).items():
                    seen = samples[case].setdefault(library.name, [])
                    seen.append(Sample(figure, before, after))
            print_table(program, entrants, {k: medians(v) for k, v in samples.items()})


def print_table(title: str, entrants: list[Library], rows: dict[str, Figures]) -> None:
    columns = [*(library.name for library in entrants), "hop"]
    print(f"{title:44}", *(f"{name:>10}" for name in [*columns, "ratio"]))
    for case, row in rows.items():
        cells = [*(row.get(name, float("nan")) for name in columns), ratio(row)]
        print(f"  {case:42}", *(f"{cell:10.2f}" for cell in cells))
    print(" ", summary({case: ratio(row) for case, row in rows.items()}), flush=True)


if __name__ == "__main__":
    main()
