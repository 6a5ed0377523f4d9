"""The `everyday` suite: seeded random views of any dtype, each copied by a one-shot call."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import EllipsisType

import numpy as np

import restride as rs

from ._cases import ITEMSIZE, Shape, spell
from ._data import Array, NotRun, dtype_of, fill, poison, same_bits
from ._peers import NumPy, Peer, PyTorch, Variants
from ._sweep import log_uniform
from ._timing import timed

_COMMON = ("uint8", "float16", "float32", "float32", "float64", "int64", "complex128")
# Bytes of the source and the destination together.
_SMALLEST, _LARGEST = 1 << 10, 64 << 20
_FAMILIES = ("dense", "slice", "step", "flip", "broadcast", "transpose", "mixed")


@dataclass(frozen=True)
class Axis:
    """One axis of a view, and how it was taken from an array in C order."""

    extent: int
    step: int = 1  # 0 broadcasts.
    margin: int = 0  # So many elements are left out at each end.

    @property
    def stored(self) -> int:
        return max(1, self.extent * abs(self.step)) + 2 * self.margin

    @property
    def index(self) -> slice:
        first, end = self.margin, self.stored - self.margin
        if self.step < 0:
            return slice(end - 1, first - 1 if first else None, self.step)
        return slice(first, end, self.step or 1)

    def __str__(self) -> str:
        step = {0: "b", 1: ""}.get(self.step, f":{self.step}")
        return f"{self.extent}{step}" + f"/{self.stored}" * (self.margin > 0)


@dataclass(frozen=True)
class View:
    """dst[...] = array[axes].transpose(perm), into a destination in C order."""

    number: int
    family: str
    axes: tuple[Axis, ...]
    perm: Shape
    src_dtype: str
    dst_dtype: str
    suite = "everyday"

    @property
    def name(self) -> str:
        words = [f"#{self.number:03} ({','.join(map(str, self.axes))})"]
        if list(self.perm) != sorted(self.perm):
            words.append(spell(self.perm))
        return " ".join([*words, "->".join(dict.fromkeys((self.src_dtype, self.dst_dtype)))])

    @property
    def traffic(self) -> int:
        count = math.prod(axis.extent for axis in self.axes)
        return count * (ITEMSIZE[self.src_dtype] + ITEMSIZE[self.dst_dtype])

    def source(self) -> tuple[Array, Array]:
        """The array in C order, and the view of it before its axes are permuted."""
        stored = np.empty([axis.stored for axis in self.axes], dtype_of(self.src_dtype))
        fill([stored], narrow=True)
        index: tuple[slice | EllipsisType, ...] = (*(axis.index for axis in self.axes), ...)
        taken, shape = stored[index], [axis.extent for axis in self.axes]
        # Not np.broadcast_to, since PyTorch warns of arrays that are read-only.
        strides = [s * (a.step != 0) for s, a in zip(taken.strides, self.axes, strict=True)]
        offset = taken.ctypes.data - stored.ctypes.data
        return stored, np.ndarray(shape, stored.dtype, stored.view(np.uint8), offset, strides)

    def prepare(self) -> "ViewData":
        return ViewData(self)


class ViewData:
    def __init__(self, view: View) -> None:
        self.stored, taken = view.source()
        self.src = taken.transpose(view.perm)
        self.dst = np.empty(self.src.shape, dtype_of(view.dst_dtype))
        self.expected = self.src.astype(self.dst.dtype, order="C")

    def reset(self) -> None:
        poison([self.dst])

    def is_right(self) -> bool:
        return same_bits([self.dst], [self.expected])

    def explain(self) -> str:
        return rs.Plan([self.src], range(self.src.ndim), out=[self.dst]).explain()

    def ours(self) -> Variants:
        yield "one-shot call", timed(partial(rs.foreach_copy, [self.dst], [self.src]))

    def theirs(self, peer: Peer, threads: int) -> Variants:
        if isinstance(peer, NumPy):
            yield "copyto", timed(partial(np.copyto, self.dst, self.src, "unsafe"))
        elif isinstance(peer, PyTorch):
            if min(self.src.strides) < 0:
                raise NotRun("has no negative strides")
            copy = partial(peer.tensor(self.dst).copy_, peer.tensor(self.src))
            yield "copy_", peer.on_threads(threads, timed(copy))


def _extents(rng: random.Random, count: float, rank: int) -> list[int]:
    """Some are as short as the channels of an image. The others share what is left."""
    extents = [rng.choice((2, 3, 3, 4, 5, 7, 8, 12)) for _ in range(rank)]
    long = [k for k in range(rank) if rng.random() < 0.7] or [rng.randrange(rank)]
    count /= math.prod(extent for k, extent in enumerate(extents) if k not in long)
    weights = [rng.uniform(0.3, 1) for _ in long]
    for i, k in enumerate(long):
        extents[k] = max(2, round(count ** (weights[i] / sum(weights[i:]))))
        count /= extents[k]
    return extents


def _view(rng: random.Random, number: int) -> View:
    family = _FAMILIES[number % len(_FAMILIES)]
    src = dst = rng.choice(_COMMON)
    if rng.random() < (0.8 if family == "dense" else 0.5):
        src, dst = rng.sample(list(ITEMSIZE), 2)
    count = log_uniform(rng, _SMALLEST, _LARGEST) / (ITEMSIZE[src] + ITEMSIZE[dst])
    rank = rng.choice((1, 2, 2, 3, 3, 4) if family in ("step", "flip") else (2, 2, 3, 3, 4, 5))
    extents = _extents(rng, count, rank)
    kinds = rng.sample(_FAMILIES[1:-1], rng.randint(2, 3)) if family == "mixed" else [family]

    def some_axes(kind: str) -> list[int]:
        return rng.sample(range(rank), rng.randint(1, min(2, rank))) if kind in kinds else []

    steps, margins, perm = [1] * rank, [0] * rank, list(range(rank))
    for k in some_axes("slice"):
        margins[k] = rng.randint(1, 1 + extents[k] // 4)
    for k in some_axes("step"):
        steps[k] = rng.choice((2, 2, 3, 4))
    for k in some_axes("flip"):
        steps[k] *= -1
    for k in some_axes("broadcast"):
        steps[k] = 0
    while "transpose" in kinds and perm == sorted(perm):
        rng.shuffle(perm)
    return View(number, family, tuple(map(Axis, extents, steps, margins)), tuple(perm), src, dst)


def everyday(seed: int, count: int) -> Iterator[View]:
    """The families come by turns. A larger count only adds to the list."""
    rng = random.Random(seed)
    return (_view(rng, number) for number in range(count))
