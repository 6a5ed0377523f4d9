"""What the operators in torch.ops.restride share: how they are defined, and take their arguments.

Exported programs store the schemas, so they never change. A schema has no nested lists and no lists
of dtypes or complex numbers: `perms` holds one permutation after another, `dtypes` holds names with
commas between them, and `alpha` and `beta` hold real and imaginary parts in turn. `plan` is as
_stored.text_of gives it.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import torch
from torch.autograd import forward_ad

from .linear import Map, Move, RestrideTransformed, Tensors

library = torch.library.Library("restride", "DEF")
ops = torch.ops.restride


def define(schema: str, kernel: Callable[..., Any], fake: object, batched: object) -> None:
    name = library.define(schema, tags=[torch.Tag.pt2_compliant_tag])

    def run(*arguments: Any) -> Any:
        with torch.no_grad():
            return kernel(*arguments)

    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"restride::{name}", fake, lib=library)
    torch.library.register_vmap(f"restride::{name}", batched, lib=library)


def parts_of(numbers: Sequence[complex]) -> list[float]:
    return [float(part) for number in numbers for part in (number.real, number.imag)]


def numbers_in(parts: Sequence[float]) -> list[complex]:
    return [complex(real, imag) for real, imag in zip(parts[::2], parts[1::2], strict=True)]


def pack(moves: Sequence[Move]) -> tuple[list[int], str, list[float], list[int]]:
    return (
        [axis for move in moves for axis in move.perm],
        ",".join(str(move.dtype).removeprefix("torch.") for move in moves),
        parts_of([move.alpha for move in moves]),
        [int(move.conj) for move in moves],
    )


def unpack(ranks: Sequence[int], perms: Any, dtypes: str, alpha: Any, conj: Any) -> list[Move]:
    axes = iter(perms)
    return [
        Move(list(islice(axes, rank)), getattr(torch, dtype), scalar, bool(flag))
        for rank, dtype, scalar, flag in zip(
            ranks, dtypes.split(","), numbers_in(alpha), conj, strict=True
        )
    ]


def moves_of(xs: Tensors, packed: Sequence[Any]) -> list[Move]:
    return unpack([x.ndim for x in xs], *packed)


def is_transformed() -> bool:
    """An operator's own rule serves backward(), but neither torch.func nor forward mode."""
    transforms = {each.key().name for each in torch._C._functorch.get_interpreter_stack() or ()}
    return bool(transforms & {"Grad", "Jvp"} or forward_ad._current_level >= 0)


def recorded(run: Map, forward: Map, adjoint: Map, xs: Tensors) -> Tensors:
    return (
        list(RestrideTransformed.apply(run, forward, adjoint, *xs)) if is_transformed() else run(xs)
    )


def batch_first(x: torch.Tensor, axis: int | None, size: int) -> torch.Tensor:
    return x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0)


def with_batch_axis(move: Move) -> Move:
    return move._replace(perm=[0, *(axis + 1 for axis in move.perm)])


def refuse_shared_destination(src_axis: int | None) -> None:
    if src_axis is not None:
        raise ValueError("vmap: a source has the mapped axis, but its destination does not")


def no_gradients(ctx: Any) -> list[Any]:
    """For the arguments after the first. PyTorch takes an empty list for one of tensors."""
    return [[] if each == [] else None for each in ctx.needs_input_grad[1:]]


def refuse_jit_trace() -> None:
    if torch.jit.is_tracing():  # It would take an operator that only writes for dead code.
        raise TypeError(
            "torch.jit.trace cannot record a write into given tensors; use torch.export"
        )
