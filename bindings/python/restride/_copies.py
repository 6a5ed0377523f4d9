"""The one-shot copies."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._direct import direct, engine, listed
from ._types import Axes, Flags, Operand, Operands, Perms, Rounding, Scalar, Scalars


@direct
def permute_copy(
    x: Any,
    perm: Axes | None = None,
    *,
    out: Any = None,
    dtype: object = None,
    alpha: Scalar = 1,
    beta: Scalar = 0,
    conj: bool = False,
    stream: object = None,
    scale: Operand = None,
    shift: Operand = None,
    scale_block: Axes | None = None,
    rounding: Rounding = "trunc",
    saturate: bool | None = None,
) -> Any:
    """Permutes the axes of one tensor into new memory, or into `out`.

    Computes `out = convert(alpha * (scale * permute(x) + shift) + beta * out)` in one pass. Axis k
    of the result is axis `perm[k]` of `x`, and None leaves the axes as they are. A fresh result is
    C-contiguous, of the kind of `x` and on its device.

    `scale` and `shift` are numbers, or real tensors that broadcast against the result. With
    `scale_block`, a size for each axis of the result, they have an entry for each block. Into
    integers, `rounding` is "trunc" or "nearest". Into floats, `saturate` says whether overflow
    gives the largest finite value; by default it does only in a dtype that has no infinity.

    >>> x = np.arange(6).reshape(2, 3)
    >>> rs.permute_copy(x, (1, 0)).tolist()
    [[0, 3], [1, 4], [2, 5]]
    >>> rs.permute_copy(x, (-1, 0), dtype="float16", alpha=0.5).tolist()
    [[0.0, 1.5], [0.5, 2.0], [1.0, 2.5]]
    >>> total = np.ones((3, 2))
    >>> rs.permute_copy(x, (1, 0), out=total, beta=1).tolist()
    [[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]
    >>> rs.permute_copy(x, (1, 0), scale=np.array([0.9, 10]), rounding="nearest").tolist()
    [[0, 30], [1, 40], [2, 50]]
    """
    options, values = (
        (dtype, alpha, beta, conj, stream),
        (scale, shift, scale_block, rounding, saturate),
    )
    return engine((x, out), (perm, options), values).permute_copy(x, perm, out, *options, *values)


@direct
def batched_permute(
    xs: Iterable[Any],
    perm: Perms = None,
    *,
    out: Any = None,
    dtype: object = None,
    alpha: Scalars = 1,
    beta: Scalars = 0,
    conj: Flags = False,
    stream: object = None,
    scale: Operands = None,
    shift: Operands = None,
    scale_block: Perms = None,
    rounding: Rounding = "trunc",
    saturate: bool | None = None,
) -> Any:
    """Permutes a list of tensors in one pass, or one GPU launch.

    It is `permute_copy` for each. Each of `perm`, `dtype`, `alpha`, `beta`, `conj`, `scale`,
    `shift` and `scale_block` is one value for the batch, or a list with one for each tensor. `out`
    is a list, or one tensor whose first axis is the batch. Returns fresh results, or `out`.

    >>> xs = [np.ones((2, 3)), np.ones((4, 5))]
    >>> [y.shape for y in rs.batched_permute(xs, (1, 0))]
    [(3, 2), (5, 4)]
    >>> ys = rs.batched_permute(xs, [(1, 0), None], alpha=[2, 3], dtype=np.float32)
    >>> [(y.shape, y.dtype.name, y.item(0)) for y in ys]
    [((3, 2), 'float32', 2.0), ((4, 5), 'float32', 3.0)]
    """
    xs = listed(xs)
    options, values = (
        (dtype, alpha, beta, conj, stream),
        (scale, shift, scale_block, rounding, saturate),
    )
    call = engine((xs, out), (perm, options), values).batched_permute
    return call(xs, perm, out, *options, *values)


@direct
def foreach_copy(
    dsts: Iterable[Any],
    srcs: Iterable[Any],
    *,
    alpha: Scalars = 1,
    beta: Scalars = 0,
    conj: Flags = False,
    stream: object = None,
    scale: Operands = None,
    shift: Operands = None,
    scale_block: Perms = None,
    rounding: Rounding = "trunc",
    saturate: bool | None = None,
) -> None:
    """Does `dsts[i][...] = alpha[i] * srcs[i] + beta[i] * dsts[i]`, in one pass or one GPU launch.

    Dtypes and strides may differ from item to item. Each source is broadcast to its destination.
    The keywords are those of `batched_permute`.

    >>> dsts = [np.empty(2, np.int8), np.empty((2, 2), np.float16)]
    >>> rs.foreach_copy(dsts, [np.array([-1.5, 300.0]), np.array([7, 8])])
    >>> [dst.tolist() for dst in dsts]
    [[-1, 127], [[7.0, 8.0], [7.0, 8.0]]]
    """
    dsts, srcs = listed(dsts), listed(srcs)
    options, values = (alpha, beta, conj, stream), (scale, shift, scale_block, rounding, saturate)
    engine((dsts, srcs), options, values).foreach_copy(dsts, srcs, *options, *values)
