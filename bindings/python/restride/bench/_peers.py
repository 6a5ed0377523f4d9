"""The libraries that users would call otherwise, each in every way that may be its fastest."""

import ctypes
import importlib
import os
import sys
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ._cases import Case, fuse
from ._data import Array, Data, NotRun
from ._timing import Timer, timed

Variants = Iterator[tuple[str, Timer]]

# One thread cannot win with tensors of this many bytes, and trying it would take long.
_ALWAYS_THREADED = 4 << 20


class Peer(Protocol):
    version: str

    def variants(self, data: Data, threads: int) -> Variants:
        """Ways to run the case on at most that many threads. It may raise NotRun."""
        ...


def _cuts(sizes: Sequence[int], parts: int) -> list[int]:
    """The indices that cut a list of tensors into parts of about equal size, with 0 and the end."""
    ends = list(accumulate(sizes))
    middles = [end - size / 2 for end, size in zip(ends, sizes, strict=True)]
    return [bisect_left(middles, ends[-1] * part / parts) for part in range(parts)] + [len(sizes)]


def _threadings(case: Case, threads: int) -> Iterator[tuple[str, int, int]]:
    """A name, the number of threads across the tensors, and the number within each."""
    count = len(case.shapes)
    if threads == 1 or case.footprint / count < _ALWAYS_THREADED:
        yield "one thread", 1, 1
    if threads > 1:
        yield "threads within", 1, threads
        if count > 1:
            yield "threads across", threads, 1


@cache
def _pool(workers: int, initializer: Callable[[], None] | None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, initializer=initializer)


def _side_by_side(
    jobs: Sequence[Callable[[], None]], initializer: Callable[[], None] | None = None
) -> Timer:
    """Times jobs that each have a thread. The first has the caller's."""
    first, *others = jobs
    if not others:
        return timed(first)
    pool = _pool(len(others), initializer)

    def run() -> None:
        futures = [pool.submit(job) for job in others]
        first()
        for future in futures:
            future.result()

    return timed(run)


class NumPy:
    """np.copyto releases the GIL, so Python's threads serve it."""

    version = np.__version__

    def variants(self, data: Data, threads: int) -> Variants:
        case = data.case
        pairs = list(zip(data.dsts, data.views, strict=True))
        for name, across, within in _threadings(case, threads):
            if within == 1:
                shares = [pairs[a:b] for a, b in pairwise(_cuts(case.sizes, across))]
            elif case.footprint >= _ALWAYS_THREADED:
                shares = self._sliced(pairs, within)
            else:
                continue
            yield name, _side_by_side([self._job(share, case) for share in shares])

    @staticmethod
    def _sliced(pairs: list[tuple[Array, Array]], parts: int) -> list[list[tuple[Array, Array]]]:
        """Each thread takes a slice of every large tensor. The first takes the small ones too."""
        shares: list[list[tuple[Array, Array]]] = [[] for _ in range(parts)]
        for dst, src in pairs:
            if dst.nbytes * parts < _ALWAYS_THREADED // 16:
                shares[0].append((dst, src))
                continue
            even = (a for a, n in enumerate(dst.shape) if n % parts == 0 or n >= 8 * parts)
            axis = next(even, 0)
            dsts, srcs = (np.array_split(x, parts, axis) for x in (dst, src))
            for share, pair in zip(shares, zip(dsts, srcs, strict=True), strict=True):
                share.append(pair)
        return shares

    @staticmethod
    def _job(pairs: list[tuple[Array, Array]], case: Case) -> Callable[[], None]:
        copyto, multiply, add = np.copyto, np.multiply, np.add
        alpha, beta = case.alpha, case.beta

        def copy() -> None:
            for dst, src in pairs:
                copyto(dst, src, "unsafe")

        def scale() -> None:
            for dst, src in pairs:
                copyto(dst, src)  # Ufuncs are slower at permuting than this and a second pass.
                multiply(dst, alpha, dst)

        if not beta:
            return scale if case.scales else copy
        scratch = np.empty(max((dst.size for dst, _ in pairs), default=0), case.dst_dtype)
        triples = [(dst, src, scratch[: dst.size].reshape(dst.shape)) for dst, src in pairs]

        def update() -> None:
            for dst, src, term in triples:
                copyto(term, src)
                multiply(term, alpha, term)
                multiply(dst, beta, dst)
                add(dst, term, dst)

        return update


def _module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise NotRun("not installed") from None


class OpenCV:
    def __init__(self) -> None:
        self.cv2 = _module("cv2")
        self.version = str(self.cv2.__version__)

    def variants(self, data: Data, threads: int) -> Variants:
        return iter(())  # It takes part in `normalise` alone.


class PyTorch:
    """It works on the very buffers that the others do."""

    def __init__(self) -> None:
        self.torch = _module("torch")
        self.version = str(self.torch.__version__)

    def tensor(self, array: Array) -> Any:
        if array.dtype.type.__module__ == "ml_dtypes":
            bits = self.torch.from_numpy(array.view(f"i{array.itemsize}"))
            return bits.view(getattr(self.torch, array.dtype.name))
        return self.torch.from_numpy(array)

    def on_threads(self, threads: int, timer: Timer) -> Timer:
        def run(repeats: int) -> float:
            self.torch.set_num_threads(threads)
            return timer(repeats)

        return run

    def variants(self, data: Data, threads: int) -> Variants:
        case = data.case
        dsts, srcs = ([self.tensor(x) for x in arrays] for arrays in (data.dsts, data.views))
        for name, across, within in _threadings(case, threads):
            spans = [(a, b) for a, b in pairwise(_cuts(case.sizes, across)) if a < b]
            jobs = [self.job(dsts[a:b], srcs[a:b], case) for a, b in spans]
            yield name, self.on_threads(within, _side_by_side(jobs, self._start_worker))

    def _start_worker(self) -> None:
        self.torch.set_num_threads(1)  # OpenMP keeps a count for each calling thread.

    def job(self, dsts: list[Any], srcs: list[Any], case: Case) -> Callable[[], None]:
        if not case.scales:
            return partial(self.torch._foreach_copy_, dsts, srcs)
        pairs = list(zip(dsts, srcs, strict=True))
        mul = self.torch.mul
        # A Python number would be wrapped in a tensor at every call.
        alpha, beta = (self.torch.tensor(x, dtype=dsts[0].dtype) for x in (case.alpha, case.beta))

        def scale() -> None:
            for dst, src in pairs:
                mul(src, alpha, out=dst)

        def update() -> None:
            for dst, src in pairs:
                dst.mul_(beta).add_(src, alpha=case.alpha)

        return update if case.beta else scale


def _library(name: str) -> ctypes.CDLL:
    paths = (Path(folder, f"restride_peer_{name}.so") for folder in sys.path)
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise NotRun("not built; `make bench` builds it where it is installed")
    try:
        return ctypes.CDLL(str(path.resolve()))
    except OSError as error:
        raise NotRun(str(error)) from None


class PlainLoop:
    """Nested loops over the fused axes of float64 blocks: bench/loop.cc."""

    version = ""
    _MOST_AXES = 8

    def __init__(self) -> None:
        self._copy = _library("loop").copy_blocks
        self._copy.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int

    def variants(self, data: Data, threads: int) -> Variants:
        return iter(())  # It takes part in `blocks` alone.

    def timer(self, pairs: Sequence[tuple[Array, Array]], threads: int) -> Timer:
        """For destinations and sources of one shape each."""
        table = np.zeros((len(pairs), 1 + self._MOST_AXES, 3), np.int64)
        for block, (dst, src) in zip(table, pairs, strict=True):
            axes: list[tuple[int, int, int]] = []
            for extent, read, written in zip(dst.shape, src.strides, dst.strides, strict=True):
                if extent == 1:
                    continue
                continues = axes and axes[-1][1:] == (extent * read // 8, extent * written // 8)
                axes.append((extent * (axes.pop()[0] if continues else 1), read // 8, written // 8))
            axes[:0] = [(1, 0, 0)] * (2 - len(axes))
            block[: 1 + len(axes)] = (src.ctypes.data, dst.ctypes.data, len(axes)), *axes
        return timed(
            partial(self._copy, table.ctypes.data_as(ctypes.c_void_p), len(table), threads)
        )


class Native:
    """A C++ library behind the interface of bench/peer.h, built by `make bench`."""

    def __init__(self, name: str) -> None:
        self._lib = _library(name)
        pointer, integer, text = ctypes.c_void_p, ctypes.c_int64, ctypes.c_char_p
        real = ctypes.c_double
        self._lib.peer_version.restype = text
        self._lib.peer_plan.restype = pointer
        self._lib.peer_plan.argtypes = pointer, pointer, integer, integer, text, text, real, real
        self._lib.peer_time.restype = real
        self._lib.peer_time.argtypes = pointer, integer
        self._lib.peer_free.argtypes = (pointer,)
        self.version: str = self._lib.peer_version().decode()

    def variants(self, data: Data, threads: int) -> Variants:
        case = data.case
        fused = {shape: fuse(shape, case.perm) for shape in set(case.shapes)}
        table: list[int] = []
        for src, dst in zip(data.srcs, data.dsts, strict=True):
            shape, perm = fused[src.shape]
            table += [src.ctypes.data, dst.ctypes.data, len(shape), *shape, *perm]
        items = np.array(table, np.int64)
        operation = case.src_dtype.encode(), case.dst_dtype.encode(), case.alpha, case.beta
        for name, across, within in _threadings(case, threads):
            cuts = np.array(_cuts(case.sizes, across), np.int64)
            plan = self._lib.peer_plan(
                items.ctypes.data, cuts.ctypes.data, across, within, *operation
            )
            if not plan:
                raise NotRun("does not offer this case")
            timer = partial(self._lib.peer_time, plan)
            weakref.finalize(timer, self._lib.peer_free, plan)
            yield name, timer


# PyTorch comes before the C++ libraries, which then share the OpenMP runtime that it brings.
PEERS: dict[str, Callable[[], Peer]] = {
    "NumPy": NumPy,
    "PyTorch": PyTorch,
    "oneDNN": partial(Native, "onednn"),
    "Eigen": partial(Native, "eigen"),
    "HPTT": partial(Native, "hptt"),
    "OpenCV": OpenCV,
    "loop": PlainLoop,
}


def load(names: Sequence[str]) -> tuple[dict[str, Peer], dict[str, str]]:
    """The peers that are there, and for each of the others the reason why not."""
    # Idle OpenMP threads spin long enough to bridge two tensors, but not into the next contender's
    # time: for at most 1 ms in LLVM's and Intel's runtimes, and about 0.3 ms in GCC's.
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    found, absent = {}, {}
    for name, make in PEERS.items():
        if name in names:
            try:
                found[name] = make()
            except NotRun as reason:
                absent[name] = str(reason)
    return found, absent
