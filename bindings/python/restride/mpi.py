"""Permutes a tensor that is spread over the ranks of an MPI communicator. Needs mpi4py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _core

try:
    from mpi4py import MPI
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "restride.mpi needs mpi4py: pip install mpi4py", name="mpi4py"
    ) from error

__all__ = ["Plan"]


class Plan:
    """A permute from one distribution over ranks to another, planned once and run many times.

    Each of 4 ranks has 64 rows of a matrix, and gets 128 rows of its transpose:

        with mpi.Plan((256, 512), (1, 0), "float64", src_grid=(4, 1), dst_grid=(4, 1)) as plan:
            y = plan(matrix[plan.src_box])    # equal to matrix.T[plan.dst_box]

    `shape` is that of the whole source. A grid gives the number of ranks along each axis, and
    `dst_grid` goes with the permuted shape. Ranks fill a grid in C order, and an axis is split as
    `numpy.array_split` splits it. `dtype` is the result's, `comm` is `MPI.COMM_WORLD` by default,
    and `max_scratch_bytes` bounds each rank's send and receive buffers together.

    Building and calling are collective. If any rank is given a bad argument, or the ranks
    disagree, every rank raises and none has written anything.
    """

    __slots__ = ("__weakref__", "_plan")

    def __init__(
        self,
        shape: Sequence[int],
        perm: Sequence[int],
        src_dtype: Any,
        *,
        src_grid: Sequence[int],
        dst_grid: Sequence[int],
        dtype: Any = None,
        comm: MPI.Intracomm | None = None,
        max_scratch_bytes: int | None = None,
    ) -> None:
        self._plan = _core.DistPlan(
            _checked(comm), shape, perm, src_dtype, src_grid, dst_grid, dtype, max_scratch_bytes
        )

    @property
    def src_box(self) -> tuple[slice, ...]:
        """This rank's part of the whole source."""
        return self._plan.src_box

    @property
    def dst_box(self) -> tuple[slice, ...]:
        """This rank's part of the whole result."""
        return self._plan.dst_box

    def __call__(self, x: Any, *, out: Any = None, alpha: complex = 1, beta: complex = 0) -> Any:
        """Collective: this rank's part of `alpha * permute(x) + beta * out`.

        `x` and `out` are this rank's parts, in host memory and with any strides. Every rank passes
        the same `alpha` and `beta`.
        """
        return self._plan.run(x, out, alpha, beta)

    def inverse(self) -> Plan:
        """The way back: the inverse permutation, with grids and dtypes exchanged.

        Not collective. The two plans share a communicator and scratch memory, so only one of them
        runs at a time. Closing one leaves the other open.
        """
        inverse = object.__new__(type(self))
        inverse._plan = self._plan.inverse()
        return inverse

    def close(self) -> None:
        """Collective: frees the communicator and the scratch memory, unless an inverse has them."""
        self._plan.close()

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _checked(comm: object) -> MPI.Intracomm:
    """A rank with no usable communicator has no way to tell the others, so it raises alone."""
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise ValueError("mpi.Plan: MPI is not initialised")
    if comm is None:
        return MPI.COMM_WORLD
    if not isinstance(comm, MPI.Comm):
        raise TypeError(f"mpi.Plan: comm is {comm!r}; expected a communicator of mpi4py")
    if comm == MPI.COMM_NULL or comm.Is_inter():
        raise ValueError("mpi.Plan: comm must be an intracommunicator")
    return MPI.Intracomm(comm)
