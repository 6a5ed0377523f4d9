"""A case's tensors, as users have them, and the check that a contender got them right."""

import ctypes
import importlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._cases import Case, Shape

Array = NDArray[Any]

# Tensors are filled by cycling through this many random values, at the speed of a copy. It is a
# prime, so that no tile or stride lines up with the cycle and hides a misplaced element.
_CYCLE = 65_521

# NumPy's comparisons build a temporary, and treat NaN and -0.0 as numbers.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


class NotRun(Exception):
    """Something is not installed, or does not offer the operation. The message says which."""


@contextmanager
def dropping_imaginary_parts() -> Iterator[None]:
    """Silences every contender's warning of that."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        warnings.filterwarnings("ignore", "Casting complex values")  # PyTorch's.
        yield


def dtype_of(name: str) -> np.dtype[Any]:
    if name == "bfloat16" or name.startswith("float8"):
        try:
            importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
        except ImportError:
            raise NotRun(f"{name} arrays need ml_dtypes") from None
    return np.dtype(name)


@cache
def _values(name: str, narrow: bool) -> Array:
    """Values on whose conversion all libraries agree: in the range of int16, or if `narrow` of
    every dtype, and not near 0."""
    rng = np.random.default_rng(0)
    dtype = dtype_of(name)
    if name in ("bool", "uint8"):
        whole: Array = rng.integers(*((0, 2) if name == "bool" else (1, 255)), _CYCLE, dtype)
        return whole
    real, imag = rng.uniform(1, 120 if narrow else 8000, (2, _CYCLE))
    # Some libraries round to float32 on the way to 16 bits, which matters if that makes a tie.
    single = real.astype(np.float32)
    real = np.where(single.view(np.uint32) & 0xFFF, real, single)
    if not narrow:
        real, imag = (real, imag) * rng.choice((-1, 1), (2, _CYCLE))
    values: Array = (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
    return values


def fill(arrays: Sequence[Array], start: int = 0, narrow: bool = False) -> None:
    """Fills contiguous arrays of one dtype with values that depend only on `start`."""
    values = _values(arrays[0].dtype.name, narrow)
    for array in arrays:
        rest = array.reshape(-1)
        while rest.size:
            piece = values[start : start + rest.size]
            rest[: piece.size] = piece
            rest = rest[piece.size :]
            start = (start + piece.size) % _CYCLE


def poison(arrays: Sequence[Array]) -> None:
    """Sets every bit of contiguous arrays, so that an element that is not written shows."""
    for array in arrays:
        ctypes.memset(array.ctypes.data, 0xFF, array.nbytes)


def same_bits(found: Sequence[Array], expected: Sequence[Array]) -> bool:
    """True if the arrays are all in C order, and equal in shape, dtype and every bit."""
    return len(found) == len(expected) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype)
        and a.flags.c_contiguous
        and b.flags.c_contiguous
        and _memcmp(a.ctypes.data, b.ctypes.data, a.nbytes) == 0
        for a, b in zip(found, expected, strict=True)
    )


def sources(shapes: Sequence[Shape], dtype: str) -> list[Array]:
    """One allocation for each tensor, aligned only as NumPy aligns it."""
    arrays = [np.empty(shape, dtype_of(dtype)) for shape in shapes]
    fill(arrays)
    return arrays


class Buffers:
    """The sources and the destinations of a case.

    With `baseline`, those of the case's baseline, it uses the same memory where it can: where pages
    happen to lie changes a time by more than scaling does.
    """

    def __init__(
        self, case: Case, baseline: "Buffers | None" = None, srcs: list[Array] | None = None
    ) -> None:
        self.case = case
        dtype = dtype_of(case.dst_dtype)
        given = baseline.srcs if baseline else srcs
        self.srcs: list[Array] = given or sources(case.shapes, case.src_dtype)
        self.views = [src.transpose(case.perm) for src in self.srcs]
        self.dsts: list[Array] = (
            baseline.dsts
            if baseline and baseline.case.dst_dtype == case.dst_dtype
            else [np.empty(view.shape, dtype) for view in self.views]
        )
        self.reset()

    def reset(self) -> None:
        """Puts the destinations in the state from which one run gives the expected result."""
        if self.case.beta:
            fill(self.dsts, start=_CYCLE // 2)
        else:
            poison(self.dsts)


class Data(Buffers):
    """The same, with the right result."""

    def __init__(self, case: Case, baseline: Buffers | None = None) -> None:
        super().__init__(case, baseline)
        dtype = dtype_of(case.dst_dtype)
        self.expected = [view.astype(dtype, order="C") for view in self.views]
        if case.scales:
            for result, dst in zip(self.expected, self.dsts, strict=True):
                result *= case.alpha
                if case.beta:
                    result += case.beta * dst

    def is_right(self) -> bool:
        return same_bits(self.dsts, self.expected)
