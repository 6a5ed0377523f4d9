"""Linear maps as nodes of PyTorch's graph. Each of our calls is one, so one node serves all."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

# An entry is None where no gradient flows. A map is never called with None alone.
Tensors = list[Any]
# It records itself, so that gradients can be differentiated in turn.
Map = Callable[[Tensors], Tensors]


class Move(NamedTuple):
    """One tensor's share of a batched permute."""

    perm: Sequence[int]
    dtype: torch.dtype
    alpha: complex = 1
    conj: bool = False

    def back(self, src_dtype: torch.dtype) -> "Move":
        """The one that its gradient takes."""
        return Move(inverse(self.perm), src_dtype, adjoint_of(self.alpha, self.conj), self.conj)


def inverse(perm: Sequence[int]) -> list[int]:
    return sorted(range(len(perm)), key=lambda k: perm[k] % len(perm))


def adjoint_of(alpha: complex, conj: bool) -> complex:
    # The adjoint of alpha * x is conj(alpha) * g, and that of alpha * conj(x) is alpha * conj(g).
    return alpha if conj else alpha.conjugate()


def where_given(apply: Callable[[Tensors, list[Any]], Tensors], details: Sequence[Any]) -> Map:
    """The map that calls apply(tensors, their details) on those that are not None."""

    def mapped(xs: Tensors) -> Tensors:
        live = [i for i, x in enumerate(xs) if x is not None]
        ys = dict(zip(live, apply([xs[i] for i in live], [details[i] for i in live]), strict=True))
        return [ys.get(i) for i in range(len(xs))]

    return mapped


def with_memory(grad: torch.Tensor | None) -> torch.Tensor | None:
    """A gradient may be sparse, or a zero that has no memory."""
    if grad is None:
        return None
    if grad._is_zerotensor():
        return torch.zeros(grad.shape, dtype=grad.dtype, device=grad.device)
    return grad if grad.layout is torch.strided else grad.to_dense()


def has_tangent(x: torch.Tensor) -> bool:
    return forward_ad.unpack_dual(x).tangent is not None


def is_tracked(x: object) -> bool:
    if not isinstance(x, torch.Tensor):
        return False
    if torch._C._functorch.is_batchedtensor(x):  # It does not say what is behind it.
        return is_tracked(torch._C._functorch.get_unwrapped(x))
    return (x.requires_grad and torch.is_grad_enabled()) or has_tangent(x)


def check_differentiable(dtype: torch.dtype) -> None:
    if not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(
            f"a source requires a gradient, which cannot flow through a {dtype} result; "
            "detach() the source"
        )


def describe(xs: Sequence[torch.Tensor]) -> list[tuple[Any, ...]]:
    return [(x.shape, x.dtype, x.device) for x in xs]


def map_tangents(apply: Map, sources: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, ...]:
    """For sources as `describe` gives them. Unlike a gradient, no tangent may be left out."""
    filled = [
        torch.zeros(shape, dtype=dtype, device=device) if tangent is None else with_memory(tangent)
        for (shape, dtype, device), tangent in zip(sources, tangents, strict=True)
    ]
    return tuple(y if y.is_floating_point() or y.is_complex() else None for y in apply(filled))


class Restride(torch.autograd.Function):
    """apply(run, forward, adjoint, *xs) records run(xs) as the map `forward`."""

    @staticmethod
    def forward(ctx: Any, run: Map, forward: Map, adjoint: Map, *xs: Any) -> tuple[Any, ...]:
        _prepare(ctx, forward, adjoint, xs)
        return tuple(run(list(xs)))

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        return (None, None, None, *ctx.adjoint([with_memory(grad) for grad in grads]))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        return map_tangents(ctx.map, ctx.sources, tangents[3:])


class RestrideTransformed(Restride):
    """The same in the form that torch.func needs, which takes longer to apply."""

    generate_vmap_rule = True

    @staticmethod
    def forward(run: Map, forward: Map, adjoint: Map, *xs: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return tuple(run(list(xs)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        _prepare(ctx, inputs[1], inputs[2], inputs[3:])


def _prepare(ctx: Any, forward: Map, adjoint: Map, xs: Sequence[Any]) -> None:
    ctx.set_materialize_grads(False)
    ctx.sources = describe(xs)
    ctx.map, ctx.adjoint = forward, adjoint
