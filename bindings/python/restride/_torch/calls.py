"""The public calls in terms of the operators. Each takes the arguments of the extension's own."""

import functools
import itertools
from typing import Any

import torch

from .. import _core, _stored
from . import operators, scaled
from .arguments import Call, is_listed
from .linear import Tensors, check_differentiable, inverse, is_tracked
from .patterns import Regrouping, regrouping_of
from .values import Values

_PLAIN = (None, 1, 0, False)


def _permute(
    call: Call, xs: Tensors, perms: Any, out: Any, options: Any, values: list[Values] | None = None
) -> Tensors:
    """Fresh results, or the list `out`. The options are dtype, alpha, beta and conj."""
    dtype, alpha, beta, conj = options
    moves = call.moves(perms, xs if out is None else out, dtype, alpha, conj)
    steps: Any = moves if values is None else list(zip(moves, values, strict=True))
    module = operators if values is None else scaled
    if out is None:
        call.check_no_beta(beta)
        for x, move in zip(xs, moves, strict=True):
            if is_tracked(x):
                check_differentiable(move.dtype)
        return list(module.permute(xs, steps))
    call.check_unrecorded(xs + out)
    for i, (x, move, dst) in enumerate(zip(xs, moves, out, strict=True)):
        call.check_shape(dst, [x.shape[axis] for axis in move.perm], f"out[{i}]")
        if dst.dtype != move.dtype:
            raise ValueError(f"{call.name}: out[{i}] is {dst.dtype}, but dtype is {move.dtype}")
    module.permute_into(out, xs, steps, call.scalars(beta, len(xs), "beta"))
    return list(out)


def _permute_as_given(
    call: Call, xs: Tensors, perm: Any, out: Any, options: Any, is_batched: bool = True
) -> Tensors:
    perms = call.perms(perm, xs)
    shapes = [[x.shape[axis] for axis in each] for x, each in zip(xs, perms, strict=True)]
    return _permute(call, xs, perms, out, options, call.values(xs, shapes, is_batched))


def permute_copy(x: Any, perm: Any, out: Any, *options: Any) -> Any:
    call = Call("permute_copy", *options[4:])
    xs, dsts = call.tensors([x], "x"), None if out is None else call.rows([out], 1)
    return _permute_as_given(call, xs, [perm], dsts, options[:4], is_batched=False)[0]


def batched_permute(xs: Any, perm: Any, out: Any, *options: Any) -> Any:
    call = Call("batched_permute", *options[4:])
    xs = call.tensors(xs, "xs")
    dsts = None if out is None else call.rows(out, len(xs))
    ys = _permute_as_given(call, xs, perm, dsts, options[:4])
    return ys if out is None else out


def foreach_copy(dsts: Any, srcs: Any, *options: Any) -> None:
    call = Call("foreach_copy", *options[3:])
    srcs = call.tensors(srcs, "srcs")
    dsts = call.rows(call.tensors(dsts, "dsts"), len(srcs))
    for i, (dst, src) in enumerate(zip(dsts, srcs, strict=True)):
        shape = [1] * (dst.ndim - src.ndim) + list(src.shape)
        wanted = [1] * (src.ndim - dst.ndim) + list(dst.shape)
        if any(own != 1 and own != extent for own, extent in zip(shape, wanted, strict=True)):
            call.check_shape(src, dst.shape, f"srcs[{i}]")
        srcs[i] = src.expand(wanted)[(0,) * (src.ndim - dst.ndim)]
    _permute_as_given(call, srcs, None, dsts, (None, *options[:3]))


def _unmerged_values(
    call: Call, xs: Tensors, each: list[Regrouping], is_batched: bool
) -> list[Values] | None:
    """For results that have the named axes alone."""
    values = call.values(xs, [regrouping.unmerged for regrouping in each], is_batched)
    return values and [
        own.at(dict.fromkeys(regrouping.units, 0))
        for own, regrouping in zip(values, each, strict=True)
    ]


def _rearrange_each(
    call: Call,
    xs: Tensors,
    pattern: str,
    sizes: Any,
    out: Any,
    options: Any,
    is_batched: bool = False,
) -> Any:
    each = [regrouping_of(x.shape, pattern, sizes) for x in xs]
    split = [x.view(regrouping.extents) for x, regrouping in zip(xs, each, strict=True)]
    if out is not None:
        out = list(out)
        for i, regrouping in enumerate(each):
            call.check_shape(out[i], regrouping.shape, f"out[{i}]")
            out[i] = out[i].view([regrouping.extents[axis] for axis in regrouping.perm])
    values = _unmerged_values(call, xs, each, is_batched)
    ys = _permute(call, split, [regrouping.perm for regrouping in each], out, options, values)
    return out or [y.view(regrouping.shape) for y, regrouping in zip(ys, each, strict=True)]


def _rearrange_stack(
    call: Call, xs: Tensors, pattern: str, sizes: Any, out: Any, options: Any
) -> Any:
    if not xs:
        raise ValueError("rearrange: an empty list cannot be stacked")
    shape = xs[0].shape
    for i, x in enumerate(xs):
        call.check_shape(x, shape, f"x[{i}]")
    regrouping = regrouping_of([len(xs), *shape], pattern, sizes)
    extents, batch, back = regrouping.extents, regrouping.groups[0], inverse(regrouping.perm)
    indices = list(itertools.product(*map(range, batch)))
    values = _unmerged_values(call, xs, [regrouping] * len(xs), is_batched=True)
    values = values and [
        own.permuted(back).at(dict(enumerate(index)))
        for own, index in zip(values, indices, strict=True)
    ]
    split = [x.view(extents[len(batch) :]) for x in xs]
    perms = call.perms(None, split)
    if out is not None:
        call.check_shape(out, regrouping.shape, "out")
        stack = out.view([extents[axis] for axis in regrouping.perm]).permute(back)
        _permute(call, split, perms, [stack[index] for index in indices], options, values)
        return out
    dtype, alpha, beta, conj = options
    dtype = call.dtype(dtype, functools.reduce(torch.promote_types, [x.dtype for x in xs]))
    call.check_no_beta(beta)
    if values or call.moves(perms, xs, dtype, alpha, conj) != call.moves(perms, xs, None, 1, False):
        xs = [
            y.view(shape)
            for y in _permute(call, split, perms, None, (dtype, alpha, 0, conj), values)
        ]
    return _rearrange_each(Call(call.name, None), [torch.stack(xs)], pattern, sizes, None, _PLAIN)[
        0
    ]


def rearrange_by_sizes(x: Any, pattern: str, sizes: Any, out: Any, *options: Any) -> Any:
    call = Call("rearrange", *options[4:])
    dsts = None if out is None else call.rows([out], 1)
    if is_listed(x):
        return _rearrange_stack(call, call.tensors(x, "x"), pattern, sizes, out, options[:4])
    (y,) = _rearrange_each(call, call.tensors([x], "x"), pattern, sizes, dsts, options[:4])
    return y if out is None else out


def batched_rearrange_by_sizes(xs: Any, pattern: str, sizes: Any, out: Any, *options: Any) -> Any:
    call = Call("batched_rearrange", *options[4:])
    xs = call.tensors(xs, "xs")
    dsts = None if out is None else call.rows(out, len(xs))
    ys = _rearrange_each(call, xs, pattern, sizes, dsts, options[:4], is_batched=True)
    return ys if out is None else out


def contiguous(x: Any, layout: Any, dtype: Any, stream: Any) -> Any:
    call = Call("contiguous", stream)
    own = sorted(range(x.ndim), key=lambda axis: -x.stride(axis))
    order = _core.resolve_layout(layout, own)
    if call.dtype(dtype, x.dtype) == x.dtype and x.permute(order).is_contiguous():
        return x
    return _permute(call, [x], [order], None, (dtype, 1, 0, False))[0].permute(inverse(order))


def plan_tensors(
    xs: Any, perm: Any, out: Any, dtype: Any, strategy: Any, values: Any
) -> _core.Planned:
    """A plan reads no value, so tensors that have no memory can stand for those that will."""
    call = Call("Plan", None)
    if not is_listed(xs):
        xs, out = [xs], None if out is None else [out]
    xs = call.tensors(xs, "xs")
    moves = call.moves(call.perms(perm, xs), xs, dtype, 1, False)
    out = (
        operators.permute([x.detach() for x in xs], moves)
        if out is None
        else call.rows(out, len(xs))
    )

    def stored(x: torch.Tensor) -> tuple[Any, ...]:
        name, size = _core.dtype_name(x.dtype), x.element_size()
        element = (name or "opaque", size, False, False, False, None if name else x.dtype)
        return element, x.shape, [stride * size for stride in x.stride()]

    return _core.plan_again(
        {
            "srcs": [stored(x) for x in xs],
            "dsts": [stored(y) for y in out],
            "perm": [move.perm for move in moves],
            "strategy": strategy,
            "device": "cpu",
            "values": values,
        }
    )


def run_planned(planned: _core.Planned, *arguments: Any) -> Any:
    return run_stored(planned.text, planned.values, *arguments)


def run_stored(plan: str, values: Any, xs: Any, out: Any, *options: Any) -> Any:
    alpha, beta, conj, stream = options
    call, planned, is_one = (
        Call("Plan", stream, *values or ()),
        _stored.plan_in(plan),
        not is_listed(xs),
    )
    srcs = call.tensors([xs] if is_one else xs, "xs")
    dsts = None if out is None else call.rows([out] if is_one else out, len(srcs))
    unit, count, moves = _core.outline_of(planned, len(srcs) + 1)
    if len(moves) != len(srcs):
        raise ValueError(
            f"Plan: the plan is for {count} {unit}s, but there are {len(srcs)} tensors"
        )
    for i, (x, ((shape, dtype), _)) in enumerate(zip(srcs, moves, strict=True)):
        if unit == "tensor":
            call.check_shape(x, shape, f"xs[{i}]")
        if (_core.dtype_name(x.dtype) or "opaque") != dtype:
            raise ValueError(f"Plan: xs[{i}] is {x.dtype}, but the plan is for {dtype}")
    if unit == "tensor":
        perm = _core.arguments_of(planned)["perm"]
        dtypes = [None if dtype == "opaque" else dtype for _, (_, dtype) in moves]
        ys = _permute_as_given(call, srcs, perm, dsts, (dtypes, alpha, beta, conj))
        return out if out is not None else ys[0] if is_one else ys

    def scalars(value: Any, name: str) -> list[complex]:
        each = call.scalars(value, count, name)
        return each[:1] if len(set(each)) == 1 else each

    flag = bool(call.each(conj, 1, "conj")[0])
    if dsts is not None:
        call.check_unrecorded(srcs + dsts)
        operators.blocks_into(
            dsts[0], srcs[0], plan, scalars(alpha, "alpha"), scalars(beta, "beta"), flag
        )
        return out
    call.check_no_beta(beta)
    if is_tracked(srcs[0]):
        _core.reverse_of(planned)  # Raises if no gradient can flow.
    y = operators.blocks(srcs[0], plan, False, moves[0][1][0], scalars(alpha, "alpha"), flag)
    return y if is_one else [y]
