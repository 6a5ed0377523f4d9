"""Puts our calls into PyTorch's graph. Each is a linear map, so one kind of node serves all."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from . import _core

# An entry is None where no gradient flows. A map is never called with None alone.
Tensors = list[Any]
Map = Callable[[Tensors], Tensors]
Scalars = complex | list[complex]


class Restride(torch.autograd.Function):
    """A linear map, whose backward is the same kind of node with its two maps exchanged."""

    @staticmethod
    def forward(ctx: Any, run: Map, forward: Map, adjoint: Map, *xs: Any) -> tuple[Any, ...]:
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*xs)
        ctx.maps, ctx.count = (forward, adjoint), len(xs)
        ys = run(list(xs))
        for y in ys:
            if y is not None and not (y.is_floating_point() or y.is_complex()):
                raise RuntimeError(
                    f"a source requires a gradient, which cannot flow through a {y.dtype} result; "
                    "detach() the source"
                )
        return tuple(ys)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        forward, adjoint = ctx.maps
        if all(grad is None for grad in grads):
            return (None,) * (3 + int(ctx.count))
        return (None, None, None, *record(adjoint, forward, grads))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        forward, adjoint = ctx.maps
        # Unlike a gradient, every result's tangent has to be a tensor.
        filled = [
            torch.zeros_like(x) if tangent is None and x is not None else tangent
            for x, tangent in zip(ctx.saved_tensors, tangents[3:], strict=True)
        ]
        return tuple(record(forward, adjoint, filled))


def record(forward: Map, adjoint: Map, xs: Sequence[Any], run: Map | None = None) -> Tensors:
    """forward(xs) as one node. The maps run with gradients off; `run` stands in for this once."""
    return list(Restride.apply(run or forward, forward, adjoint, *xs))


def _has_tangent(x: torch.Tensor) -> bool:
    return forward_ad.unpack_dual(x).tangent is not None


def find_tangent(xs: Sequence[torch.Tensor]) -> int | None:
    """The first tensor that carries a tangent of forward-mode differentiation."""
    return next((i for i, x in enumerate(xs) if _has_tangent(x)), None)


def _adjoint_scalar(alpha: complex, conj: bool) -> complex:
    # The adjoint of alpha * x is conj(alpha) * g, and that of alpha * conj(x) is alpha * conj(g).
    return alpha if conj else alpha.conjugate()


class _Item(NamedTuple):
    perm: tuple[int, ...]
    alpha: complex
    dtype: torch.dtype


def _permute(items: list[_Item], conj: bool) -> Map:
    """One batched permute, with a dtype for each result."""

    def apply(xs: Tensors) -> Tensors:
        live = [i for i, x in enumerate(xs) if x is not None]
        srcs = [_with_memory(xs[i]) for i in live]
        ys: Tensors = [None] * len(xs)
        for i, src in zip(live, srcs, strict=True):
            ys[i] = src.new_empty([src.shape[axis] for axis in items[i].perm], dtype=items[i].dtype)
        perms, alphas = [items[i].perm for i in live], [items[i].alpha for i in live]
        _core._permute_gradients(srcs, perms, [ys[i] for i in live], alphas, conj)
        return ys

    return apply


def _with_memory(grad: torch.Tensor) -> torch.Tensor:
    """A gradient may be sparse, or a zero that has no memory."""
    if grad._is_zerotensor():
        return torch.zeros(grad.shape, dtype=grad.dtype, device=grad.device)
    return grad if grad.layout is torch.strided else grad.to_dense()


def record_permute(
    run: Callable[[], Tensors],
    xs: Tensors,
    perms: list[tuple[int, ...]],
    alpha: Scalars,
    conj: bool,
) -> Tensors:
    """Records run(), a batched permute of `xs`. Results of other sources stay out of the node."""
    tracked = [
        i
        for i, x in enumerate(xs)
        if isinstance(x, torch.Tensor) and (x.requires_grad or _has_tangent(x))
    ]
    results = run()
    there, back = [], []
    for i in tracked:
        perm = tuple(axis % xs[i].ndim for axis in perms[i if len(perms) > 1 else 0])
        inverse = tuple(sorted(range(len(perm)), key=perm.__getitem__))
        scalar = alpha[i] if isinstance(alpha, list) else alpha
        there.append(_Item(perm, scalar, results[i].dtype))
        back.append(_Item(inverse, _adjoint_scalar(scalar, conj), xs[i].dtype))

    ys = record(
        _permute(there, conj),
        _permute(back, conj),
        [xs[i] for i in tracked],
        lambda _: [results[i] for i in tracked],
    )
    for i, y in zip(tracked, ys, strict=True):
        results[i] = y
    return results


def record_blocks(
    result: torch.Tensor,
    src: torch.Tensor,
    plan: _core.Plan,
    reverse: _core.Plan,
    alpha: Scalars,
    conj: bool,
) -> Tensors:
    """Records `result` as plan(src), for a block plan. `reverse` moves each block back."""
    shape, dtype = src.shape, src.dtype
    back: Scalars
    if isinstance(alpha, list):
        back = [_adjoint_scalar(each, conj) for each in alpha]
    else:
        back = _adjoint_scalar(alpha, conj)

    def as_buffer(grad: torch.Tensor) -> torch.Tensor:
        return _with_memory(grad).resolve_conj().resolve_neg().contiguous()

    def forward(xs: Tensors) -> Tensors:
        return [plan(as_buffer(xs[0]), alpha=alpha, conj=conj)]

    def adjoint(grads: Tensors) -> Tensors:
        grad = as_buffer(grads[0])
        return [reverse(grad, out=grad.new_zeros(shape, dtype=dtype), alpha=back, conj=conj)]

    return record(forward, adjoint, [src], lambda _: [result])
