"""The process's settings and facts: threads, the build, devices and profiles."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, SupportsIndex, TypedDict

from . import _core


def set_num_threads(n: SupportsIndex) -> None:
    """Sets the most threads that one call on the CPU uses, its caller included."""
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """The most threads that one call on the CPU uses.

    The default is RESTRIDE_NUM_THREADS; else the number that PyTorch or the program's own OpenMP
    uses; else OMP_NUM_THREADS; else the usable cores.
    """
    return _core.get_num_threads()


class BuildInfo(TypedDict):
    version: str
    simd: str
    backends: list[str]


def build_info() -> BuildInfo:
    """The version, the instruction set in use ("none" without Highway) and the back ends.

    >>> sorted(rs.build_info())
    ['backends', 'simd', 'version']
    """
    info: BuildInfo = _core.build_info()
    return info


def devices() -> list[str]:
    """The names of the devices that work on this machine.

    >>> rs.devices()[0]
    'cpu'
    """
    return _core.devices()


class profile:
    """Counts the work that all threads do inside a `with` block.

    >>> xs = [np.ones((2, 3), np.float32)] * 10
    >>> with rs.profile() as p:
    ...     ys = rs.batched_permute(xs, (1, 0))
    >>> p.copies, p.launches, p.bytes
    (1, 0, 480)
    """

    _profile: _core.Profile | None = None

    def __enter__(self) -> profile:
        self._profile = _core.Profile()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._profile is not None:
            self._profile.stop()

    def _counts(self) -> tuple[int, int, int]:
        return (0, 0, 0) if self._profile is None else self._profile.counts()

    @property
    def copies(self) -> int:
        """Passes over memory: one for a whole batch."""
        return self._counts()[0]

    @property
    def launches(self) -> int:
        """GPU kernel launches."""
        return self._counts()[1]

    @property
    def bytes(self) -> int:
        """Bytes read plus bytes written."""
        return self._counts()[2]

    def __repr__(self) -> str:
        return "profile(copies={}, launches={}, bytes={})".format(*self._counts())


def accelerate() -> AbstractContextManager[Any]:
    """Inside `with accelerate():`, this thread's large copies in PyTorch go through restride.

    It takes `contiguous`, `clone`, `to`, `copy_`, `stack` and `_foreach_copy_` on the CPU, where
    restride is faster and gives PyTorch's own bits and strides. All else is left alone.
    """
    from ._torch.accelerate import Accelerate

    mode: AbstractContextManager[Any] = Accelerate()
    return mode
