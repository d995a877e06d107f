#!/usr/bin/env python3
"""Measures an MPI installation beside MPICH, MVAPICH, Open MPI and Intel MPI, in one run.

    compare.py [--ours PREFIX] [--seed N] [--rounds N] [--only TEXT] [--without PEER] [--json FILE] [SUITE...]

PREFIX holds bin/mpicc and bin/mpiexec, and runs with no flag or variable of its own.
The peers get the fastest settings found for each suite. The libraries take turns, and
each figure is the median of the rounds. A ratio is the best peer's figure over ours, so
above 1 we lead. --seed moves the message sizes off the round numbers.

A virtual machine's two cores may be near (one cache) or far, and that changes within
seconds. Only samples taken at the same distance are compared: "hop" is that distance,
a bare cache line's one-way time, and "mixed" means that no such samples were had.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = HERE.parent / "tests" / "scripts"
CORES = len(os.sched_getaffinity(0))
K, M = 1 << 10, 1 << 20

Figures = dict[str, float]


@dataclass(frozen=True)
class Sample:
    figure: float
    hop_before: float = 0.0
    hop_after: float = 0.0


@dataclass(frozen=True)
class Suite:
    ranks: int
    cases: dict[str, list[int]] = field(default_factory=dict)
    threads: bool = False
    two_hosts: bool = False
    macro: str = "CORE"
    # A busy process runs on every core, as on a laptop or a shared node.
    neighbours: bool = False
    # Open MPI is faster here with its cross-process copies, and elsewhere without.
    single_copy: bool = False


SUITES = {
    "small": Suite(
        2,
        {
            "pingpong": [8, 256],
            "pingpong-used": [K],
            "stream": [8, 256],
            "halo": [64, K],
            "deep-queue": [8 * K],
        },
    ),
    "large": Suite(
        2,
        {
            "pingpong": [16 * K, 256 * K, 8 * M],
            "pingpong-used": [16 * K, 256 * K, 8 * M],
            "stream": [16 * K, M],
            "halo": [64 * K],
        },
    ),
    "datatypes": Suite(
        2,
        {"column": [4 * K, 256 * K], "face": [16 * K, M], "records": [4 * K, 256 * K]},
    ),
    "collectives": Suite(
        2,
        {
            "barrier": [0],
            "bcast": [8, 16 * K, M],
            "allreduce": [8, 4 * K, 256 * K, 8 * M],
            "iallreduce": [8, 64 * K],
            "persistent-allreduce": [8],
            "allgather": [8, 64 * K],
            "alltoall": [8, 64 * K],
            "comm-split": [0],
        },
    ),
    "one-sided": Suite(
        2,
        {
            "put": [8],
            "accumulate": [8, 64 * K],
            "fetch-add": [8],
            "put-fence": [8, 64 * K],
        },
        macro="WINDOWS",
    ),
    "files": Suite(
        2,
        {"write-all": [64 * K, 8 * M], "write-alone": [M], "read-all": [M]},
        macro="FILES",
    ),
    "threads": Suite(
        2, {"pingpong": [8], "stream": [8], "two-threads": [8, 64 * K]}, threads=True
    ),
    "crowded": Suite(
        4 * CORES,
        {
            "barrier": [0],
            "halo": [K, 256 * K],
            "bcast": [K],
            "allreduce": [8, 256 * K],
            "alltoall": [K],
            "comm-split": [0],
        },
    ),
    "network": Suite(
        2,
        {
            "pingpong": [8, 16 * K, M],
            "stream": [8, K, 256 * K],
            "halo": [K],
            "allreduce": [8, M],
        },
        two_hosts=True,
    ),
    "overlap": Suite(
        2,
        {
            "busy-sender": [512 * K, 4 * M],
            "busy-burst": [512 * K],
            "busy-receiver": [512 * K, 4 * M],
            "busy-allreduce": [8, M],
            "busy-bcast": [M],
        },
        single_copy=True,
    ),
    "network-overlap": Suite(
        2,
        {
            "busy-sender": [M],
            "busy-burst": [16 * K],
            "busy-receiver": [M],
            "busy-allreduce": [8, M],
        },
        two_hosts=True,
    ),
    "neighbours": Suite(
        2, {"uneven-allreduce": [8], "uneven-halo": [4 * K]}, neighbours=True
    ),
    "cold": Suite(
        2,
        {
            "pingpong-cold": [32 * K, M],
            "halo-cold": [32 * K, M],
            "allreduce-cold": [M],
            "alltoall-cold": [256 * K],
        },
        single_copy=True,
    ),
    "own-memory": Suite(
        2,
        {"put-created": [8, 256 * K], "get-created": [8, 256 * K]},
        macro="WINDOWS",
        single_copy=True,
    ),
    "threads-apart": Suite(1, {"apart": [8, 4 * K]}, threads=True),
    "startup": Suite(0),
}
if CORES >= 4:
    SUITES["full-node"] = Suite(
        CORES // 2 * 2,
        {
            "barrier": [0],
            "halo": [K, 256 * K],
            "bcast": [8, M],
            "allreduce": [8, 16 * K, 4 * M],
            "iallreduce": [8],
            "allgather": [8, 64 * K],
            "alltoall": [8, 64 * K],
            "comm-split": [0],
        },
        single_copy=True,
    )


@dataclass(frozen=True)
class Library:
    name: str
    prefix: Path
    settings: Callable[[Suite], list[str]]
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        path = f"{self.prefix}/bin:{os.environ['PATH']}"
        env = {**os.environ, "PATH": path, **self.variables}
        return subprocess.run(
            ["timeout", "-k", "5", "120", *command],
            env=env,
            text=True,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            check=False,
        )

    def build(self, source: str, macro: str, folder: Path) -> str:
        program = str(folder / f"{source}-{self.name}")
        built = self.run(
            [
                f"{self.prefix}/bin/mpicc",
                "-O2",
                f"-D{macro}",
                str(HERE / f"{source}.c"),
                "-o",
                program,
                "-lpthread",
            ]
        )
        if built.returncode:
            sys.exit(f"{self.name}: cannot build {source}.c\n{built.stderr}")
        return program

    def launch(self, suite: Suite, *program: str) -> subprocess.CompletedProcess[str]:
        enter = [str(TWO_HOSTS), "exec", HOSTS[0]] if suite.two_hosts else []
        return self.run(
            [
                *enter,
                f"{self.prefix}/bin/mpiexec",
                *self.settings(suite),
                "-n",
                str(suite.ranks),
                *program,
            ]
        )


TWO_HOSTS = SCRIPTS / "two-hosts.sh"
HOSTS = ["host1", "host2"]


def hydra_hosts(suite: Suite) -> list[str]:
    return ["-hosts", ",".join(HOSTS)] if suite.two_hosts else []


def mpich_settings(suite: Suite) -> list[str]:
    if suite.ranks == 1:
        return ["-genv", "MPIR_CVAR_CH4_NUM_VCIS", "4"]
    return (
        ["-bind-to", "core"]
        if suite.ranks <= CORES and not suite.two_hosts
        else hydra_hosts(suite)
    )


def open_mpi_settings(suite: Suite) -> list[str]:
    flags = [
        "--allow-run-as-root",
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "osc",
        "^ucx",
        "--mca",
        "coll",
        "^ucc",
    ]
    if not suite.two_hosts:
        flags += [
            "--mca",
            "btl",
            "sm,self",
            *([] if suite.single_copy else ["--mca", "smsc", "^cma"]),
        ]
    if suite.ranks == 1:
        flags += ["--bind-to", "none"]
    if suite.ranks > CORES:
        flags += ["--oversubscribe", "--mca", "mpi_yield_when_idle", "1"]
    if suite.two_hosts:
        flags += [
            "-H",
            ",".join(HOSTS),
            "--bind-to",
            "none",
            "--mca",
            "btl",
            "tcp,self",
            "--mca",
            "btl_tcp_if_include",
            "eth0",
            "-x",
            "LD_LIBRARY_PATH",
        ]
    return flags


def intel_settings(suite: Suite) -> list[str]:
    crowded = ["-genv", "I_MPI_THREAD_YIELD", "2", "-genv", "I_MPI_SPIN_COUNT", "1"]
    if suite.two_hosts:
        return [*hydra_hosts(suite), "-ppn", "1"]
    return crowded if suite.ranks > CORES else []


def libraries(ours: Path | None) -> list[Library]:
    peers = Path(
        subprocess.check_output(
            [str(SCRIPTS / "peers.sh"), "mpich", "mvapich", "ompi", "impi"], text=True
        ).strip()
    )

    def peer(
        name: str, settings: Callable[[Suite], list[str]], **variables: str
    ) -> Library:
        return Library(
            name,
            peers / name,
            settings,
            {"LD_LIBRARY_PATH": f"{peers / name}/lib", **variables},
        )

    found = [
        peer("mpich", mpich_settings, MPICH_CC="gcc"),
        peer("mvapich", mpich_settings, MPICH_CC="gcc"),
        peer("ompi", open_mpi_settings, OMPI_CC="gcc"),
        peer("impi", intel_settings, I_MPI_ROOT=str(peers / "impi")),
    ]
    return [*found, Library("ours", ours.resolve(), hydra_hosts)] if ours else found


def case_names(suite: Suite, seed: int) -> list[str]:
    chance = random.Random(seed)

    def moved(size: int) -> int:
        unit = 512 if size >= 4 * K else 8
        return (
            max(unit, int(size * chance.uniform(0.6, 1.7)) // unit * unit)
            if seed and size > 8
            else size
        )

    return [
        f"{name}:{moved(size)}" for name, sizes in suite.cases.items() for size in sizes
    ]


def time_cases(
    library: Library, program: str, suite: Suite, names: list[str]
) -> dict[str, Sample]:
    options = ["--threads"] if suite.threads else ["--long"] if suite.neighbours else []
    job = library.launch(suite, program, *options, *names)
    rows = [line.split() for line in job.stdout.splitlines()]
    figures = {
        row[0]: Sample(*map(float, row[1:]))
        for row in rows
        if len(row) == 4 and row[0] in names
    }
    if job.returncode:
        print(
            f"{library.name} exited with {job.returncode}: {job.stderr[-300:]}",
            file=sys.stderr,
        )
    return {} if job.returncode and library.name == "ours" else figures


STARTUP = {"launch-ms:2": 2, "launch-ms:16": 16, "memory-MiB:16": 16}


def time_startup(library: Library, program: str, names: list[str]) -> dict[str, Sample]:
    figures = {}
    for name in names:
        memory = name.startswith("memory")
        started = time.perf_counter()
        job = library.launch(
            Suite(STARTUP[name]), program, *(["memory"] if memory else [])
        )
        if job.returncode == 0:
            figures[name] = Sample(
                int(job.stdout.split()[-1]) / K
                if memory
                else (time.perf_counter() - started) * 1e3
            )
    return figures


def at_one_distance(samples: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
    """The samples at the distance between cores that every library met most often."""

    def near(hop: float) -> dict[str, list[Sample]]:
        return {
            who: [
                s
                for s in seen
                if all(hop / 1.5 <= h <= hop * 1.5 for h in (s.hop_before, s.hop_after))
            ]
            for who, seen in samples.items()
        }

    hops = sorted(s.hop_before for seen in samples.values() for s in seen)
    return max(map(near, hops), key=fewest, default={})


def fewest(samples: dict[str, list[Sample]]) -> int:
    return min(map(len, samples.values()), default=0)


def medians(samples: dict[str, list[Sample]]) -> Figures:
    alike = at_one_distance(samples)
    figures = {
        who: statistics.median(s.figure for s in seen)
        for who, seen in (alike if fewest(alike) else samples).items()
    }
    if fewest(alike):
        figures["hop"] = statistics.median(
            s.hop_before for seen in alike.values() for s in seen
        )
    return figures


def measure(
    title: str, names: list[str], entrants: list[Library], rounds: int, folder: Path
) -> dict[str, Figures]:
    """The median figure of each case, by library. A case that we fail even once has no figure of ours."""
    programs = {
        library.name: library.build(
            "hello" if title == "startup" else "cases", SUITES[title].macro, folder
        )
        for library in entrants
    }
    samples: dict[str, dict[str, list[Sample]]] = {
        name: defaultdict(list) for name in names
    }
    failed: set[str] = set()
    for done in range(3 * rounds):
        wanted = [
            name
            for name in names
            if done < rounds
            or fewest(at_one_distance(samples[name])) < (rounds + 1) // 2
        ]
        for library in entrants if wanted else []:
            program = programs[library.name]
            taken = (
                time_startup(library, program, wanted)
                if title == "startup"
                else time_cases(library, program, SUITES[title], wanted)
            )
            for name, sample in taken.items():
                samples[name][library.name].append(sample)
            if library.name == "ours":
                failed |= set(wanted) - set(taken)
    for name in failed:
        samples[name].pop("ours", None)
    return {name: medians(by_library) for name, by_library in samples.items()}


@contextmanager
def surroundings(suite: Suite) -> Iterator[None]:
    """The test hosts or the busy processes that a suite asks for."""
    cores = sorted(os.sched_getaffinity(0)) if suite.neighbours else []
    busy = [
        subprocess.Popen(
            [
                "taskset",
                "-c",
                str(core),
                "sh",
                "-c",
                "ulimit -t 900; while :; do :; done",
            ]
        )
        for core in cores
    ]
    try:
        if suite.two_hosts:
            subprocess.run(
                [TWO_HOSTS, "up"],
                env={**os.environ, "SSH": "fake"},
                check=True,
                stdout=subprocess.DEVNULL,
            )
        yield
    finally:
        for process in busy:
            process.kill()
            process.wait()
        if suite.two_hosts:
            subprocess.run([TWO_HOSTS, "down"], check=True, stdout=subprocess.DEVNULL)


def ratio(figures: Figures) -> float:
    """Zero where we gave no figure: a case that fails is not left out."""
    best = min(
        (figure for who, figure in figures.items() if who not in ("ours", "hop")),
        default=0.0,
    )
    return best / figures["ours"] if "ours" in figures else 0.0


def summary(ratios: dict[str, float]) -> str:
    worst = min(ratios, key=lambda name: ratios[name])
    mean = statistics.geometric_mean(ratios.values()) if ratios[worst] > 0 else 0.0
    return f"geomean {mean:.2f} worst {ratios[worst]:.2f} ({worst}) median {statistics.median(ratios.values()):.2f}"


def main(description: str | None) -> None:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=" ".join(SUITES))
    parser.add_argument("--ours", type=Path, metavar="PREFIX")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="cases whose name holds TEXT"
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="PEER",
        help="quicker, while tuning",
    )
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    entrants = [
        library
        for library in libraries(options.ours)
        if library.name not in options.without
    ]
    results: dict[str, dict[str, Figures]] = {}
    every_ratio: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for title in options.suites or SUITES:
            suite = SUITES[title]
            names = [
                name
                for name in case_names(suite, options.seed) or STARTUP
                if options.only in name
            ]
            if not names:
                continue
            with surroundings(suite):
                results[title] = measure(
                    title, names, entrants, options.rounds, Path(folder)
                )
            heading = (
                title if title == "startup" else f"{title} (us, {suite.ranks} ranks)"
            )
            print(
                f"{heading:32}"
                + "".join(f"{library.name:>11}" for library in entrants)
                + f"{'hop':>8}"
                + (f"{'ratio':>8}" if options.ours else "")
            )
            for name, figures in results[title].items():
                cells = "".join(
                    f"{figures.get(library.name, float('nan')):11.3f}"
                    for library in entrants
                )
                cells += (
                    f"{figures['hop']:8.3f}" if "hop" in figures else f"{'mixed':>8}"
                )
                print(
                    f"  {name:30}{cells}"
                    + (f"{ratio(figures):8.2f}" if options.ours else ""),
                    flush=True,
                )
            if options.ours:
                ratios = {
                    f"{title}/{name}": ratio(figures)
                    for name, figures in results[title].items()
                }
                every_ratio |= ratios
                print(f"  {summary(ratios)}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if every_ratio:
        print(f"all: {summary(every_ratio)}")


if __name__ == "__main__":
    main(__doc__)
