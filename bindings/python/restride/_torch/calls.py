"""The public calls in terms of the operators. Each takes the arguments of the extension's own."""

import functools
import itertools
from typing import Any

import torch

from .. import _core, _stored
from . import operators
from .arguments import Call, is_listed
from .linear import Tensors, check_differentiable, inverse, is_tracked
from .patterns import regrouping_of


def _permute(
    call: Call, xs: Tensors, perms: Any, out: Any, dtype: Any, alpha: Any, beta: Any, conj: Any
) -> Tensors:
    """Fresh results, or the list `out`."""
    moves = call.moves(perms, xs if out is None else out, dtype, alpha, conj)
    if out is None:
        call.check_no_beta(beta)
        for x, move in zip(xs, moves, strict=True):
            if is_tracked(x):
                check_differentiable(move.dtype)
        return operators.permute(xs, moves)
    call.check_unrecorded(xs + out)
    for i, (x, move, dst) in enumerate(zip(xs, moves, out, strict=True)):
        call.check_shape(dst, [x.shape[axis] for axis in move.perm], f"out[{i}]")
        if dst.dtype != move.dtype:
            raise ValueError(f"{call.name}: out[{i}] is {dst.dtype}, but dtype is {move.dtype}")
    operators.permute_into(out, xs, moves, call.scalars(beta, len(xs), "beta"))
    return list(out)


def permute_copy(x: Any, perm: Any, out: Any, *options: Any) -> Any:
    call = Call("permute_copy", options[-1])
    xs, dsts = call.tensors([x], "x"), None if out is None else call.rows([out], 1)
    return _permute(call, xs, call.perms([perm], xs), dsts, *options[:-1])[0]


def batched_permute(xs: Any, perm: Any, out: Any, *options: Any) -> Any:
    call = Call("batched_permute", options[-1])
    xs = call.tensors(xs, "xs")
    dsts = None if out is None else call.rows(out, len(xs))
    ys = _permute(call, xs, call.perms(perm, xs), dsts, *options[:-1])
    return ys if out is None else out


def foreach_copy(dsts: Any, srcs: Any, alpha: Any, beta: Any, conj: Any, stream: Any) -> None:
    call = Call("foreach_copy", stream)
    srcs = call.tensors(srcs, "srcs")
    dsts = call.rows(call.tensors(dsts, "dsts"), len(srcs))
    for i, (dst, src) in enumerate(zip(dsts, srcs, strict=True)):
        shape = [1] * (dst.ndim - src.ndim) + list(src.shape)
        wanted = [1] * (src.ndim - dst.ndim) + list(dst.shape)
        if any(own != 1 and own != extent for own, extent in zip(shape, wanted, strict=True)):
            call.check_shape(src, dst.shape, f"srcs[{i}]")
        srcs[i] = src.expand(wanted)[(0,) * (src.ndim - dst.ndim)]
    _permute(call, srcs, call.perms(None, srcs), dsts, None, alpha, beta, conj)


def _rearrange_each(
    call: Call, xs: Tensors, pattern: str, sizes: Any, out: Any, *options: Any
) -> Any:
    each = [regrouping_of(x.shape, pattern, sizes) for x in xs]
    split = [x.view(regrouping.extents) for x, regrouping in zip(xs, each, strict=True)]
    if out is not None:
        out = list(out)
        for i, regrouping in enumerate(each):
            call.check_shape(out[i], regrouping.shape, f"out[{i}]")
            out[i] = out[i].view([regrouping.extents[axis] for axis in regrouping.perm])
    ys = _permute(call, split, [regrouping.perm for regrouping in each], out, *options)
    return out or [y.view(regrouping.shape) for y, regrouping in zip(ys, each, strict=True)]


def _rearrange_stack(
    call: Call, xs: Tensors, pattern: str, sizes: Any, out: Any, *options: Any
) -> Any:
    if not xs:
        raise ValueError("rearrange: an empty list cannot be stacked")
    for i, x in enumerate(xs):
        call.check_shape(x, xs[0].shape, f"x[{i}]")
    dtype, alpha, beta, conj = options
    if out is None:
        common = functools.reduce(torch.promote_types, [x.dtype for x in xs])
        dtype = call.dtype(dtype, common)
        perms = call.perms(None, xs)
        call.check_no_beta(beta)
        if call.moves(perms, xs, dtype, alpha, conj) != call.moves(perms, xs, None, 1, False):
            xs = _permute(call, xs, perms, None, dtype, alpha, 0, conj)
        return _rearrange_each(call, [torch.stack(xs)], pattern, sizes, None, None, 1, 0, False)[0]
    regrouping = regrouping_of([len(xs), *xs[0].shape], pattern, sizes)
    call.check_shape(out, regrouping.shape, "out")
    extents, batch = regrouping.extents, regrouping.groups[0]
    stack = out.view([extents[axis] for axis in regrouping.perm]).permute(inverse(regrouping.perm))
    dsts = [stack[index] for index in itertools.product(*map(range, batch))]
    xs = [x.view(extents[len(batch) :]) for x in xs]
    _permute(call, xs, call.perms(None, xs), dsts, *options)
    return out


def rearrange_by_sizes(x: Any, pattern: str, sizes: Any, out: Any, *options: Any) -> Any:
    call = Call("rearrange", options[-1])
    dsts = None if out is None else call.rows([out], 1)
    if is_listed(x):
        return _rearrange_stack(call, call.tensors(x, "x"), pattern, sizes, out, *options[:-1])
    (y,) = _rearrange_each(call, call.tensors([x], "x"), pattern, sizes, dsts, *options[:-1])
    return y if out is None else out


def batched_rearrange_by_sizes(xs: Any, pattern: str, sizes: Any, out: Any, *options: Any) -> Any:
    call = Call("batched_rearrange", options[-1])
    xs = call.tensors(xs, "xs")
    dsts = None if out is None else call.rows(out, len(xs))
    ys = _rearrange_each(call, xs, pattern, sizes, dsts, *options[:-1])
    return ys if out is None else out


def contiguous(x: Any, layout: Any, dtype: Any, stream: Any) -> Any:
    call = Call("contiguous", stream)
    own = sorted(range(x.ndim), key=lambda axis: -x.stride(axis))
    order = _core.resolve_layout(layout, own)
    if call.dtype(dtype, x.dtype) == x.dtype and x.permute(order).is_contiguous():
        return x
    return _permute(call, [x], [order], None, dtype, 1, 0, False)[0].permute(inverse(order))


def plan_tensors(xs: Any, perm: Any, out: Any, dtype: Any, strategy: Any) -> _core.Planned:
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
        }
    )


def run_planned(planned: _core.Planned, *arguments: Any) -> Any:
    return run_stored(planned.text, *arguments)


def run_stored(plan: str, xs: Any, out: Any, alpha: Any, beta: Any, conj: Any, stream: Any) -> Any:
    call, planned, is_one = Call("Plan", stream), _stored.plan_in(plan), not is_listed(xs)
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
        perms = call.perms(_core.arguments_of(planned)["perm"], srcs)
        dtypes = [None if dtype == "opaque" else dtype for _, (_, dtype) in moves]
        ys = _permute(call, srcs, perms, dsts, dtypes, alpha, beta, conj)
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
