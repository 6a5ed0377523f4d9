"""The types of the extension, which holds the docstrings."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsComplex, SupportsFloat, SupportsIndex, TypeAlias, TypedDict

from numpy.typing import NDArray

from ._blocks import Block

# A tensor is typed as Any: PyTorch and CuPy are optional, and a result's dtype may differ.
_Axes: TypeAlias = Sequence[SupportsIndex] | NDArray[Any]
_Perms: TypeAlias = _Axes | Sequence[_Axes]
_Scalar: TypeAlias = complex | SupportsFloat | SupportsComplex
_Scalars: TypeAlias = _Scalar | Sequence[_Scalar] | NDArray[Any]
_Strategy: TypeAlias = Literal["auto", "elementwise", "threadtile", "grouptile"] | str

class _BuildInfo(TypedDict):
    version: str
    simd: str
    backends: list[str]

def permute_copy(
    x: Any,
    perm: _Axes,
    *,
    out: Any = None,
    dtype: object = None,
    alpha: _Scalar = 1,
    beta: _Scalar = 0,
    conj: bool = False,
    stream: object = None,
) -> Any: ...
def batched_permute(
    xs: Iterable[Any],
    perm: _Perms,
    *,
    out: Sequence[Any] | None = None,
    dtype: object = None,
    alpha: _Scalars = 1,
    beta: _Scalars = 0,
    conj: bool = False,
    stream: object = None,
) -> list[Any]: ...
def foreach_copy(dsts: Iterable[Any], srcs: Iterable[Any], *, stream: object = None) -> None: ...

class BoundPlan:
    def __call__(
        self, alpha: _Scalars = 1, beta: _Scalars = 0, *, conj: bool = False, stream: object = None
    ) -> Any: ...

class Plan:
    def __init__(
        self,
        xs: Any,
        perm: _Perms,
        *,
        out: Any = None,
        dtype: object = None,
        strategy: _Strategy = "auto",
    ) -> None: ...
    @staticmethod
    def from_blocks(
        blocks: Block | Iterable[Block],
        perm: _Perms,
        src_dtype: object,
        *,
        dtype: object = None,
        strategy: _Strategy = "auto",
    ) -> Plan: ...
    def __call__(
        self,
        xs: Any,
        *,
        out: Any = None,
        alpha: _Scalars = 1,
        beta: _Scalars = 0,
        conj: bool = False,
        stream: object = None,
    ) -> Any: ...
    def bind(self, xs: Any, out: Any) -> BoundPlan: ...
    def explain(self, device: object = None) -> str: ...

class profile:
    def __enter__(self) -> profile: ...
    def __exit__(self, *exception: object) -> None: ...
    @property
    def copies(self) -> int: ...
    @property
    def launches(self) -> int: ...
    @property
    def bytes(self) -> int: ...

class _Copier:
    def __init__(self, threads: int) -> None: ...
    def time(
        self, dst: NDArray[Any], src: NDArray[Any], ways: int, prefetch: int, repeats: int
    ) -> float: ...

def set_num_threads(n: SupportsIndex) -> None: ...
def get_num_threads() -> int: ...
def build_info() -> _BuildInfo: ...
def devices() -> list[str]: ...
def _permute_gradients(
    xs: list[Any], perm: _Perms, out: list[Any], alpha: _Scalars, conj: bool, /
) -> None: ...
def _use_torch_shortcut(wanted: bool, /) -> bool: ...
