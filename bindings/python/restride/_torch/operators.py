"""The operators in torch.ops.restride, with their rules, and functions that call them.

Exported programs store the schemas, so they never change. A schema has no nested lists and no lists
of dtypes or complex numbers: `perms` holds one permutation after another, `dtypes` holds names with
commas between them, and `alpha` and `beta` hold real and imaginary parts in turn. `plan` is as
_stored.text_of gives it.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core, _stored
from .linear import (
    Map,
    Move,
    RestrideTransformed,
    Tensors,
    adjoint_of,
    where_given,
    with_memory,
)
from .tensors import move_blocks

_library = torch.library.Library("restride", "DEF")
_ops = torch.ops.restride


def _define(schema: str, kernel: Callable[..., Any], fake: object, batched: object) -> None:
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])

    def run(*arguments: Any) -> Any:
        with torch.no_grad():
            return kernel(*arguments)

    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"restride::{name}", fake, lib=_library)
    torch.library.register_vmap(f"restride::{name}", batched, lib=_library)


def _parts(numbers: Sequence[complex]) -> list[float]:
    return [float(part) for number in numbers for part in (number.real, number.imag)]


def _numbers(parts: Sequence[float]) -> list[complex]:
    return [complex(real, imag) for real, imag in zip(parts[::2], parts[1::2], strict=True)]


def _packed(moves: Sequence[Move]) -> tuple[list[int], str, list[float], list[int]]:
    return (
        [axis for move in moves for axis in move.perm],
        ",".join(str(move.dtype).removeprefix("torch.") for move in moves),
        _parts([move.alpha for move in moves]),
        [int(move.conj) for move in moves],
    )


def _unpacked(ranks: Sequence[int], perms: Any, dtypes: str, alpha: Any, conj: Any) -> list[Move]:
    axes = iter(perms)
    return [
        Move(list(islice(axes, rank)), getattr(torch, dtype), scalar, bool(flag))
        for rank, dtype, scalar, flag in zip(
            ranks, dtypes.split(","), _numbers(alpha), conj, strict=True
        )
    ]


def _moves_of(xs: Tensors, packed: Sequence[Any]) -> list[Move]:
    return _unpacked([x.ndim for x in xs], *packed)


def _recorded(run: Map, forward: Map, adjoint: Map, xs: Tensors) -> Tensors:
    """An operator's own rule serves backward(), but neither torch.func nor forward mode."""
    transforms = {each.key().name for each in torch._C._functorch.get_interpreter_stack() or ()}
    if transforms & {"Grad", "Jvp"} or forward_ad._current_level >= 0:
        return list(RestrideTransformed.apply(run, forward, adjoint, *xs))
    return run(xs)


def _batch_first(x: torch.Tensor, axis: int | None, size: int) -> torch.Tensor:
    return x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0)


def _with_batch_axis(move: Move) -> Move:
    return move._replace(perm=[0, *(axis + 1 for axis in move.perm)])


def _refuse_shared_destination(src_axis: int | None) -> None:
    if src_axis is not None:
        raise ValueError("vmap: a source has the mapped axis, but its destination does not")


# ---- permute


def permute(xs: Tensors, moves: Sequence[Move]) -> Tensors:
    if not xs:
        return []
    if any(torch._C._functorch.is_legacy_batchedtensor(x) for x in xs):
        return [_permute_in_pytorch(x, move) for x, move in zip(xs, moves, strict=True)]
    backs = [move.back(x.dtype) for x, move in zip(xs, moves, strict=True)]
    return _recorded(
        lambda xs: _ops.permute(xs, *_packed(moves)),
        where_given(permute, moves),
        where_given(permute, backs),
        xs,
    )


def _permute_in_pytorch(x: torch.Tensor, move: Move) -> torch.Tensor:
    """The batches of jacobian(vectorize=True) reach no operator that takes a list."""
    x = x.conj() if move.conj else x
    if move.alpha != 1:
        wide = x.to(torch.promote_types(torch.promote_types(x.dtype, move.dtype), torch.float32))
        x = wide * (move.alpha if move.alpha.imag else move.alpha.real)
    if x.is_complex() and not move.dtype.is_complex:
        x = x.real
    return x.permute(move.perm).to(move.dtype, copy=True).contiguous()


def _run_permute(xs: Tensors, *packed: Any) -> Tensors:
    return _core.permute_quietly(xs, *map(list, zip(*_moves_of(xs, packed), strict=True)))


def _fake_permute(xs: Tensors, *packed: Any) -> Tensors:
    return [
        x.new_empty([x.shape[axis] for axis in move.perm], dtype=move.dtype)
        for x, move in zip(xs, _moves_of(xs, packed), strict=True)
    ]


def _batched_permute(info: Any, axes: Any, xs: Tensors, *packed: Any) -> Any:
    mapped = [axis is not None for axis in axes[0]]
    moves = _unpacked([x.ndim - more for x, more in zip(xs, mapped, strict=True)], *packed)
    xs = list(xs)
    for i, axis in enumerate(axes[0]):
        if axis is not None:
            xs[i], moves[i] = xs[i].movedim(axis, 0), _with_batch_axis(moves[i])
    return _ops.permute(xs, *_packed(moves)), [0 if more else None for more in mapped]


def _prepare_permute(ctx: Any, inputs: Any, output: Tensors) -> None:
    xs, *packed = inputs
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(
        *(y for x, y in zip(xs, output, strict=True) if not x.requires_grad)
    )
    ctx.backs = [move.back(x.dtype) for x, move in zip(xs, _moves_of(xs, packed), strict=True)]


def _permute_backward(ctx: Any, grads: Tensors) -> Any:
    return where_given(permute, ctx.backs)([with_memory(g) for g in grads]), *_no_gradients(ctx)


def _no_gradients(ctx: Any) -> list[Any]:
    """For the arguments after the first. PyTorch takes an empty list for one of tensors."""
    return [[] if each == [] else None for each in ctx.needs_input_grad[1:]]


_define(
    "permute(Tensor[] xs, int[] perms, str dtypes, float[] alpha, int[] conj) -> Tensor[]",
    _run_permute,
    _fake_permute,
    _batched_permute,
)
torch.library.register_autograd(
    "restride::permute", _permute_backward, setup_context=_prepare_permute, lib=_library
)


# ---- permute_into


def permute_into(out: Tensors, xs: Tensors, moves: Sequence[Move], beta: Sequence[complex]) -> None:
    if torch.jit.is_tracing():  # It would take the operator for dead code.
        raise TypeError(
            "torch.jit.trace cannot record a write into given tensors; use torch.export"
        )
    if xs:
        _ops.permute_into(out, xs, _parts(beta), *_packed(moves))


def _run_permute_into(out: Tensors, xs: Tensors, beta: list[float], *packed: Any) -> None:
    perms, _, alpha, conj = map(list, zip(*_moves_of(xs, packed), strict=True))
    _core.batched_permute(xs, perms, out, None, alpha, _numbers(beta), conj, None)


def _batched_permute_into(
    info: Any, axes: Any, out: Tensors, xs: Tensors, beta: list[float], *packed: Any
) -> Any:
    ranks = [x.ndim - (axis is not None) for x, axis in zip(xs, axes[1], strict=True)]
    out, xs, moves = list(out), list(xs), _unpacked(ranks, *packed)
    for i, (dst_axis, src_axis) in enumerate(zip(axes[0], axes[1], strict=True)):
        if dst_axis is None:
            _refuse_shared_destination(src_axis)
            continue
        out[i], xs[i] = out[i].movedim(dst_axis, 0), _batch_first(xs[i], src_axis, info.batch_size)
        moves[i] = _with_batch_axis(moves[i])
    permute_into(out, xs, moves, _numbers(beta))
    return None, None


_define(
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
    return _recorded(
        lambda xs: [_ops.blocks(xs[0], plan, back, shape, _parts(alpha), conj)],
        lambda xs: [blocks(xs[0], plan, back, shape, alpha, conj)],
        lambda grads: [blocks(grads[0], plan, not back, src_shape, adjoints, conj)],
        [x],
    )[0]


def _fake_blocks(x: torch.Tensor, plan: str, back: bool, shape: Any, *scaling: Any) -> torch.Tensor:
    ((src, dst),) = _core.outline_of(_stored.plan_in(plan), 1)[2]
    return x.new_empty(shape, dtype=getattr(torch, (src if back else dst)[1]))


def _run_blocks(x: torch.Tensor, plan: str, back: bool, shape: Any, alpha: Any, conj: bool) -> Any:
    out = _fake_blocks(x, plan, back, shape).zero_()
    move_blocks(_stored.plan_in(plan), back, x, out, _numbers(alpha), [0], conj)
    return out


def _batched_blocks(info: Any, axes: Any, x: torch.Tensor, *others: Any) -> Any:
    return torch.stack([_ops.blocks(each, *others) for each in x.unbind(axes[0])]), 0


def _prepare_blocks(ctx: Any, inputs: Any, output: object) -> None:
    x, plan, back, _, alpha, conj = inputs
    ctx.back = (plan, not back, x.shape, [adjoint_of(each, conj) for each in _numbers(alpha)], conj)


def _blocks_backward(ctx: Any, grad: torch.Tensor) -> Any:
    return blocks(with_memory(grad), *ctx.back), *_no_gradients(ctx)


_define(
    "blocks(Tensor x, str plan, bool back, SymInt[] shape, float[] alpha, bool conj) -> Tensor",
    _run_blocks,
    _fake_blocks,
    _batched_blocks,
)
torch.library.register_autograd(
    "restride::blocks", _blocks_backward, setup_context=_prepare_blocks, lib=_library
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
    _ops.blocks_into(out, x, plan, _parts(alpha), _parts(beta), conj)


def _run_blocks_into(out: Any, x: Any, plan: str, alpha: Any, beta: Any, conj: bool) -> None:
    dense = out.contiguous()
    move_blocks(_stored.plan_in(plan), False, x, dense, _numbers(alpha), _numbers(beta), conj)
    if dense is not out:
        out.copy_(dense)


def _batched_blocks_into(info: Any, axes: Any, out: Any, x: Any, *others: Any) -> Any:
    if axes[0] is None:
        _refuse_shared_destination(axes[1])
    srcs = _batch_first(x, axes[1], info.batch_size)
    for i in range(info.batch_size):
        _ops.blocks_into(out.select(axes[0], i), srcs[i], *others)
    return None, None


_define(
    "blocks_into(Tensor(a!) out, Tensor x, str plan, float[] alpha, float[] beta, bool conj) -> ()",
    _run_blocks_into,
    lambda *arguments: None,
    _batched_blocks_into,
)
