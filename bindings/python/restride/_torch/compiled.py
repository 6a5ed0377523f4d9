"""What torch.compile finds in the extension's place. Its graph holds each of these calls whole."""

from typing import Any

import torch

from .. import _core
from .._rearrange import DEFAULTS
from . import calls, sums

permute_copy = torch.compiler.allow_in_graph(calls.permute_copy)
batched_permute = torch.compiler.allow_in_graph(calls.batched_permute)
foreach_copy = torch.compiler.allow_in_graph(calls.foreach_copy)
permute_sum = torch.compiler.allow_in_graph(sums.permute_sum)
contiguous = torch.compiler.allow_in_graph(calls.contiguous)
run_planned = calls.run_planned
torch.compiler.allow_in_graph(calls.run_stored)


class _Eager:
    """The extension, each of whose calls breaks the graph."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: _call_eagerly(name, args, kwargs)


@torch.compiler.disable
def _call_eagerly(name: str, args: Any, kwargs: Any) -> Any:
    return getattr(_core, name)(*args, **kwargs)


eager = _Eager()

_CONSTANTS = (bool, int, float, complex, str, torch.dtype, torch.memory_format, torch.SymInt)


def can_take(tensors: tuple[object, ...], others: tuple[object, ...], values: object) -> bool:
    return (
        _are_all(tensors, (torch.Tensor,))
        and _are_all(others, _CONSTANTS)
        and _are_all(values, (torch.Tensor, *_CONSTANTS))
    )


def _are_all(value: object, types: tuple[type, ...]) -> bool:
    if isinstance(value, (list, tuple)):
        return all([_are_all(item, types) for item in value])  # noqa: C419
    return value is None or isinstance(value, types)


def _sizes_and_options(pattern: str, keywords: dict[str, Any]) -> list[Any]:
    options: dict[str, Any] = dict(DEFAULTS)
    sizes: dict[str, Any] = {}
    for name, value in keywords.items():
        is_size = isinstance(value, (int, torch.SymInt)) and _core.pattern_has_axis(pattern, name)
        (options if name in options and not is_size else sizes)[name] = value
    return [sizes, *options.values()]


@torch.compiler.allow_in_graph
def rearrange(x: Any, pattern: str, /, **keywords: Any) -> Any:
    return calls.rearrange_by_sizes(x, pattern, *_sizes_and_options(pattern, keywords))


@torch.compiler.allow_in_graph
def batched_rearrange(xs: Any, pattern: str, /, **keywords: Any) -> Any:
    return calls.batched_rearrange_by_sizes(xs, pattern, *_sizes_and_options(pattern, keywords))
