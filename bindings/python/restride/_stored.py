"""The stored forms of plans and tensors. Pickles name the functions here, so those never move.

In version 1 a plan is the dict of its arguments:

    over tensors    srcs, dsts: a (dtype, shape, strides in bytes) for each tensor; device
    over blocks     blocks: the words of src/blocks.h; src_dtype, dtype
    both            perm: one tuple, or a list of them; strategy

A dtype there is (name, size, swapped, conjugated, negated, opaque). The last is the framework's own
dtype if restride only moves it, and else None. A tensor is its values, dense and little-endian.

Version 2 adds one key to a plan over tensors: values, which is (scale, shift, scale_block,
rounding, saturate) as they were given.

Version 3 adds keys to a plan over blocks, each only where it is not the default: dst_size, gaps,
fused (one tuple of counts, or a list of them), inversions (how often inverse() was then called),
and in the place of blocks, groups: as _blocks.words_of gives them.

Each plan is written in the first version that can hold it.
"""

import base64
import functools
import json
import weakref
import zlib
from typing import Any

from . import _core

FIRST_VERSION, LAST_VERSION = 1, 3


def version_for(arguments: dict[str, Any]) -> int:
    if arguments.keys() & {"dst_size", "gaps", "fused", "inversions", "groups"}:
        return 3
    return 2 if "values" in arguments else FIRST_VERSION


def _check(version: int, what: str) -> None:
    if version not in range(FIRST_VERSION, LAST_VERSION + 1):
        raise ValueError(
            f"this {what} is stored in version {version}, and this restride reads up to version "
            f"{LAST_VERSION}; upgrade restride"
        )


def load_plan(version: int, cls: Any, arguments: dict[str, Any]) -> Any:
    _check(version, "plan")
    return cls._of(_core.plan_again(arguments))


def load_bound_plan(version: int, plan: Any, xs: Any, out: Any, fixed: bool) -> Any:
    _check(version, "bound plan")
    return plan.bind(xs, out, fixed=fixed)


def load_tensor(version: int, fields: dict[str, Any]) -> Any:
    _check(version, "tensor")
    tensor = _core.tensor_from_bytes(*(fields[k] for k in ("values", "shape", "layout", "dtype")))
    tensor = _core.asarray(tensor.to(device=fields["device"]), fields["requires_grad"])
    if fields["grad"] is not None:
        tensor.grad = fields["grad"]
    return tensor


_texts: "weakref.WeakKeyDictionary[_core.Planned, str]" = weakref.WeakKeyDictionary()


def text_of(planned: _core.Planned) -> str:
    """A plan as one string, which is how a graph of PyTorch's holds it, in memory and on disk.

    Its values are left out, since their tensors are inputs of the graph."""
    if planned not in _texts:
        arguments = _core.arguments_of(planned)
        arguments.pop("values", None)
        for key in arguments.keys() & {"blocks", "groups"}:
            arguments[key] = base64.b64encode(zlib.compress(arguments[key], 1)).decode()
        _texts[planned] = json.dumps([version_for(arguments), arguments], default=str)
    return _texts[planned]


@functools.lru_cache(maxsize=256)
def plan_in(text: str) -> _core.Planned:
    version, arguments = json.loads(text)
    _check(version, "plan")
    for key in arguments.keys() & {"blocks", "groups"}:
        arguments[key] = zlib.decompress(base64.b64decode(arguments[key]))
    return _core.plan_again(arguments)
