"""The functions that make a restride.Tensor."""

from __future__ import annotations

from typing import Any

from . import _core
from ._direct import direct
from ._tensor import Tensor
from ._types import Axes, Layout, Shape


def empty_permuted(
    shape: Shape,
    physical_layout: Axes | str,
    *,
    dtype: object = "float32",
    device: object = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """An uninitialised tensor whose axes lie in memory in any order.

    `physical_layout` lists them from outermost to innermost. The result is a leaf that owns its
    memory, with the strides that `torch.empty_permuted` gives.

    >>> t = rs.empty_permuted((2, 3, 5, 7), (0, 2, 3, 1))
    >>> t.shape, t.strides
    ((2, 3, 5, 7), (105, 1, 21, 3))
    """
    if physical_layout is None:
        raise TypeError("empty_permuted: physical_layout is None; expected a sequence of axes")
    return _core.make_tensor("empty_permuted", shape, physical_layout, dtype, device, requires_grad)


def empty(
    shape: Shape,
    *,
    layout: Layout = None,
    dtype: object = "float32",
    device: object = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """An uninitialised tensor.

    `layout` is a tuple of axes from outermost to innermost, or "contiguous", "fortran" or
    "channels_last".

    >>> rs.empty((2, 3), layout="fortran", dtype="int8").strides
    (1, 2)
    """
    return _core.make_tensor("empty", shape, layout, dtype, device, requires_grad)


def zeros(
    shape: Shape,
    *,
    layout: Layout = None,
    dtype: object = "float32",
    device: object = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """As `empty`, filled with zeros.

    >>> rs.zeros((2, 2), dtype="int32").numpy().tolist()
    [[0, 0], [0, 0]]
    """
    return _core.make_tensor("zeros", shape, layout, dtype, device, requires_grad)


@direct
def empty_like(
    x: Any,
    *,
    layout: Layout = None,
    dtype: object = None,
    device: object = None,
    requires_grad: bool = False,
) -> Tensor:
    """An uninitialised tensor with the shape of `x`, which is any kind of tensor.

    It is like `x` in whatever is None.

    >>> rs.empty_like(np.ones((2, 3)).T, dtype="float16")
    restride.Tensor(shape=(3, 2), dtype="float16", layout=(1, 0))
    """
    return _core.empty_like(x, layout, dtype, device, requires_grad)


@direct
def asarray(x: Any, *, requires_grad: bool = False) -> Tensor:
    """A Tensor that shares the memory of `x`, which is any kind of tensor.

    >>> x = np.zeros(2)
    >>> t = rs.asarray(x)
    >>> x[0] = 7
    >>> t.numpy().tolist()
    [7.0, 0.0]
    """
    return _core.asarray(x, requires_grad)
