"""permute_sum as operators. Each term is a Move, with the sum's dtype and its coefficient."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _core
from . import operators
from .arguments import Call
from .linear import Map, Move, Tensors, with_memory
from .schemas import (
    batch_first,
    define,
    library,
    moves_of,
    no_gradients,
    numbers_in,
    ops,
    pack,
    parts_of,
    recorded,
    refuse_jit_trace,
    refuse_shared_destination,
    unpack,
    with_batch_axis,
)


def permute_sum(coefficients: Any, tensors: Any, perms: Any, out: Any, *options: Any) -> Any:
    """Takes the arguments of the extension's."""
    dtype, beta, stream = options
    call = Call("permute_sum", stream)
    xs = call.tensors(tensors, "terms")
    scalars = call.scalars(coefficients, len(xs), "coefficient")
    is_complex = any(each.imag for each in scalars)
    name = _core.dtype_of_sum([x.dtype for x in xs], is_complex)
    if name == "opaque":
        raise TypeError("permute_sum: a term has a dtype that cannot be added")
    own = getattr(torch, name) if out is None else call.rows([out], 1)[0].dtype
    dtype = call.dtype(dtype, own)
    if not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"permute_sum: the result is {dtype}; a sum needs a float or complex one")
    if is_complex and not any(each.is_complex for each in [dtype, *(x.dtype for x in xs)]):
        raise TypeError("permute_sum: a complex coefficient needs a complex source or destination")
    moves = [Move(p, dtype, c) for p, c in zip(call.perms(perms, xs), scalars, strict=True)]
    shape = [xs[0].shape[axis] for axis in moves[0].perm] if out is None else out.shape
    for i, (x, move) in enumerate(zip(xs, moves, strict=True)):
        call.check_shape(x.permute(move.perm), shape, f"terms[{i}], once permuted,")
    if out is None:
        call.check_no_beta(beta)
        return _sum(xs, moves)
    if dtype != own:
        raise ValueError(f"permute_sum: out is {own}, but dtype is {dtype}")
    call.check_unrecorded([*xs, out])
    refuse_jit_trace()
    ops.sum_into(out, xs, parts_of(call.scalars(beta, 1, "beta")), *pack(moves))
    return out


def _sum(xs: Tensors, moves: Sequence[Move]) -> Any:
    return recorded(
        lambda xs: [ops.sum(xs, *pack(moves))],
        lambda xs: [_sum(xs, moves)],
        _adjoint(xs, moves, [x.is_floating_point() or x.is_complex() for x in xs]),
        xs,
    )[0]


def _adjoint(xs: Tensors, moves: Sequence[Move], wanted: Sequence[bool]) -> Map:
    backs = {i: move.back(xs[i].dtype) for i, move in enumerate(moves) if wanted[i]}

    def adjoint(grads: Tensors) -> Tensors:
        # A term that was skipped gets zeros, whatever the gradient holds.
        srcs = [grads[0] if back.alpha else torch.zeros_like(grads[0]) for back in backs.values()]
        parts = dict(zip(backs, operators.permute(srcs, [*backs.values()]), strict=True))
        return [parts.get(i) for i in range(len(moves))]

    return adjoint


def _run(out: Any, xs: Tensors, beta: complex, packed: Any) -> Any:
    perms, dtypes, coefficients, _ = zip(*moves_of(xs, packed), strict=True)
    return _core.permute_sum_quietly(coefficients, xs, perms, out, dtypes[0], beta, None)


def _with_batch_axes(size: int, axes: Any, xs: Tensors, packed: Any) -> tuple[Tensors, Any]:
    ranks = [x.ndim - (axis is not None) for x, axis in zip(xs, axes, strict=True)]
    return (
        [batch_first(x, axis, size) for x, axis in zip(xs, axes, strict=True)],
        pack([with_batch_axis(move) for move in unpack(ranks, *packed)]),
    )


def _batched_sum(info: Any, axes: Any, xs: Tensors, *packed: Any) -> Any:
    xs, packed = _with_batch_axes(info.batch_size, axes[0], xs, packed)
    return ops.sum(xs, *packed), 0


def _prepare_sum(ctx: Any, inputs: Any, output: object) -> None:
    xs, *packed = inputs
    ctx.adjoint = _adjoint(xs, moves_of(xs, packed), [x.requires_grad for x in xs])


define(
    "sum(Tensor[] xs, int[] perms, str dtypes, float[] alpha, int[] conj) -> Tensor",
    lambda xs, *packed: _run(None, xs, 0, packed),
    lambda xs, *packed: operators.fake_permute(xs, *packed)[0],
    _batched_sum,
)
torch.library.register_autograd(
    "restride::sum",
    lambda ctx, grad: (ctx.adjoint([with_memory(grad)]), *no_gradients(ctx)),
    setup_context=_prepare_sum,
    lib=library,
)


def _run_sum_into(out: Any, xs: Tensors, beta: list[float], *packed: Any) -> None:
    _run(out, xs, numbers_in(beta)[0], packed)


def _batched_sum_into(info: Any, axes: Any, out: Any, xs: Tensors, beta: Any, *packed: Any) -> Any:
    if axes[0] is None:
        refuse_shared_destination(next(axis for axis in axes[1] if axis is not None))
    xs, packed = _with_batch_axes(info.batch_size, axes[1], xs, packed)
    ops.sum_into(out.movedim(axes[0], 0), xs, beta, *packed)
    return None, None


define(
    "sum_into(Tensor(a!) out, Tensor[] xs, float[] beta, int[] perms, str dtypes, float[] alpha, "
    "int[] conj) -> ()",
    _run_sum_into,
    lambda *arguments: None,
    _batched_sum_into,
)
