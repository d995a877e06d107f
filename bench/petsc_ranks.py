"""The ranks of applications.py's PETSc solves: Poisson problems so small that messages dominate.

Each line gives a case, and the microseconds of one iteration in the median solve.
"""

import statistics
import time
from typing import Any

from petsc4py import PETSc  # type: ignore[import-not-found]

SOLVES = 41


def laplacian(side: int) -> Any:
    grid = PETSc.DMDA().create([side, side], stencil_width=1)
    matrix = grid.createMatrix()
    (left, right), (low, high) = grid.getRanges()
    row, column = PETSc.Mat.Stencil(), PETSc.Mat.Stencil()
    for x in range(left, right):
        for y in range(low, high):
            row.index = (x, y)
            matrix.setValueStencil(row, row, 4)
            for column.index in ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)):
                if all(0 <= at < side for at in column.index[:2]):
                    matrix.setValueStencil(row, column, -1)
    matrix.assemble()
    return matrix


def microseconds(matrix: Any, method: str, preconditioner: str) -> float:
    wanted, given = matrix.createVecs()
    wanted.setRandom()
    matrix.mult(wanted, given)
    solver, found = PETSc.KSP().create(), wanted.duplicate()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.getPC().setType(preconditioner)
    solver.setTolerances(rtol=1e-10)
    times = []
    for _ in range(SOLVES):
        start = time.perf_counter()
        solver.solve(given, found)
        times.append((time.perf_counter() - start) / solver.getIterationNumber())
    assert (found - wanted).norm() < 1e-5, "the solution is wrong"
    return statistics.median(times) * 1e6


for side in (16, 64):
    matrix = laplacian(side)
    for pair in (("cg", "jacobi"), ("pipecg", "jacobi"), ("gmres", "gamg")):
        PETSc.Sys.Print(
            "solved", f"{'+'.join(pair)}:{side}", microseconds(matrix, *pair)
        )
