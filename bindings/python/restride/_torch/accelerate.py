"""Sends PyTorch's own copies through restride, where that is faster and changes no bit."""

import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .. import _core
from .linear import Tensors, is_tracked
from .tensors import needs_operator

# Below this, deciding takes as long as PyTorch's copy.
_LEAST_BYTES = 256 << 10
# From here a fresh result gets huge pages, which saves more time than the copy takes.
_LEAST_FRESH_BYTES = 4 << 20

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# PyTorch rounds the casts that are left out twice, or leaves their result to the compiler.
_SAME_VALUES = {
    *itertools.product(_INTEGERS, (*_INTEGERS, torch.float32, torch.float64)),
    *itertools.product(_INTEGERS[:3], _FLOATS),
    *itertools.product(_FLOATS[:3], _FLOATS),
    (torch.float64, torch.float32),
    *((dtype, dtype) for dtype in (torch.float64, torch.complex64, torch.complex128)),
}


def _is_ordinary(x: Any) -> bool:
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.layout is torch.strided
        and not (x.is_nested or x.is_conj() or x.is_neg() or x._is_zerotensor())
        and not (needs_operator(x) or is_tracked(x))
    )


def _is_large(xs: Sequence[Any]) -> bool:
    return all(map(_is_ordinary, xs)) and sum(x.nbytes for x in xs) >= _LEAST_BYTES


def _innermost_axis(x: torch.Tensor) -> int | None:
    moving = [axis for axis in range(x.ndim) if x.shape[axis] > 1 and x.stride(axis) > 0]
    return min(moving, key=x.stride, default=None)


def _transposes(dst: torch.Tensor, src: torch.Tensor) -> bool:
    return dst.shape == src.shape and _innermost_axis(dst) != _innermost_axis(src)


def _copied(dsts: Tensors, srcs: Tensors, fresh: torch.Tensor | None = None) -> bool:
    """False if the copy is PyTorch's to make. `fresh` is the new tensor that holds the `dsts`."""
    pairs = list(zip(dsts, srcs, strict=True))
    if not all((src.dtype, dst.dtype) in _SAME_VALUES for dst, src in pairs):
        return False
    if fresh is None or fresh.nbytes < _LEAST_FRESH_BYTES:
        if sum(src.nbytes for dst, src in pairs if _transposes(dst, src)) < _LEAST_BYTES:
            return False
    else:
        _core.prepare_fresh(fresh)
    rounded = [dst for dst, src in pairs if src.is_floating_point() and src.dtype != dst.dtype]
    if rounded and sys.float_info.min / 2 == 0:  # torch.set_flush_denormal(True)
        return False
    try:
        _core.foreach_copy(dsts, srcs, 1, 0, False, None, None, None, None, "trunc", None)
    except ValueError:  # Nothing is written yet, and PyTorch has its own words for this.
        return False
    # The bits of a converted NaN depend on which of PyTorch's loops it falls into.
    return not any(dst.sum().isnan() for dst in rounded)


def _converted(x: Any, dtype: torch.dtype, memory_format: torch.memory_format | None) -> Any:
    y = torch.empty_like(x, dtype=dtype, device="cpu", memory_format=memory_format)
    return y if _copied([y], [x], y) else None


def _contiguous(x: Any, *, memory_format: Any = torch.contiguous_format) -> Any:
    if memory_format is torch.preserve_format or x.is_contiguous(memory_format=memory_format):
        return None
    return _converted(x, x.dtype, memory_format)


def _clone(x: Any, *, memory_format: Any = None) -> Any:
    return _converted(x, x.dtype, memory_format)


def _to(x: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    if device is not None and device != x.device:
        return None
    if dtype in (None, x.dtype) and not copy:
        # Whether this copies at all follows a rule of PyTorch's, which a corner shows.
        corner = _corner(x)
        if corner.to(memory_format=memory_format) is corner:
            return None
    return _converted(x, dtype or x.dtype, memory_format)


def _to_dtype(dtype: torch.dtype) -> Callable[..., Any]:
    return lambda x, *, memory_format=None: _to(x, dtype, memory_format=memory_format)


def _corner(x: torch.Tensor) -> torch.Tensor:
    """A few elements, with the same strides and the same extents of 1."""
    return x[(slice(2),) * x.ndim]


def _stack(xs: Any, dim: int = 0) -> Any:
    if any((x.shape, x.dtype) != (xs[0].shape, xs[0].dtype) for x in xs):
        return None
    sample = torch.stack([_corner(x) for x in xs], dim)
    if sample.stride() != sample.new_empty(sample.shape).stride():  # Channels last.
        return None
    shape = list(xs[0].shape)
    shape.insert(dim % sample.ndim, len(xs))
    y = sample.new_empty(shape)
    return y if _copied(list(y.detach().unbind(dim)), list(xs), y) else None


def _foreach_copy(dsts: Any, srcs: Any, non_blocking: bool = False) -> Any:
    if len(dsts) != len(srcs) or not all(map(_is_ordinary, srcs)):
        return None
    if any(x.is_inference() for x in dsts) and not torch.is_inference_mode_enabled():
        return None
    if any(src.ndim > dst.ndim for dst, src in zip(dsts, srcs, strict=True)):
        return None
    # PyTorch copies one after another, and element by element, which shows if memory is shared.
    reach = 0
    for start, size in sorted((s.data_ptr(), s.nbytes()) for s in _storages(dsts, srcs)):
        if start < reach:
            return None
        reach = start + size
    return dsts if _copied(list(dsts), list(srcs)) else None


def _storages(dsts: Tensors, srcs: Tensors) -> list[torch.UntypedStorage]:
    """That of each destination, and each one of the sources' once."""
    read = {src.untyped_storage().data_ptr(): src.untyped_storage() for src in srcs}
    return [dst.untyped_storage() for dst in dsts] + list(read.values())


def _copy(dst: Any, src: Any, non_blocking: bool = False) -> Any:
    return None if _foreach_copy([dst], [src]) is None else dst


# Each returns None for a call that it leaves to PyTorch.
_TAKEN: dict[object, Callable[..., Any]] = {
    torch.Tensor.contiguous: _contiguous,
    torch.Tensor.clone: _clone,
    torch.clone: _clone,
    torch.Tensor.to: _to,
    torch.Tensor.half: _to_dtype(torch.float16),
    torch.Tensor.bfloat16: _to_dtype(torch.bfloat16),
    torch.Tensor.float: _to_dtype(torch.float32),
    torch.Tensor.double: _to_dtype(torch.float64),
    torch.Tensor.copy_: _copy,
    torch.stack: _stack,
    torch._foreach_copy_: _foreach_copy,
}


class Accelerate(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        taken = None if torch.compiler.is_compiling() else _TAKEN.get(func)
        if taken and args and _is_large(args[0] if type(args[0]) in (list, tuple) else args[:1]):
            try:
                result = taken(*args, **kwargs)
            except (RuntimeError, TypeError):  # Arguments that only PyTorch takes, or refuses.
                result = None
            if result is not None:
                return result
        return func(*args, **kwargs)
