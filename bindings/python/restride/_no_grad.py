"""The switch that stops restride.Tensor from recording its graph."""

from collections.abc import Iterator
from contextlib import contextmanager

from ._core import _set_grad_enabled


@contextmanager
def no_grad() -> Iterator[None]:
    """Inside it, this thread records no nodes for restride's tensors. Also a decorator.

    >>> w = rs.zeros((2, 2), requires_grad=True)
    >>> with rs.no_grad():
    ...     w.T.requires_grad
    False
    """
    was_enabled = _set_grad_enabled(False)
    try:
        yield
    finally:
        _set_grad_enabled(was_enabled)
