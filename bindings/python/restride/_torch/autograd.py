"""Puts the results of eager calls into PyTorch's graph, for the extension."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .. import _core
from .linear import (
    Map,
    Move,
    Restride,
    Tensors,
    adjoint_of,
    check_differentiable,
    has_tangent,
    inverse,
    is_tracked,
    where_given,
)
from .tensors import move_blocks, needs_operator

Axes = tuple[int, ...]


def find_tangent(xs: Sequence[torch.Tensor]) -> int | None:
    """The first tensor that carries a tangent of forward-mode differentiation."""
    return next((i for i, x in enumerate(xs) if has_tangent(x)), None)


def _record(ys: Tensors, xs: Tensors, forward: Map, adjoint: Map) -> Tensors:
    """Makes ys = forward(xs), which has run, one node."""
    for y in ys:
        check_differentiable(y.dtype)
    return list(Restride.apply(lambda _: ys, forward, adjoint, *xs))


class _Regrouping(NamedTuple):
    """A reshape to `extents`, a move, and a reshape to `shape`. None leaves a shape as it is."""

    move: Move
    extents: Axes | None = None
    shape: Axes | None = None

    def back(self, src_shape: Axes, src_dtype: torch.dtype) -> "_Regrouping":
        if self.extents is None:
            return _Regrouping(self.move.back(src_dtype))
        permuted = tuple(self.extents[axis] for axis in self.move.perm)
        return _Regrouping(self.move.back(src_dtype), permuted, src_shape)


def _regroup(xs: Tensors, steps: list[_Regrouping]) -> Tensors:
    def reshaped(x: torch.Tensor, shape: Axes | None) -> torch.Tensor:
        return x if shape is None else x.reshape(shape)

    srcs = [reshaped(x, step.extents) for x, step in zip(xs, steps, strict=True)]
    moves = map(list, zip(*(step.move for step in steps), strict=True))
    ys = _core.permute_quietly(srcs, *moves, None)
    return [reshaped(y, step.shape) for y, step in zip(ys, steps, strict=True)]


def _record_each(ys: Tensors, xs: Tensors, steps: dict[int, _Regrouping]) -> None:
    there = where_given(_regroup, list(steps.values()))
    back = where_given(_regroup, [step.back(xs[i].shape, xs[i].dtype) for i, step in steps.items()])
    recorded = _record([ys[i] for i in steps], [xs[i] for i in steps], there, back)
    for i, y in zip(steps, recorded, strict=True):
        ys[i] = y


def record_permute(ys: Tensors, xs: Tensors, moves: Sequence[tuple[Axes, complex, bool]]) -> None:
    """Replaces the results in `ys`. Those of other sources stay out of the node."""
    steps = {
        i: _Regrouping(Move(perm, ys[i].dtype, alpha, conj))
        for i, (perm, alpha, conj) in enumerate(moves)
        if is_tracked(xs[i])
    }
    _record_each(ys, xs, steps)


def record_regrouped(
    ys: Tensors,
    xs: Tensors,
    regroupings: Sequence[tuple[Axes, Axes, Axes]],
    scalings: Sequence[tuple[complex, bool]],
) -> None:
    """The same for rearrange."""
    steps = {
        i: _Regrouping(Move(perm, ys[i].dtype, *scalings[i]), extents, shape)
        for i, (extents, perm, shape) in enumerate(regroupings)
        if is_tracked(xs[i])
    }
    _record_each(ys, xs, steps)


def record_stacked(
    y: torch.Tensor,
    xs: Tensors,
    regrouping: tuple[Axes, Axes, Axes],
    scalings: Sequence[tuple[complex, bool]],
) -> torch.Tensor:
    """For y, which is the stack of the scaled sources, regrouped."""
    extents, perm, shape = regrouping
    stack_shape, dtype, device = (len(xs), *xs[0].shape), y.dtype, y.device
    whole = _Regrouping(Move(perm, dtype), extents, shape)
    same = range(len(stack_shape) - 1)
    steps = {
        i: _Regrouping(Move(same, dtype, *scalings[i])) for i, x in enumerate(xs) if is_tracked(x)
    }
    backs = [step.back(stack_shape[1:], xs[i].dtype) for i, step in steps.items()]
    is_plain = all(back.move == Move(list(same), dtype) for back in backs)

    # Only tangents come this way.
    def forward(parts: Tensors) -> Tensors:
        scaled = dict(zip(steps, _regroup(parts, list(steps.values())), strict=True))
        zero = torch.zeros(stack_shape[1:], dtype=dtype, device=device)
        return _regroup(
            [torch.stack([scaled.get(i, zero) for i in range(stack_shape[0])])], [whole]
        )

    def adjoint(grads: Tensors) -> Tensors:
        rows = _regroup(grads, [whole.back(stack_shape, dtype)])[0].unbind()
        parts = [rows[i] for i in steps]
        return parts if is_plain else _regroup(parts, backs)

    return _record([y], [xs[i] for i in steps], forward, adjoint)[0]


def record_reordered(y: torch.Tensor, x: torch.Tensor, order: Axes, own: Axes) -> torch.Tensor:
    """For y, which is x made dense in `order`. Its gradient is dense in the order `own`."""

    def dense_in(axes: Axes, dtype: torch.dtype) -> Map:
        return lambda xs: [_regroup(xs, [_Regrouping(Move(axes, dtype))])[0].permute(inverse(axes))]

    return _record([y], [x], dense_in(order, y.dtype), dense_in(own, x.dtype))[0]


def record_blocks(
    y: torch.Tensor, x: torch.Tensor, planned: _core.Planned, alpha: Any, conj: bool
) -> Tensors:
    """For y = plan(x), where the plan is over blocks."""
    alphas = alpha if isinstance(alpha, list) else [alpha]
    ends = {False: (y.shape, y.dtype), True: (x.shape, x.dtype)}

    def moving(back: bool) -> Map:
        shape, dtype = ends[back]
        scalars = [adjoint_of(each, conj) for each in alphas] if back else alphas

        def apply(xs: Tensors) -> Tensors:
            if needs_operator(xs[0]):
                from . import operators

                return [operators.blocks(xs[0], planned.text, back, shape, scalars, conj)]
            out = xs[0].new_zeros(shape, dtype=dtype)
            move_blocks(planned, back, xs[0].detach(), out, scalars, [0], conj)
            return _record([out], xs, apply, moving(not back)) if is_tracked(xs[0]) else [out]

        return apply

    return _record([y], [x], moving(False), moving(True))
