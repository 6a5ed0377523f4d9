"""One tensor's scale, shift and rule of its cast, on their way to an operator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

# The keywords scale, shift, scale_block, rounding and saturate, where none is given.
NO_VALUES = (None, None, None, "trunc", None)


class Values(NamedTuple):
    """Each tensor has the result's rank, and `block` a size for each axis."""

    scale: torch.Tensor | None
    shift: torch.Tensor | None
    block: Sequence[int]
    rounding: str = "trunc"
    saturate: bool | None = None

    def viewed(
        self, view: Callable[[torch.Tensor], torch.Tensor], block: Sequence[int]
    ) -> "Values":
        scale, shift = (None if x is None else view(x) for x in (self.scale, self.shift))
        return self._replace(scale=scale, shift=shift, block=block)

    def permuted(self, perm: Sequence[int]) -> "Values":
        return self.viewed(lambda x: x.permute(perm), [self.block[axis] for axis in perm])

    def at(self, steps: dict[int, int]) -> "Values":
        """For the slice of the result at these steps along some axes, which it no longer has."""

        def sliced(x: torch.Tensor) -> torch.Tensor:
            for axis in sorted(steps, reverse=True):
                x = x.select(axis, steps[axis] // self.block[axis] if x.shape[axis] > 1 else 0)
            return x

        return self.viewed(sliced, [size for k, size in enumerate(self.block) if k not in steps])

    def linear(self) -> "Values":
        """What a tangent goes through."""
        return Values(self.scale, None, self.block)
