"""Changes of layout, by a pattern or by a name, for every kind of tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex

from ._direct import direct, engine, listed
from ._types import Flags, Layout, Operands, Perms, Rounding, Scalars

DEFAULTS = {
    "out": None,
    "dtype": None,
    "alpha": 1,
    "beta": 0,
    "conj": False,
    "stream": None,
    "scale": None,
    "shift": None,
    "scale_block": None,
    "rounding": "trunc",
    "saturate": None,
}


def _given(*options: object) -> dict[str, object]:
    """A default must not be taken for the size of an axis that has its name."""
    return {
        name: value
        for (name, default), value in zip(DEFAULTS.items(), options, strict=True)
        if type(value) is not type(default) or value != default
    }


@direct
def rearrange(
    x: Any,
    pattern: str,
    /,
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
    **axis_sizes: SupportsIndex,
) -> Any:
    """Splits, permutes and merges axes by an einops pattern, in one pass.

    A fresh result is always new and C-contiguous, whatever the strides of `x`. A list of tensors is
    stacked along a new first axis. A keyword that names an axis gives its size; the others are
    those of `permute_copy`. `scale` and `shift` broadcast against the result before its axes are
    merged.

    >>> images = np.zeros((8, 3, 32, 32), np.uint8)
    >>> rs.rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4, dtype="float16").shape
    (8, 64, 48)
    >>> rs.rearrange([np.array([1, 2]), np.array([3, 4])], "n i -> (i n)").tolist()
    [1, 3, 2, 4]
    """
    options, values = (
        (dtype, alpha, beta, conj, stream),
        (scale, shift, scale_block, rounding, saturate),
    )
    call = engine((x, out), (options, *axis_sizes.values()), values).rearrange
    return call(x, pattern, **_given(out, *options, *values), **axis_sizes)


@direct
def batched_rearrange(
    xs: Iterable[Any],
    pattern: str,
    /,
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
    **axis_sizes: SupportsIndex,
) -> Any:
    """Applies one einops pattern to each tensor of a list, all in one pass.

    A keyword that names an axis gives its size; the others are those of `batched_permute`.

    >>> xs = [np.zeros((5, 12)), np.zeros((2, 7, 8))]
    >>> [y.shape for y in rs.batched_rearrange(xs, "... t (h d) -> ... h t d", h=4)]
    [(4, 5, 3), (2, 4, 7, 2)]
    """
    xs = listed(xs)
    options, values = (
        (dtype, alpha, beta, conj, stream),
        (scale, shift, scale_block, rounding, saturate),
    )
    call = engine((xs, out), (options, *axis_sizes.values()), values).batched_rearrange
    return call(xs, pattern, **_given(out, *options, *values), **axis_sizes)


@direct
def contiguous(
    x: Any, *, layout: Layout = None, dtype: object = None, stream: object = None
) -> Any:
    """`x` itself if it is dense in `layout` and has `dtype`, else one copy that is.

    `layout` is a tuple of axes from outermost to innermost, or "contiguous", "fortran",
    "channels_last" or "preserve". The shape stays as it is.

    >>> x = np.zeros((8, 3, 4, 4), np.float32)
    >>> rs.contiguous(x) is x
    True
    >>> rs.contiguous(x, layout="channels_last", dtype="uint8").strides
    (48, 1, 12, 3)
    """
    return engine((x,), (layout, dtype, stream)).contiguous(x, layout, dtype, stream)
