"""The sum of several permuted tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._direct import engine
from ._types import Axes, Scalar


def _is_perm(perm: Any) -> bool:
    return perm is None or isinstance(perm, (tuple, list, range)) or getattr(perm, "ndim", 0) == 1


def permute_sum(
    terms: Iterable[tuple[Scalar, Any, Axes | None]],
    *,
    out: Any = None,
    dtype: object = None,
    beta: Scalar = 0,
    stream: object = None,
) -> Any:
    """Adds permuted tensors in one pass, or one GPU launch.

    Each term is `(coefficient, tensor, perm)`, and the result is the sum of
    `coefficient * permute(tensor, perm)`, plus `beta * out`. Each product is rounded, and they are
    added in order. `out` may be among the tensors. A fresh result is C-contiguous, of the first
    tensor's kind, and by default of a dtype that holds those of all the tensors.

    >>> t = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> rs.permute_sum([(2, t, None), (-1, t, (1, 0))]).tolist()
    [[1.0, 1.0], [4.0, 4.0]]
    >>> rs.permute_sum([(0.5, t, None), (0.5, t, (1, 0))], out=t).tolist()
    [[1.0, 2.5], [2.5, 4.0]]
    """
    coefficients, tensors, perms = [], [], []
    for i, term in enumerate(terms):
        if not isinstance(term, (tuple, list)) or len(term) != 3 or not _is_perm(term[2]):
            raise TypeError(f"permute_sum: terms[{i}] must be (coefficient, tensor, axes or None)")
        coefficients.append(term[0])
        tensors.append(term[1])
        perms.append(term[2])
    if not tensors:
        raise ValueError("permute_sum: terms is empty; a sum needs one term at least")
    call = engine((tensors, out), (coefficients, perms, dtype, beta, stream)).permute_sum
    return call(coefficients, tensors, perms, out, dtype, beta, stream)
