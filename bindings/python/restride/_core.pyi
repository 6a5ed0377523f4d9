"""The types of the extension, which holds the docstrings."""

from collections.abc import Iterable, Sequence
from typing import (
    Any,
    Literal,
    SupportsComplex,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    final,
)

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
    def tuned(self, xs: Any, out: Any, *, seconds: float = 0.25) -> Plan: ...
    def explain(self, device: object = None) -> str: ...

class DistPlan:
    def __init__(
        self,
        comm: object,
        shape: object,
        perm: object,
        src_dtype: object,
        src_grid: object,
        dst_grid: object,
        dtype: object,
        max_scratch_bytes: object,
    ) -> None: ...
    @property
    def src_box(self) -> tuple[slice, ...]: ...
    @property
    def dst_box(self) -> tuple[slice, ...]: ...
    def run(self, x: object, out: object, alpha: object, beta: object) -> Any: ...
    def inverse(self) -> DistPlan: ...
    def close(self) -> None: ...

class profile:
    def __enter__(self) -> profile: ...
    def __exit__(self, *exception: object) -> None: ...
    @property
    def copies(self) -> int: ...
    @property
    def launches(self) -> int: ...
    @property
    def bytes(self) -> int: ...

class _DeviceCopier:
    def __init__(self, device: str) -> None: ...
    @property
    def name(self) -> str: ...
    def wait(self) -> None: ...
    def resize(self, bytes: int) -> int: ...
    def time(self, by_kernel: bool, repeats: int) -> float: ...

class _Copier:
    def __init__(self, threads: int) -> None: ...
    def time(self, table: NDArray[Any], ways: int, prefetch: int, repeats: int) -> float: ...

def _force(text: str) -> None: ...
def _profile() -> str: ...
def _survey(
    xs: list[Any], perm: _Perms, out: list[Any], alpha: bool, beta: bool
) -> tuple[list[float], list[tuple[str, str, dict[str, float]]]]: ...
def set_num_threads(n: SupportsIndex) -> None: ...
def get_num_threads() -> int: ...
def build_info() -> _BuildInfo: ...
def devices() -> list[str]: ...
def _permute_gradients(
    xs: list[Any], perm: _Perms, out: list[Any], alpha: _Scalars, conj: bool, /
) -> None: ...
def _use_torch_shortcut(wanted: bool, /) -> bool: ...

_Layout: TypeAlias = _Axes | str | None

class _GradFn:
    @property
    def name(self) -> str: ...

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def dim_order(self) -> tuple[int, ...]: ...
    def is_contiguous(self, layout: _Layout = None) -> bool: ...
    def permute(self, *axes: SupportsIndex | _Axes) -> Tensor: ...
    def transpose(self, a: SupportsIndex, b: SupportsIndex) -> Tensor: ...
    @property
    def T(self) -> Tensor: ...
    @property
    def mT(self) -> Tensor: ...
    def contiguous(self, layout: _Layout = None, *, stream: object = None) -> Tensor: ...
    def to(
        self,
        dtype: object = None,
        device: object = None,
        layout: _Layout = None,
        *,
        stream: object = None,
    ) -> Tensor: ...
    def clone(self, layout: _Layout = None, *, stream: object = None) -> Tensor: ...
    def numpy(self) -> NDArray[Any]: ...
    def __array__(self, dtype: object = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __bool__(self) -> bool: ...
    def __float__(self) -> float: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __add__(self, other: Any) -> Tensor: ...
    def __radd__(self, other: Any) -> Tensor: ...
    def __mul__(self, other: Any) -> Tensor: ...
    def __rmul__(self, other: Any) -> Tensor: ...
    def __matmul__(self, other: Any) -> Tensor: ...
    def __rmatmul__(self, other: Any) -> Tensor: ...
    def sum(self) -> Tensor: ...
    @property
    def requires_grad(self) -> bool: ...
    @property
    def is_leaf(self) -> bool: ...
    @property
    def grad_fn(self) -> _GradFn | None: ...
    grad: Tensor | None
    def detach(self) -> Tensor: ...
    def backward(self, gradient: Any = None, create_graph: bool = False) -> None: ...

def empty_permuted(
    shape: SupportsIndex | _Axes,
    physical_layout: _Axes | str,
    *,
    dtype: object = "float32",
    device: object = "cpu",
    requires_grad: bool = False,
) -> Tensor: ...
def empty(
    shape: SupportsIndex | _Axes,
    *,
    layout: _Layout = None,
    dtype: object = "float32",
    device: object = "cpu",
    requires_grad: bool = False,
) -> Tensor: ...
def zeros(
    shape: SupportsIndex | _Axes,
    *,
    layout: _Layout = None,
    dtype: object = "float32",
    device: object = "cpu",
    requires_grad: bool = False,
) -> Tensor: ...
def empty_like(
    x: Any,
    *,
    layout: _Layout = None,
    dtype: object = None,
    device: object = None,
    requires_grad: bool = False,
) -> Tensor: ...
def asarray(x: Any, *, requires_grad: bool = False) -> Tensor: ...
def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Any = None,
    create_graph: bool = False,
) -> tuple[Tensor, ...]: ...
def graph_dot(t: Tensor) -> str: ...
def contiguous(
    x: Any, *, layout: _Layout = None, dtype: object = None, stream: object = None
) -> Any: ...
def rearrange(
    x: Any,
    pattern: str,
    *,
    dtype: object = None,
    stream: object = None,
    **axis_sizes: SupportsIndex,
) -> Any: ...
def batched_rearrange(
    xs: Iterable[Any],
    pattern: str,
    *,
    dtype: object = None,
    stream: object = None,
    **axis_sizes: SupportsIndex,
) -> list[Any]: ...
def _set_grad_enabled(enabled: bool, /) -> bool: ...
