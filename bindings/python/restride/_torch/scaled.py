"""The operators that permute with a scale, a shift or another rule for the cast.

`operands` holds the scales and shifts that there are, in the order of the tensors, and `present`
two flags for each tensor that say which. `blocks` holds one scale_block after another. `saturate`
is -1 for None. The other arguments are those of `permute`.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch

from .. import _core
from .linear import Move, Tensors, describe, inverse, map_tangents, where_given, with_memory
from .operators import are_legacy_batches, fake_permute, permute_in_pytorch
from .schemas import (
    batch_first,
    define,
    is_transformed,
    library,
    no_gradients,
    numbers_in,
    ops,
    pack,
    parts_of,
    refuse_jit_trace,
    refuse_shared_destination,
    unpack,
    with_batch_axis,
)
from .values import Values

Step = tuple[Move, Values]

_ARGUMENTS = (
    "Tensor[] operands, int[] present, int[] blocks, str rounding, int saturate, int[] perms, "
    "str dtypes, float[] alpha, int[] conj"
)


def _pack(steps: Sequence[Step]) -> tuple[Any, ...]:
    moves, values = zip(*steps, strict=True)
    operands = [x for each in values for x in (each.scale, each.shift)]
    return (
        [x for x in operands if x is not None],
        [int(x is not None) for x in operands],
        [size for each in values for size in each.block],
        values[0].rounding,
        -1 if values[0].saturate is None else int(values[0].saturate),
        *pack(moves),
    )


def _spread(operands: Sequence[Any], present: Sequence[int]) -> list[tuple[Any, Any]]:
    """What goes with each tensor's scale and shift, or None."""
    given = iter(operands)
    every = [next(given) if flag else None for flag in present]
    return list(zip(every[::2], every[1::2], strict=True))


def _unpack(ranks: Sequence[int], operands: Tensors, *packed: Any) -> list[Step]:
    present, blocks, rounding, saturate, *moves = packed
    sizes, rule = iter(blocks), (rounding, None if saturate < 0 else bool(saturate))
    return [
        (move, Values(*pair, list(islice(sizes, rank)), *rule))
        for move, pair, rank in zip(
            unpack(ranks, *moves), _spread(operands, present), ranks, strict=True
        )
    ]


def _arguments_of(xs: Tensors, packed: Sequence[Any]) -> tuple[Any, ...]:
    """The extension's perm, dtype, alpha and conj, and its values."""
    moves, values = zip(*_unpack([x.ndim for x in xs], *packed), strict=True)
    scales, shifts, blocks, roundings, saturates = map(list, zip(*values, strict=True))
    return *map(list, zip(*moves, strict=True)), (
        scales,
        shifts,
        blocks,
        roundings[0],
        saturates[0],
    )


def _back(step: Step, src_dtype: torch.dtype) -> Step:
    move, values = step
    return move.back(src_dtype), values.linear().permuted(inverse(move.perm))


def _mapped(step: Step, axes: tuple[int | None, int | None]) -> Step:
    """With a first axis for vmap, which its scale and shift have at `axes`."""
    move, values = step
    scale, shift = (
        x if x is None else batch_first(x, axis, 1)
        for x, axis in zip(values[:2], axes, strict=True)
    )
    return with_batch_axis(move), values._replace(
        scale=scale, shift=shift, block=[1, *values.block]
    )


def _ranks(xs: Tensors, axes: Sequence[int | None]) -> list[int]:
    return [x.ndim - (axis is not None) for x, axis in zip(xs, axes, strict=True)]


# ---- permute_scaled


def permute(xs: Tensors, steps: Sequence[Step]) -> Tensors:
    if not xs:
        return []
    if are_legacy_batches(xs):
        return [_scale_in_pytorch(x, step) for x, step in zip(xs, steps, strict=True)]
    operands, *others = _pack(steps)
    if is_transformed():
        return list(_Transformed.apply(lambda: others, len(xs), *xs, *operands))
    return list(ops.permute_scaled(xs, operands, *others))


def _save(ctx: Any, xs: Tensors, operands: Tensors, others: Sequence[Any]) -> None:
    ctx.set_materialize_grads(False)
    ctx.sources, ctx.others = describe(xs), others
    ctx.save_for_backward(*operands)


def _saved_steps(ctx: Any) -> list[Step]:
    """Raises if a scale or a shift has been written since."""
    return _unpack([len(shape) for shape, *_ in ctx.sources], ctx.saved_tensors, *ctx.others)


def _gradients(ctx: Any, grads: Sequence[Any]) -> Tensors:
    steps = zip(_saved_steps(ctx), ctx.sources, strict=True)
    backs = [_back(step, dtype) for step, (_, dtype, _) in steps]
    return where_given(permute, backs)([with_memory(grad) for grad in grads])


class _Transformed(torch.autograd.Function):
    """As RestrideTransformed, but torch.func must also see the operands, so they follow the xs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(others: Any, count: int, *tensors: Any) -> tuple[Any, ...]:
        return tuple(ops.permute_scaled(tensors[:count], tensors[count:], *others()))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        others, count, *tensors = inputs
        _save(ctx, tensors[:count], tensors[count:], others())
        ctx.save_for_forward(*tensors[count:])

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        return None, None, *_gradients(ctx, grads), *[None] * len(ctx.saved_tensors)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        linear = [(move, values.linear()) for move, values in _saved_steps(ctx)]
        return map_tangents(where_given(permute, linear), ctx.sources, tangents[2:][: len(linear)])


def _scale_in_pytorch(x: torch.Tensor, step: Step) -> torch.Tensor:
    """Only gradients and tangents come this way, and they have no shift."""
    move, values = step
    shape = [x.shape[axis] for axis in move.perm]
    ones = torch.ones((), dtype=torch.float64, device=x.device).expand(shape)
    precision = torch.promote_types(torch.promote_types(x.dtype, move.dtype), torch.float32)
    (factor,) = permute([ones], [(Move(range(len(shape)), precision.to_real()), values)])
    return permute_in_pytorch(x * factor.permute(inverse(move.perm)), move)


def _batched_permute(info: Any, axes: Any, xs: Tensors, *packed: Any) -> Any:
    xs, steps = list(xs), _unpack(_ranks(xs, axes[0]), *packed)
    result_axes: list[int | None] = [None] * len(xs)
    for i, operand_axes in enumerate(_spread(axes[1] or (), packed[1])):
        if axes[0][i] is not None or operand_axes != (None, None):
            xs[i] = batch_first(xs[i], axes[0][i], info.batch_size)
            steps[i], result_axes[i] = _mapped(steps[i], operand_axes), 0
    return ops.permute_scaled(xs, *_pack(steps)), result_axes


def _prepare_permute(ctx: Any, inputs: Any, output: Tensors) -> None:
    xs, operands, *others = inputs
    ctx.mark_non_differentiable(
        *(y for x, y in zip(xs, output, strict=True) if not x.requires_grad)
    )
    _save(ctx, xs, operands, others)


def _permute_backward(ctx: Any, grads: Tensors) -> Any:
    return _gradients(ctx, grads), [None] * len(ctx.saved_tensors), *no_gradients(ctx)[1:]


define(
    f"permute_scaled(Tensor[] xs, {_ARGUMENTS}) -> Tensor[]",
    lambda xs, *packed: _core.permute_quietly(xs, *_arguments_of(xs, packed)),
    lambda xs, *packed: fake_permute(xs, *packed[5:]),
    _batched_permute,
)
torch.library.register_autograd(
    "restride::permute_scaled", _permute_backward, setup_context=_prepare_permute, lib=library
)


# ---- permute_scaled_into


def permute_into(out: Tensors, xs: Tensors, steps: Sequence[Step], beta: Sequence[complex]) -> None:
    refuse_jit_trace()
    if xs:
        ops.permute_scaled_into(out, xs, parts_of(beta), *_pack(steps))


def _run_permute_into(out: Tensors, xs: Tensors, beta: list[float], *packed: Any) -> None:
    perms, _, alpha, conj, values = _arguments_of(xs, packed)
    _core.batched_permute(xs, perms, out, None, alpha, numbers_in(beta), conj, None, *values)


def _batched_permute_into(
    info: Any, axes: Any, out: Tensors, xs: Tensors, beta: list[float], *packed: Any
) -> Any:
    out, xs, steps = list(out), list(xs), _unpack(_ranks(xs, axes[1]), *packed)
    for i, operand_axes in enumerate(_spread(axes[3] or (), packed[1])):
        if axes[0][i] is None:
            for axis in (axes[1][i], *operand_axes):
                refuse_shared_destination(axis)
            continue
        out[i], xs[i] = (
            out[i].movedim(axes[0][i], 0),
            batch_first(xs[i], axes[1][i], info.batch_size),
        )
        steps[i] = _mapped(steps[i], operand_axes)
    permute_into(out, xs, steps, numbers_in(beta))
    return None, None


define(
    f"permute_scaled_into(Tensor(a!)[] out, Tensor[] xs, float[] beta, {_ARGUMENTS}) -> ()",
    _run_permute_into,
    lambda *arguments: None,
    _batched_permute_into,
)
