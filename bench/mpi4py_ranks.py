"""The ranks of mpi4py_table.py. Rank 0 prints the library's name and each case's microseconds, as JSON."""

import json
import statistics
from array import array
from collections.abc import Callable

from mpi4py import MPI  # type: ignore[import-not-found]

WORLD = MPI.COMM_WORLD
SAMPLES = 15
SAMPLE_SECONDS = 0.01

Loop = Callable[[int], None]


def ping_pong(size: int) -> Loop:
    out, back = bytearray(b"x" * size), bytearray(size)
    send, receive, other = WORLD.Send, WORLD.Recv, 1 - WORLD.rank

    # Each pass is two messages, so that the figure is the one-way time.
    def loop(count: int) -> None:
        if other:
            for _ in range(count // 2):
                send(out, other)
                receive(back, other)
        else:
            for _ in range(count // 2):
                receive(back, other)
                send(out, other)
        assert back == out

    return loop


def allreduce(size: int) -> Loop:
    own, total = array("d", [1.0] * (size // 8)), array("d", bytes(size))
    reduce = WORLD.Allreduce

    def loop(count: int) -> None:
        for _ in range(count):
            reduce(own, total)
        assert total[0] == total[-1] == WORLD.size

    return loop


def seconds(loop: Loop, count: int) -> float:
    WORLD.Barrier()
    start = MPI.Wtime()
    loop(count)
    return WORLD.allreduce(MPI.Wtime() - start, MPI.MAX)


def microseconds(loop: Loop) -> float:
    count = 16
    seconds(loop, count)
    while seconds(loop, count) < SAMPLE_SECONDS:
        count *= 2
    return statistics.median(seconds(loop, count) for _ in range(SAMPLES)) / count * 1e6


figures = {
    f"{name}:{size}": microseconds(case(size))
    for name, case in [("pingpong", ping_pong), ("allreduce", allreduce)]
    for size in [8, 16 << 10, 1 << 20]
}
if WORLD.rank == 0:
    print(json.dumps({"library": MPI.Get_library_version(), "figures": figures}))
