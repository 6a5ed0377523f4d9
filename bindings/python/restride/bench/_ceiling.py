"""The yardsticks: plain copies that read and write as many bytes as a case, at their very best."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ._ceilings import Copier
from ._data import Array, fill, poison, same_bits
from ._timing import Entry, Timer, audition

# How many parts a thread copies side by side, and how many bytes ahead it prefetches.
_MEMCPY = {"memcpy": (0, 0)}
_STREAMING = {
    "streaming": (1, 0),
    "streaming, prefetch": (1, 1024),
    "streaming, 2 ways": (2, 0),
    "streaming, 4 ways": (4, 0),
    "streaming, 4 ways, prefetch": (4, 512),
}
# Above this many bytes, waking threads costs next to nothing, and one thread cannot win.
_ONE_THREAD_BYTES = 8 << 20
_HUGE_PAGE = 2 << 20

_copier = cache(Copier)


def _aligned(size: int) -> Array:
    """The allocation is large enough that NumPy asks for huge pages."""
    memory = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    start = -memory.ctypes.data % _HUGE_PAGE
    return memory[start : start + size]


class FlatCopy:
    """Copies the bytes of each contiguous source into its destination, in the order they have."""

    def __init__(self, dsts: Sequence[Array], srcs: Sequence[Array]) -> None:
        self._dsts, self._srcs = ([x.reshape(-1).view(np.uint8) for x in xs] for xs in (dsts, srcs))
        pairs = list(zip(self._dsts, self._srcs, strict=True))
        if any(dst.size != src.size for dst, src in pairs):
            raise ValueError("each source and its destination must have the same size")
        self._table = np.array(
            [(d.ctypes.data, s.ctypes.data, s.size) for d, s in pairs], np.uint64
        )

    def reset(self) -> None:
        poison(self._dsts)

    def is_right(self) -> bool:
        return same_bits(self._dsts, self._srcs)

    def timer(self, threads: int, ways: int, prefetch: int) -> Timer:
        return lambda repeats: _copier(threads).time(self._table, ways, prefetch, repeats)

    def entries(self, threads: int) -> list[Entry]:
        """memcpy and the best streaming copies, checked and ready for the rounds."""
        memcpy, streaming = (self._variants(ways, threads) for ways in (_MEMCPY, _STREAMING))
        return audition(memcpy, self) + audition(streaming, self)

    def _variants(
        self, methods: dict[str, tuple[int, int]], threads: int
    ) -> Iterator[tuple[str, Timer]]:
        for name, method in methods.items():
            yield name, self.timer(threads, *method)
            if threads > 1 and self._table[:, 2].sum() <= _ONE_THREAD_BYTES:
                yield f"{name}, one thread", self.timer(1, *method)


class Ceiling(FlatCopy):
    """A copy from one flat, aligned buffer to another, whatever the case's own buffers are."""

    # All ceilings use the start of these, since fresh pages cost more than a case's rounds.
    _buffers = _aligned(0), _aligned(0)

    def __init__(self, traffic: int) -> None:
        size = traffic // 2
        if size > self._buffers[0].size:
            Ceiling._buffers = _aligned(size + size // 8), _aligned(size + size // 8)
            fill(self._buffers[:1])
        src, dst = (buffer[:size] for buffer in self._buffers)
        super().__init__([dst], [src])
