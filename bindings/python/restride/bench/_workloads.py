"""The cases of every suite, as work for a GPU: arrays to upload, and the call to make there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import restride as rs

from .._core import strided
from ._cases import Case
from ._data import Array, Data
from ._everyday import View
from ._structures import Structure

DeviceCase = Case | Structure | View
Tensors = list[rs.Tensor]
Call = Callable[[], object]


@dataclass
class Workload:
    """All of its arrays are in C order, but for those in `pairs`."""

    srcs: list[Array]
    dsts: list[Array]  # As they are before a run.
    expected: list[Array]
    # Each destination and source, as views of one shape. They lie in the arrays of the same index,
    # or all in the first.
    pairs: Sequence[tuple[Array, Array]]
    # From sources and destinations on the device, and a strategy.
    make_call: Callable[[Tensors, Tensors, str], Call]
    alpha: float = 1.0
    beta: float = 0.0
    is_fresh: bool = False  # The call returns new results, and leaves the destinations alone.


def calls() -> list[Case]:
    """One-shot calls into new tensors, whose time is mostly the host's."""
    batches = (1, (8, 8)), (32, (8, 8)), (1, (2048, 2048)), (2000, (64, 64))
    return [Case("calls", f"{n}x({s[0]},{s[1]})", (s,) * n, (1, 0)) for n, s in batches]


def _batch(case: Case) -> Workload:
    def bound(srcs: Tensors, dsts: Tensors, strategy: str) -> Call:
        plan = rs.Plan(srcs, case.perm, out=dsts, strategy=strategy)
        return partial(plan.bind(srcs, dsts), case.alpha, case.beta)

    def one_shot(srcs: Tensors, dsts: Tensors, strategy: str) -> Call:
        return partial(rs.batched_permute, srcs, case.perm)

    data, is_fresh = Data(case), case.suite == "calls"
    pairs = list(zip(data.dsts, data.views, strict=True))
    make_call = one_shot if is_fresh else bound
    return Workload(
        data.srcs, data.dsts, data.expected, pairs, make_call, case.alpha, case.beta, is_fresh
    )


def _blocks(structure: Structure) -> Workload:
    def make_call(srcs: Tensors, dsts: Tensors, strategy: str) -> Call:
        return partial(data.plan, srcs[0], out=dsts[0])

    data = structure.prepare()
    data.reset()
    return Workload([data.src], [data.dst], [data.expected], data.views, make_call)


def _view(view: View) -> Workload:
    def make_call(srcs: Tensors, dsts: Tensors, strategy: str) -> Call:
        axes = list(zip(data.src.shape, data.src.strides, strict=True))
        src = strided(srcs[0], axes, data.src.ctypes.data - data.stored.ctypes.data)
        return partial(rs.foreach_copy, dsts, [src])

    data = view.prepare()
    data.reset()
    return Workload([data.stored], [data.dst], [data.expected], [(data.dst, data.src)], make_call)


def workload_of(case: DeviceCase) -> Workload:
    if isinstance(case, Case):
        return _batch(case)
    return _blocks(case) if isinstance(case, Structure) else _view(case)
