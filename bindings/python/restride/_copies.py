"""The one-shot copies."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._direct import direct, engine, listed
from ._types import Axes, Flags, Perms, Scalar, Scalars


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
) -> Any:
    """Permutes the axes of one tensor into new memory, or into `out`.

    Computes `out = convert(alpha * permute(x) + beta * out)` in one pass. Axis k of the result is
    axis `perm[k]` of `x`, and None leaves the axes as they are. A fresh result is C-contiguous, of
    the kind of `x` and on its device.

    >>> x = np.arange(6).reshape(2, 3)
    >>> rs.permute_copy(x, (1, 0)).tolist()
    [[0, 3], [1, 4], [2, 5]]
    >>> rs.permute_copy(x, (-1, 0), dtype="float16", alpha=0.5).tolist()
    [[0.0, 1.5], [0.5, 2.0], [1.0, 2.5]]
    >>> total = np.ones((3, 2))
    >>> rs.permute_copy(x, (1, 0), out=total, beta=1).tolist()
    [[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]
    """
    call = engine((x, out), (perm, dtype, alpha, beta, conj, stream)).permute_copy
    return call(x, perm, out, dtype, alpha, beta, conj, stream)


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
) -> Any:
    """Permutes a list of tensors in one pass, or one GPU launch.

    Computes `out[i] = convert(alpha[i] * permute(xs[i]) + beta[i] * out[i])`. Each of `perm`,
    `dtype`, `alpha`, `beta` and `conj` is one value for the batch, or a list with one for each
    tensor. `out` is a list, or one tensor whose first axis is the batch. Returns a list of fresh
    results, or `out`.

    >>> xs = [np.ones((2, 3)), np.ones((4, 5))]
    >>> [y.shape for y in rs.batched_permute(xs, (1, 0))]
    [(3, 2), (5, 4)]
    >>> ys = rs.batched_permute(xs, [(1, 0), None], alpha=[2, 3], dtype=np.float32)
    >>> [(y.shape, y.dtype.name, y.item(0)) for y in ys]
    [((3, 2), 'float32', 2.0), ((4, 5), 'float32', 3.0)]
    """
    xs = listed(xs)
    call = engine((xs, out), (perm, dtype, alpha, beta, conj, stream)).batched_permute
    return call(xs, perm, out, dtype, alpha, beta, conj, stream)


@direct
def foreach_copy(
    dsts: Iterable[Any],
    srcs: Iterable[Any],
    *,
    alpha: Scalars = 1,
    beta: Scalars = 0,
    conj: Flags = False,
    stream: object = None,
) -> None:
    """Does `dsts[i][...] = alpha[i] * srcs[i] + beta[i] * dsts[i]`, in one pass or one GPU launch.

    Dtypes and strides may differ from item to item. Each source is broadcast to its destination.

    >>> dsts = [np.empty(2, np.int8), np.empty((2, 2), np.float16)]
    >>> rs.foreach_copy(dsts, [np.array([-1.5, 300.0]), np.array([7, 8])])
    >>> [dst.tolist() for dst in dsts]
    [[-1, 127], [[7.0, 8.0], [7.0, 8.0]]]
    """
    dsts, srcs = listed(dsts), listed(srcs)
    call = engine((dsts, srcs), (alpha, beta, conj, stream)).foreach_copy
    call(dsts, srcs, alpha, beta, conj, stream)
