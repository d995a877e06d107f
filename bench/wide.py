#!/usr/bin/env python3
"""Measures what compare.py does not: every size, more calls and shapes, and other numbers of ranks.

    wide.py [--ours PREFIX] [--seed N] [--rounds N] [--only TEXT] [--without PEER] [--json FILE] [SUITE...]

The method, the options and the table are compare.py's.
"""

import compare
from compare import K, M, Suite


def each(names: str, *sizes: int) -> dict[str, list[int]]:
    return {name: list(sizes) for name in names.split()}


def sweep(first: int, last: int) -> list[int]:
    """The powers of two, and a size just past each from 512 on, where a threshold would show."""
    powers = [1 << n for n in range(27) if first <= 1 << n <= last]
    return sorted([*powers, *(size + 64 for size in powers if 512 <= size < last)])


def suite(ranks: int, *cases: dict[str, list[int]]) -> Suite:
    merged = {name: sizes for part in cases for name, sizes in part.items()}
    return Suite(ranks, merged, macro="WIDE")


COLLECTIVES = (
    "bcast allreduce allgather alltoall gather gatherv scatter scatterv allgatherv alltoallv "
    "alltoallw reduce reduce-scatter reduce-scatter-block scan exscan in-place iallreduce ibcast "
    "iallgather ialltoall neighbor-allgather neighbor-alltoallv"
)
WITHOUT_DATA = each("barrier ibarrier comm-dup", 0) | each("fresh-allreduce", 8)
REDUCTIONS = (
    "sum-float max-int min-double prod-long sum-short bor-byte land-int sum-complex prod-complex "
    "sum-long-double maxloc minloc-ints sum-own"
)
MESSAGES = (
    "unaligned ssend bsend any-source probe mprobe iprobe test sendrecv persistent-halo"
)

SUITES = {
    "curve": suite(2, {"pingpong": [1 << n for n in range(27)]}),
    "sizes": suite(2, {"pingpong": sweep(1, 64 * M), "stream": sweep(1, M)}),
    "collective-sizes": suite(2, each("allreduce bcast alltoall", *sweep(8, 16 * M))),
    "messages": suite(
        2, each(MESSAGES, 16, 6 * K, 600 * K), each("unexpected waitany", 16, 6 * K)
    ),
    "shapes": suite(
        2,
        each("indexed gathered subarray nested pack-indexed", K, 40 * K, 2 * M),
        each("type-life", K),
    ),
    "reductions": suite(2, each(REDUCTIONS, 16, 96 * K)),
    "windows": suite(
        2,
        each("get-locked get-fence get-pscw", 8, 6 * K, 600 * K),
        each("compare-and-swap", 8),
        each("window-life created-window-life", 6 * K),
    ),
    "file-forms": suite(2, each("write-alone read-all read-alone", 32 * K, 4 * M)),
    "ranks-2": suite(2, each(COLLECTIVES, 8, 6 * K, 600 * K), WITHOUT_DATA),
    **{
        f"ranks-{ranks}": suite(
            ranks, each(f"{COLLECTIVES} halo sendrecv", 8, 3 * K, 96 * K), WITHOUT_DATA
        )
        for ranks in (3, 5, 6, 16)
    },
}

if __name__ == "__main__":
    compare.SUITES.clear()
    compare.SUITES.update(SUITES)
    compare.main(__doc__)
