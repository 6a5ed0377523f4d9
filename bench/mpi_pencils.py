"""Times distributed transposes of a complex128 cube beside mpi4py-fft and a bare MPI_Alltoall.

    make bench-mpi
    make bench-mpi MPI_BENCH_RANKS=16 ARGS="--extent 512"

The ranks form a grid that is as square as can be, and exchange within its columns.

mpi4py-fft redistributes with MPI_Alltoallw and subarray types, and leaves the axes in their order.
A local permute then gives the layout that restride gives. It is timed with NumPy's permute, which
its users have, and with restride's, which shows what is due to the exchange alone.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import restride as rs
from restride import mpi

try:
    from mpi4py_fft.pencil import Pencil, Subcomm  # type: ignore
except ImportError:
    Pencil = None

Array = NDArray[np.complex128]
Contenders = dict[str, Callable[[], object]]

COMM = MPI.COMM_WORLD
ROWS, COLUMNS = MPI.Compute_dims(COMM.size, 2)
OURS, PEER, PEER_WITH_OURS, BARE = "restride", "fft + NumPy", "fft + restride", "Alltoall"


class Case(NamedTuple):
    """One axis of the source becomes whole, and another is split in its place."""

    split_before: int
    split_after: int
    perm: tuple[int, ...]

    def src_grid(self) -> list[int]:
        return [{self.split_before: ROWS, self.split_after: 1}.get(a, COLUMNS) for a in range(3)]

    def dst_grid(self) -> list[int]:
        return [{self.split_before: 1, self.split_after: ROWS}.get(a, COLUMNS) for a in self.perm]


CASES = [
    # Pencil transposes: the axis that was split becomes whole, and innermost.
    Case(1, 2, (0, 2, 1)),
    Case(0, 2, (2, 1, 0)),
    Case(0, 1, (1, 2, 0)),
    # The innermost axis stays: FFTW's transposed slabs, and a redistribution with no permute.
    Case(0, 1, (1, 0, 2)),
    Case(0, 1, (0, 1, 2)),
]


def cube_part(box: tuple[slice, ...], extent: int, perm: tuple[int, ...]) -> Array:
    """A box of the permuted cube. Each element of the cube holds its own index."""
    steps = [extent ** (2 - axis) * (1 - 1j) for axis in perm]
    return np.asarray(sum(index * step for index, step in zip(np.ogrid[box], steps, strict=True)))


@contextmanager
def peers(case: Case, extent: int, x: Array, y: Array) -> Iterator[Contenders]:
    if Pencil is None:
        yield {}
        return
    subcomms = Subcomm(COMM, case.src_grid())
    before = Pencil(subcomms, (extent,) * 3, case.split_after)
    after = before.pencil(case.split_before)
    transfer = before.transfer(after, x.dtype)
    between = np.zeros(after.subshape, x.dtype)

    def with_numpy() -> None:
        transfer.forward(x, between)
        np.copyto(y, between.transpose(case.perm))

    def with_restride() -> None:
        transfer.forward(x, between)
        rs.permute_copy(between, case.perm, out=y)

    if case.perm == (0, 1, 2):
        yield {PEER: lambda: transfer.forward(x, y)}
    else:
        yield {PEER: with_numpy, PEER_WITH_OURS: with_restride}
    transfer.destroy()
    subcomms.destroy()


def race(contenders: Contenders, rounds: int) -> dict[str, float]:
    """The best time of each, over interleaved rounds. A round lasts until its slowest rank ends."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            COMM.Barrier()
            start = time.perf_counter()
            run()
            best[name] = min(best[name], COMM.allreduce(time.perf_counter() - start, MPI.MAX))
    return best


def measure(case: Case, extent: int, rounds: int, scratch: int | None) -> dict[str, float]:
    with mpi.Plan(
        (extent,) * 3,
        case.perm,
        np.complex128,
        src_grid=case.src_grid(),
        dst_grid=case.dst_grid(),
        max_scratch_bytes=scratch,
    ) as plan:
        x = cube_part(plan.src_box, extent, (0, 1, 2))
        expected = cube_part(plan.dst_box, extent, case.perm)
        y = np.empty_like(expected)
        with peers(case, extent, x, y) as others:
            contenders = {OURS: lambda: plan(x, out=y), **others}
            for name, run in contenders.items():
                y.fill(-1)
                run()
                if not np.array_equal(y, expected):
                    raise AssertionError(f"{name} gave a wrong result for {case}")
            column = COMM.Split(COMM.rank % COLUMNS)
            best = race({**contenders, BARE: lambda: column.Alltoall(x, y)}, rounds)
            column.Free()
            return best


def show(*cells: str) -> None:
    if COMM.rank == 0:
        print("".join(f"{cell:<20}" for cell in cells).rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times distributed transposes of a cube.")
    parser.add_argument("--extent", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--max-scratch-bytes", type=int)
    arguments = parser.parse_args()
    if arguments.extent < 1 or arguments.extent % COMM.size != 0 or arguments.rounds < 1:
        parser.error("--extent must be a multiple of the number of ranks, and --rounds positive")

    rs.set_num_threads(1)  # As the peers: one thread for each rank.
    crowded = COMM.Split_type(MPI.COMM_TYPE_SHARED).size > (os.cpu_count() or 1)
    show(f"{arguments.extent}^3 complex128 on {ROWS} x {COLUMNS} ranks; fft is mpi4py-fft.")
    show("In brackets, each time over restride's." + crowded * " There are more ranks than cores!")
    show("split axis, perm", OURS, PEER, PEER_WITH_OURS, BARE)
    for case in CASES:
        best = measure(case, arguments.extent, arguments.rounds, arguments.max_scratch_bytes)
        show(
            f"{case.split_before}->{case.split_after} {case.perm}",
            f"{best[OURS] * 1e3:.1f} ms",
            *(
                f"{best[name] * 1e3:.1f} ms ({best[name] / best[OURS]:.2f})"
                if name in best
                else "not run"
                for name in (PEER, PEER_WITH_OURS, BARE)
            ),
        )


if __name__ == "__main__":
    main()
