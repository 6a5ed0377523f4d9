"""The functions on the graph of restride.Tensor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from . import _core
from ._tensor import Tensor


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Any = None,
    create_graph: bool = False,
) -> tuple[Tensor, ...]:
    """The gradients of `outputs`, as a tuple with one for each of `inputs`.

    Each argument is a tensor or a sequence of them. An input that the outputs do not depend on gets
    zeros. No tensor's `grad` changes.

    >>> x = rs.asarray(np.array(2.0), requires_grad=True)
    >>> (slope,) = rs.grad(x * x * x, x, create_graph=True)
    >>> slope.numpy().item(), rs.grad(slope, x)[0].numpy().item()
    (12.0, 12.0)
    """
    return _core.grad(outputs, inputs, grad_outputs, create_graph)


def graph_dot(t: Tensor) -> str:
    """The graph behind `t` as Graphviz text, with names, permutations and shapes.

    >>> "permute (1, 0)" in rs.graph_dot(rs.zeros((2, 3), requires_grad=True).T)
    True
    """
    return _core.graph_dot(t)


@contextmanager
def no_grad() -> Iterator[None]:
    """Inside it, this thread records no nodes for restride's tensors. Also a decorator.

    >>> w = rs.zeros((2, 2), requires_grad=True)
    >>> with rs.no_grad():
    ...     w.T.requires_grad
    False
    """
    was_enabled = _core.enable_gradients(False)
    try:
        yield
    finally:
        _core.enable_gradients(was_enabled)
