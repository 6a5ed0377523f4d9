"""The `blocks` suite: the block structures of real tensor networks, in flat float64 buffers."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import restride as rs

from ._data import Array, same_bits, sources
from ._peers import Peer, PlainLoop, Variants
from ._timing import timed

_FOLDER = Path(__file__).parent / "blocks"


@dataclass(frozen=True)
class Structure:
    name: str
    suite = "blocks"
    family = ""

    @cached_property
    def fields(self) -> dict[str, Array]:
        with np.load(_FOLDER / f"{self.name}.npz") as file:
            return dict(file)

    @property
    def traffic(self) -> int:
        return 16 * int(self.fields["shape"].prod(axis=1).sum())

    def prepare(self) -> "StructureData":
        return StructureData(self.fields)


class StructureData:
    def __init__(self, fields: dict[str, Array]) -> None:
        self.fields, perm = fields, fields["perm"].tolist()
        sizes = [(int(fields[name]),) for name in ("src_size", "dst_size")]
        self.src, self.dst = sources(sizes, "float64")
        self.expected = np.zeros_like(self.dst)
        blocks = rs.Block(*(fields[name] for name in rs.Block._fields))
        self.make_plan = partial(rs.Plan.from_blocks, blocks, perm, "float64")
        self.plan = self.make_plan()
        self.views = []
        rows = zip(*(fields[name] for name in rs.Block._fields), strict=True)
        for shape, src_offset, dst_offset, src_strides, dst_strides in rows:
            src = np.ndarray(shape, "f8", self.src, 8 * src_offset, 8 * src_strides)
            dst, expected = (
                np.ndarray(shape[perm], "f8", buffer, 8 * dst_offset, 8 * dst_strides)
                for buffer in (self.dst, self.expected)
            )
            expected[...] = src.transpose(perm)
            self.views.append((dst, src.transpose(perm)))

    def reset(self) -> None:
        self.dst.fill(0)  # No source has that value.

    def is_right(self) -> bool:
        return same_bits([self.dst], [self.expected])

    def explain(self) -> str:
        return self.plan.explain()

    def ours(self) -> Variants:
        yield "block plan", timed(partial(self.plan, self.src, out=self.dst))

    def theirs(self, peer: Peer, threads: int) -> Variants:
        if isinstance(peer, PlainLoop):
            for count in {1, threads}:
                yield f"{count} thread(s)", peer.timer(self.views, count)


def structures() -> list[Structure]:
    return [Structure(path.stem) for path in sorted(_FOLDER.glob("*.npz"))]
