"""The operators that permute tensors and move blocks, their rules, and functions to call them."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _core, _stored
from .linear import Move, Tensors, adjoint_of, where_given, with_memory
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
from .tensors import move_blocks
from .values import NO_VALUES

# ---- permute


def permute(xs: Tensors, moves: Sequence[Move]) -> Tensors:
    if not xs:
        return []
    if are_legacy_batches(xs):
        return [permute_in_pytorch(x, move) for x, move in zip(xs, moves, strict=True)]
    backs = [move.back(x.dtype) for x, move in zip(xs, moves, strict=True)]
    return recorded(
        lambda xs: ops.permute(xs, *pack(moves)),
        where_given(permute, moves),
        where_given(permute, backs),
        xs,
    )


def are_legacy_batches(xs: Tensors) -> bool:
    """The batches of jacobian(vectorize=True) reach no operator that takes a list."""
    return any(torch._C._functorch.is_legacy_batchedtensor(x) for x in xs)


def permute_in_pytorch(x: torch.Tensor, move: Move) -> torch.Tensor:
    x = x.conj() if move.conj else x
    if move.alpha != 1:
        wide = x.to(torch.promote_types(torch.promote_types(x.dtype, move.dtype), torch.float32))
        x = wide * (move.alpha if move.alpha.imag else move.alpha.real)
    if x.is_complex() and not move.dtype.is_complex:
        x = x.real
    return x.permute(move.perm).to(move.dtype, copy=True).contiguous()


def _run_permute(xs: Tensors, *packed: Any) -> Tensors:
    return _core.permute_quietly(xs, *map(list, zip(*moves_of(xs, packed), strict=True)), None)


def fake_permute(xs: Tensors, *packed: Any) -> Tensors:
    return [
        x.new_empty([x.shape[axis] for axis in move.perm], dtype=move.dtype)
        for x, move in zip(xs, moves_of(xs, packed), strict=True)
    ]


def _batched_permute(info: Any, axes: Any, xs: Tensors, *packed: Any) -> Any:
    mapped = [axis is not None for axis in axes[0]]
    moves = unpack([x.ndim - more for x, more in zip(xs, mapped, strict=True)], *packed)
    xs = list(xs)
    for i, axis in enumerate(axes[0]):
        if axis is not None:
            xs[i], moves[i] = xs[i].movedim(axis, 0), with_batch_axis(moves[i])
    return ops.permute(xs, *pack(moves)), [0 if more else None for more in mapped]


def _prepare_permute(ctx: Any, inputs: Any, output: Tensors) -> None:
    xs, *packed = inputs
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(
        *(y for x, y in zip(xs, output, strict=True) if not x.requires_grad)
    )
    ctx.backs = [move.back(x.dtype) for x, move in zip(xs, moves_of(xs, packed), strict=True)]


def _permute_backward(ctx: Any, grads: Tensors) -> Any:
    return where_given(permute, ctx.backs)([with_memory(g) for g in grads]), *no_gradients(ctx)


define(
    "permute(Tensor[] xs, int[] perms, str dtypes, float[] alpha, int[] conj) -> Tensor[]",
    _run_permute,
    fake_permute,
    _batched_permute,
)
torch.library.register_autograd(
    "restride::permute", _permute_backward, setup_context=_prepare_permute, lib=library
)


# ---- permute_into


def permute_into(out: Tensors, xs: Tensors, moves: Sequence[Move], beta: Sequence[complex]) -> None:
    refuse_jit_trace()
    if xs:
        ops.permute_into(out, xs, parts_of(beta), *pack(moves))


def _run_permute_into(out: Tensors, xs: Tensors, beta: list[float], *packed: Any) -> None:
    perms, _, alpha, conj = map(list, zip(*moves_of(xs, packed), strict=True))
    _core.batched_permute(xs, perms, out, None, alpha, numbers_in(beta), conj, None, *NO_VALUES)


def _batched_permute_into(
    info: Any, axes: Any, out: Tensors, xs: Tensors, beta: list[float], *packed: Any
) -> Any:
    ranks = [x.ndim - (axis is not None) for x, axis in zip(xs, axes[1], strict=True)]
    out, xs, moves = list(out), list(xs), unpack(ranks, *packed)
    for i, (dst_axis, src_axis) in enumerate(zip(axes[0], axes[1], strict=True)):
        if dst_axis is None:
            refuse_shared_destination(src_axis)
            continue
        out[i], xs[i] = out[i].movedim(dst_axis, 0), batch_first(xs[i], src_axis, info.batch_size)
        moves[i] = with_batch_axis(moves[i])
    permute_into(out, xs, moves, numbers_in(beta))
    return None, None


define(
    "permute_into(Tensor(a!)[] out, Tensor[] xs, float[] beta, int[] perms, str dtypes, "
    "float[] alpha, int[] conj) -> ()",
    _run_permute_into,
    lambda *arguments: None,
    _batched_permute_into,
)


# ---- blocks


def blocks(
    x: torch.Tensor, plan: str, back: bool, shape: Any, alpha: Sequence[complex], conj: bool
) -> torch.Tensor:
    """A buffer of `shape` that holds the blocks of x. With `back`, they move the other way."""
    adjoints, src_shape = [adjoint_of(each, conj) for each in alpha], x.shape
    return recorded(
        lambda xs: [ops.blocks(xs[0], plan, back, shape, parts_of(alpha), conj)],
        lambda xs: [blocks(xs[0], plan, back, shape, alpha, conj)],
        lambda grads: [blocks(grads[0], plan, not back, src_shape, adjoints, conj)],
        [x],
    )[0]


def _fake_blocks(x: torch.Tensor, plan: str, back: bool, shape: Any, *scaling: Any) -> torch.Tensor:
    ((src, dst),) = _core.outline_of(_stored.plan_in(plan), 1)[2]
    return x.new_empty(shape, dtype=getattr(torch, (src if back else dst)[1]))


def _run_blocks(x: torch.Tensor, plan: str, back: bool, shape: Any, alpha: Any, conj: bool) -> Any:
    out = _fake_blocks(x, plan, back, shape).zero_()
    move_blocks(_stored.plan_in(plan), back, x, out, numbers_in(alpha), [0], conj)
    return out


def _batched_blocks(info: Any, axes: Any, x: torch.Tensor, *others: Any) -> Any:
    return torch.stack([ops.blocks(each, *others) for each in x.unbind(axes[0])]), 0


def _prepare_blocks(ctx: Any, inputs: Any, output: object) -> None:
    x, plan, back, _, alpha, conj = inputs
    ctx.back = (
        plan,
        not back,
        x.shape,
        [adjoint_of(each, conj) for each in numbers_in(alpha)],
        conj,
    )


def _blocks_backward(ctx: Any, grad: torch.Tensor) -> Any:
    return blocks(with_memory(grad), *ctx.back), *no_gradients(ctx)


define(
    "blocks(Tensor x, str plan, bool back, SymInt[] shape, float[] alpha, bool conj) -> Tensor",
    _run_blocks,
    _fake_blocks,
    _batched_blocks,
)
torch.library.register_autograd(
    "restride::blocks", _blocks_backward, setup_context=_prepare_blocks, lib=library
)


# ---- blocks_into


def blocks_into(
    out: torch.Tensor,
    x: torch.Tensor,
    plan: str,
    alpha: Sequence[complex],
    beta: Sequence[complex],
    conj: bool,
) -> None:
    ops.blocks_into(out, x, plan, parts_of(alpha), parts_of(beta), conj)


def _run_blocks_into(out: Any, x: Any, plan: str, alpha: Any, beta: Any, conj: bool) -> None:
    dense = out.contiguous()
    move_blocks(_stored.plan_in(plan), False, x, dense, numbers_in(alpha), numbers_in(beta), conj)
    if dense is not out:
        out.copy_(dense)


def _batched_blocks_into(info: Any, axes: Any, out: Any, x: Any, *others: Any) -> Any:
    if axes[0] is None:
        refuse_shared_destination(axes[1])
    srcs = batch_first(x, axes[1], info.batch_size)
    for i in range(info.batch_size):
        ops.blocks_into(out.select(axes[0], i), srcs[i], *others)
    return None, None


define(
    "blocks_into(Tensor(a!) out, Tensor x, str plan, float[] alpha, float[] beta, bool conj) -> ()",
    _run_blocks_into,
    lambda *arguments: None,
    _batched_blocks_into,
)
