"""What an einops pattern does to a shape whose extents may be symbols."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import _core


class Regrouping(NamedTuple):
    groups: list[list[int]]  # For each axis of the source, the extents that it splits into.
    perm: list[int]  # Of all those.
    shape: list[int]  # The result's.
    unmerged: list[int]  # The same before its axes are merged,
    units: list[int]  # and those axes there that have no name.

    @property
    def extents(self) -> list[int]:
        return [extent for group in self.groups for extent in group]


def regrouping_of(shape: Sequence[int], pattern: str, sizes: Mapping[str, int]) -> Regrouping:
    left, right = _core.pattern_sides(pattern, list(sizes))
    elided = [f".{k}" for k in range(len(shape) - len(left) + 1)] if ("...",) in left else []

    def spelled_out(side: Sequence[Sequence[str]]) -> list[list[str]]:
        groups: list[list[str]] = []
        for group in side:
            if group == ("...",):
                groups += [[name] for name in elided]
            else:
                groups.append(
                    [x for name in group for x in (elided if name == "(...)" else [name])]
                )
        return groups

    sources, results = spelled_out(left), spelled_out(right)
    misfit = ValueError(
        f"rearrange: the pattern {pattern!r} does not fit a tensor with these sizes"
    )
    if len(sources) != len(shape):
        raise misfit
    extents = dict(sizes)
    for group, extent in zip(sources, shape, strict=True):
        known = math.prod(sizes[name] for name in group if name in sizes)
        unknown = [name for name in group if name not in sizes]
        if unknown and known > 0:
            extents[unknown[0]] = extent // known
        elif unknown or known < 0:
            raise misfit
        if math.prod(extents[name] for name in group) != extent:
            raise misfit
    names = [name for group in sources for name in group]
    unmerged = [name for group in results for name in group or [""]]
    return Regrouping(
        [[extents[name] for name in group] for group in sources],
        [names.index(name) for group in results for name in group],
        [math.prod(extents[name] for name in group) for group in results],
        [extents.get(name, 1) for name in unmerged],
        [axis for axis, name in enumerate(unmerged) if not name],
    )
