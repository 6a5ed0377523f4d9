"""The arguments of a call that goes to an operator, whose shapes may be symbols."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import _core
from .linear import Move, Tensors, is_tracked
from .values import NO_VALUES, Values


def is_listed(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value


def _lists_axes(value: Any) -> bool:
    """True if it has an entry for each tensor, and not a number for each axis."""
    return is_listed(value) and len(value) > 0 and (value[0] is None or is_listed(_plain(value[0])))


def _as_tensor(array: Any) -> torch.Tensor:
    """A copy. PyTorch takes no negative stride, swapped bytes or dtype of ml_dtypes."""
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array).clone()
    is_foreign = array.dtype.type.__module__ != "numpy"
    return torch.from_numpy(array.astype(np.float32 if is_foreign else array.dtype.type, order="C"))


class Call:
    """Parses for one call, and names it in its errors."""

    def __init__(self, name: str, stream: object, *values: Any) -> None:
        self.name, self.stream = name, stream
        self._device: torch.device | None = None
        scale, shift, block, rounding, saturate = self._values = values or NO_VALUES
        self.has_operands = scale is not None or shift is not None
        self.has_values = self.has_operands or (block, rounding, saturate) != NO_VALUES[2:]

    def tensors(self, values: Any, name: str) -> Tensors:
        if not is_listed(values):
            raise TypeError(f"{self.name}: {name} must be a list of tensors")
        for i, x in enumerate(values):
            if not isinstance(x, torch.Tensor):
                raise TypeError(
                    f"{self.name}: {name}[{i}] is a {type(x).__name__}, but this call is traced, "
                    "transformed, on meta or the record of a scale, and can hold PyTorch's tensors "
                    "only"
                )
            self._device = self._device or x.device
            if x.device != self._device:
                raise ValueError(
                    f"{self.name}: {name}[{i}] is on {x.device}, but the first source is on "
                    f"{self._device}; one call takes tensors of one device"
                )
            if self.stream is not None and (x.is_cuda or x.is_xpu):
                raise ValueError(
                    f"{self.name}: an operator takes no stream=; make it the current one"
                )
        return list(values)

    def rows(self, out: Any, count: int) -> Tensors:
        """A list of destinations, or those along the first axis of one."""
        if isinstance(out, torch.Tensor):
            out = [out[i] for i in range(len(out))]
        if len(out) != count:
            raise ValueError(f"{self.name}: there are {count} sources but {len(out)} destinations")
        return self.tensors(out, "out")

    def each(self, value: Any, count: int, name: str) -> list[Any]:
        value = _plain(value)
        if not is_listed(value):
            return [value] * count
        if len(value) != count:
            raise ValueError(f"{self.name}: {name} has {len(value)} values for {count} tensors")
        return list(value)

    def scalars(self, value: Any, count: int, name: str) -> list[complex]:
        for given in value if is_listed(value) else [value]:
            if is_tracked(given):
                raise RuntimeError(f"{self.name}: {name} requires a gradient; detach() it")
        return [complex(each) for each in self.each(value, count, name)]

    def perms(self, perm: Any, xs: Tensors) -> list[list[int]]:
        perm = _plain(perm)
        perms = self.each(perm, len(xs), "perm") if _lists_axes(perm) else [perm] * len(xs)
        return [
            self._perm(each, x.ndim, i) for i, (each, x) in enumerate(zip(perms, xs, strict=True))
        ]

    def _perm(self, perm: Any, rank: int, index: int) -> list[int]:
        axes = list(range(rank) if perm is None else map(operator.index, _plain(perm)))
        problem = f"{self.name}: perm {tuple(axes)} does not fit source {index}, of rank {rank}"
        if len(axes) == rank and not all(-rank <= axis < rank for axis in axes):
            raise IndexError(problem)
        if len(axes) != rank or len({axis % rank for axis in axes}) != rank:
            raise ValueError(problem)
        return [axis % rank for axis in axes]

    def dtype(self, dtype: Any, own: torch.dtype) -> torch.dtype:
        if dtype is None or isinstance(dtype, torch.dtype):
            return dtype or own
        found = getattr(torch, _core.dtype_name(dtype) or "", None)
        if found is None:
            raise TypeError(f"{self.name}: PyTorch has no {dtype}")
        return found

    def moves(
        self, perms: Sequence[Any], likes: Tensors, dtype: Any, alpha: Any, conj: Any
    ) -> list[Move]:
        """`likes` have the dtypes that None stands for."""
        count = len(likes)
        dtypes = self.each(dtype, count, "dtype")
        alphas, conjs = self.scalars(alpha, count, "alpha"), self.each(conj, count, "conj")
        moves = [
            Move(perms[i], self.dtype(dtypes[i], likes[i].dtype), alphas[i], bool(conjs[i]))
            for i in range(count)
        ]
        for i, move in enumerate(moves):
            is_inexact = move.dtype.is_floating_point or move.dtype.is_complex
            if move.alpha != 1 and not is_inexact and not self.has_operands:
                raise TypeError(
                    f"{self.name}: result {i} is {move.dtype}, and alpha needs a float or complex "
                    "one; pass that as dtype="
                )
        return moves

    def values(self, xs: Tensors, shapes: Sequence[Any], is_batched: bool) -> list[Values] | None:
        """For results of these shapes. None if the call has none."""
        if not self.has_values:
            return None
        scale, shift, block, rounding, saturate = self._values
        for name, given in ("scale", scale), ("shift", shift):
            if is_listed(given) and (not is_batched or len(given) != len(xs)):
                raise ValueError(
                    f"{self.name}: {name} is a list of {len(given)}, which means one for each "
                    "tensor; for one value for each channel, pass a tensor"
                )
        is_each = is_batched and _lists_axes(block)
        blocks = self.each(block, len(xs), "scale_block") if is_each else [block] * len(xs)
        found = []
        for i, (x, shape) in enumerate(zip(xs, shapes, strict=True)):
            sizes = [*map(operator.index, _plain(blocks[i]) or [1] * len(shape))]
            if len(sizes) != len(shape) or min(sizes, default=1) < 1:
                raise ValueError(
                    f"{self.name}: scale_block is {(*sizes,)}, but result {i} has shape {(*shape,)}"
                )
            cells = [(extent + size - 1) // size for extent, size in zip(shape, sizes, strict=True)]
            operands = [
                self._operand(
                    given[i] if is_listed(given) else given, f"the {name} for source {i}", x, cells
                )
                for name, given in (("scale", scale), ("shift", shift))
            ]
            found.append(Values(operands[0], operands[1], sizes, rounding, saturate))
        return found

    def _operand(self, given: Any, name: str, x: torch.Tensor, cells: list[int]) -> Any:
        if given is None:
            return None
        if is_tracked(given):
            raise RuntimeError(f"{self.name}: {name} requires a gradient; detach() it")
        if not getattr(given, "ndim", 0) and not isinstance(given, torch.Tensor):
            return torch.full([1] * len(cells), float(given), dtype=torch.float64, device=x.device)
        given = given if isinstance(given, torch.Tensor) else _as_tensor(given)
        if given.device != x.device and not x.is_meta:
            raise ValueError(
                f"{self.name}: {name} has shape {(*given.shape,)} and is on {given.device}, but "
                f"the source of shape {(*x.shape,)} is on {x.device}"
            )
        extra = max(given.ndim - len(cells), 0)
        shape = [1] * (len(cells) - given.ndim) + list(given.shape)
        wanted = [1] * extra + cells
        if any(own != 1 and own != extent for own, extent in zip(shape, wanted, strict=True)):
            raise ValueError(
                f"{self.name}: {name} has shape {(*given.shape,)}, which does not broadcast to "
                f"{(*cells,)}"
            )
        return given.detach().view(shape[extra:])

    def check_no_beta(self, beta: Any) -> None:
        if any(_plain(beta) if is_listed(_plain(beta)) else [beta]):
            raise ValueError(f"{self.name}: beta is not 0, but there is no `out` for it to scale")

    def check_unrecorded(self, tensors: Tensors) -> None:
        if any(map(is_tracked, tensors)):
            raise RuntimeError(
                f"{self.name}: a tensor requires a gradient, but a call that writes into given "
                "tensors records none; run it under no_grad(), or detach() the tensor"
            )

    def check_shape(self, x: torch.Tensor, shape: Sequence[int], name: str) -> None:
        if tuple(x.shape) != tuple(shape):
            raise ValueError(f"{self.name}: {name} has shape {(*x.shape,)}; expected {(*shape,)}")
