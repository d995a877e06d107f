#!/usr/bin/env python3
"""Times how long a deadlocked job lives, and measures the processor share of a job that waits.

Usage: hangs.py PREFIX [RANKS...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "abi/tests/programs/stuck.c"
WAITS = (5, 15)


def run(command: list[str], deadlock: str) -> tuple[float, float, str]:
    """The seconds that a job took, the processor seconds that it used, and its messages."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, before = time.monotonic(), used()
    command = ["timeout", "300", "env", f"OXMPI_DEADLOCK={deadlock}", *command]
    job = subprocess.run(command, capture_output=True, text=True, check=False)
    return time.monotonic() - start, used() - before, job.stderr


def main(prefix: Path, sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/stuck"
        subprocess.run(
            [prefix / "bin/mpicc", "-g", "-pthread", SOURCE, "-o", program], check=True
        )
        for ranks in sizes:
            launch = [str(prefix / "bin/mpiexec"), "-n", str(ranks)]
            life, _, report = run([*launch, program, "ring"], "end")
            if "deadlock" not in report:
                sys.exit(f"no report on {ranks} ranks: {report}")
            # The difference leaves out the start and the end.
            short, long = (
                run([*launch, "-timeout", str(wait), program, "ring"], "off")[1]
                for wait in WAITS
            )
            share = 100 * (long - short) / (WAITS[1] - WAITS[0]) / ranks
            lines = len(report.splitlines())
            print(
                f"{ranks} ranks: ended after {life:.1f} s with {lines} lines;"
                f" a waiting rank uses {share:.3f}% of a core"
            )


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), [int(word) for word in sys.argv[2:]] or [2, 64])
