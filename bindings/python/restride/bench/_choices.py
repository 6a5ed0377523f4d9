"""Restride's own choices on the CPU, forced one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import restride as rs

from .._core import force, survey
from ._data import Buffers
from ._timing import Timer, timed


@dataclass(frozen=True)
class Choice:
    forcing: str  # As --force takes it.
    description: str
    blend: list[float]  # The weight of each level's costs.
    counts: dict[str, float]


@contextmanager
def forced(forcing: str) -> Iterator[None]:
    """Holds for the plans that are bound, run or explained for the first time inside the block."""
    force(forcing)
    try:
        yield
    finally:
        force("")


def bound(data: Buffers, forcing: str = "") -> tuple[Timer, Callable[[], str]]:
    """A timer for a bound plan, and its explain()."""
    case = data.case
    with forced(forcing):
        plan = rs.Plan(data.srcs, case.perm, out=data.dsts)
        run = plan.bind(data.srcs, data.dsts)
    call = partial(run, alpha=case.alpha, beta=case.beta) if case.scales else run
    return timed(call), plan.explain


def choices(data: Buffers, forcing: str = "") -> list[Choice]:
    """Every method, size and policy that suits the case, as far as `forcing` leaves them open."""
    case = data.case
    with forced(forcing):
        blend, found = survey(data.srcs, case.perm, data.dsts, case.alpha != 1, case.beta != 0)
    return [Choice(text, description, blend, counts) for text, description, counts in found]
