"""The `sums` suite. Its numbers are so simple that every order of adding gives the same bits."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

import restride as rs

from ._cases import ITEMSIZE, Shape, spell
from ._data import Array, poison, same_bits
from ._peers import NumPy, Peer, PyTorch, Variants
from ._structures import Structure
from ._timing import timed


def _whole_numbers(shape: Shape, dtype: str) -> Array:
    return np.random.default_rng(0).integers(1, 100, shape, np.int8).astype(dtype)


class Recoupling:
    """The groups of the SU(2) structure."""

    suite, name, family = "sums", "su2_corner_recouple", "groups"

    @property
    def traffic(self) -> int:
        return Structure(self.name).traffic

    def prepare(self) -> "RecouplingData":
        return RecouplingData(Structure(self.name).fields)


class RecouplingData:
    def __init__(self, fields: dict[str, Array]) -> None:
        shape, src_offset, dst_offset, src_strides, dst_strides = (
            fields[name] for name in rs.Block._fields
        )
        perm, counts = fields["perm"].tolist(), fields["group_size"]
        self.src = _whole_numbers((int(fields["src_size"]),), "float64")
        self.dst, self.packed, self.product = (np.zeros_like(self.src) for _ in range(3))
        # Odd multiples of 1/1024, so that no term is skipped.
        numbers = (2 * np.floor(fields["coefficients"] * 512) + 1) / 1024
        sizes = shape.prod(axis=1)
        starts = sizes.cumsum() - sizes
        groups, self.products = [], []
        for count, end, last in zip(counts, counts.cumsum(), (counts**2).cumsum(), strict=True):
            rows, first = slice(end - count, end), end - count
            matrix = numbers[last - count**2 : last].reshape(count, count)
            offsets, strides = (
                (src_offset[rows], dst_offset[rows]),
                (src_strides[rows], dst_strides[rows]),
            )
            groups.append(rs.Group(shape[first], *offsets, matrix, *strides))
            part = slice(starts[first], starts[first] + count * sizes[first])
            self.products.append(
                (
                    matrix,
                    self.packed[part].reshape(count, -1),
                    self.product[part].reshape(count, -1),
                )
            )
        self.plan = rs.Plan.from_groups(groups, perm, "float64")
        # Either of the two may permute.
        self.packings = {
            "pack permutes": (
                rs.Block(shape, src_offset, starts, src_strides), perm,
                rs.Block(shape[:, perm], starts, dst_offset, None, dst_strides), None,
            ),
            "unpack permutes": (
                rs.Block(shape, src_offset, starts, src_strides), None,
                rs.Block(shape, starts, dst_offset, None, dst_strides), perm,
            ),
        }  # fmt: skip
        next(self._packed_ways())[1](1)
        self.expected = self.dst.copy()

    def reset(self) -> None:
        self.dst.fill(0)

    def is_right(self) -> bool:
        return same_bits([self.dst + 0.0], [self.expected + 0.0])

    def explain(self) -> str:
        return self.plan.explain()

    def ours(self) -> Variants:
        yield "from_groups", timed(partial(self.plan, self.src, out=self.dst))

    def theirs(self, peer: Peer, threads: int) -> Variants:
        if isinstance(peer, NumPy):
            yield from self._packed_ways()

    def _packed_ways(self) -> Variants:
        def call(pack: rs.Plan, unpack: rs.Plan) -> None:
            dot = np.dot
            pack(self.src, out=self.packed)
            for matrix, packed, product in self.products:
                dot(matrix, packed, product)
            unpack(self.product, out=self.dst)

        for name, (first, first_perm, second, second_perm) in self.packings.items():
            pack = rs.Plan.from_blocks(first, first_perm, "float64")
            unpack = rs.Plan.from_blocks(second, second_perm, "float64")
            yield f"dot between two block plans, {name}", timed(partial(call, pack, unpack))


@dataclass(frozen=True)
class TwoTerms:
    """2 * t - permute(t); or in place, the mean of the two."""

    shape: Shape
    perm: Shape
    dtype: str
    in_place: bool
    suite = "sums"

    @property
    def family(self) -> str:
        return "in place" if self.in_place else "two terms"

    @property
    def name(self) -> str:
        return f"{spell(self.shape)} {spell(self.perm)} {self.dtype}{' in place' * self.in_place}"

    @property
    def traffic(self) -> int:
        return 2 * prod(self.shape) * ITEMSIZE[self.dtype]

    def prepare(self) -> "TwoTermsData":
        return TwoTermsData(self)


class TwoTermsData:
    def __init__(self, case: TwoTerms) -> None:
        self.case, self.first = case, _whole_numbers(case.shape, case.dtype)
        self.dst = np.empty_like(self.first)
        self.src = self.dst if case.in_place else self.first
        self.weights = (0.5, 0.5) if case.in_place else (2, -1)
        self.expected = self.weights[0] * self.first + self.weights[1] * self.first.transpose(
            case.perm
        )
        other = np.empty_like(self.first)
        self.plain_cast = timed(partial(rs.permute_copy, self.first, case.perm, out=other))

    def reset(self) -> None:
        if self.case.in_place:
            np.copyto(self.dst, self.first)
        else:
            poison([self.dst])

    def is_right(self) -> bool:
        return same_bits([self.dst + 0], [self.expected + 0])

    def explain(self) -> str:
        return ""

    def ours(self) -> Variants:
        terms = [(self.weights[0], self.src, None), (self.weights[1], self.src, self.case.perm)]
        yield "permute_sum", timed(partial(rs.permute_sum, terms, out=self.dst))

    def theirs(self, peer: Peer, threads: int) -> Variants:
        src, dst, perm = self.src, self.dst, self.case.perm
        if isinstance(peer, NumPy) and self.case.in_place:
            yield (
                "add, multiply",
                timed(lambda: np.multiply(np.add(src, src.transpose(perm), dst), 0.5, dst)),
            )
        elif isinstance(peer, NumPy):
            yield (
                "multiply, subtract",
                timed(lambda: np.subtract(np.multiply(src, 2, dst), src.transpose(perm), dst)),
            )
        elif isinstance(peer, PyTorch) and not self.case.in_place:
            t, out = peer.tensor(src), peer.tensor(dst)
            lerp = partial(peer.torch.lerp, t.permute(perm), t, 2, out=out)
            yield "lerp", peer.on_threads(threads, timed(lerp))


def sums() -> list[Recoupling | TwoTerms]:
    """The tensors have about 80 MB."""
    tensors = [
        ((20, 20, 158, 158), (0, 1, 3, 2), "float64"),
        ((20, 20, 158, 158), (1, 0, 3, 2), "float64"),
        ((56, 56, 56, 56), (2, 3, 0, 1), "float64"),
        ((56, 56, 56, 56), (0, 2, 1, 3), "float64"),
        ((4500, 4500), (1, 0), "float32"),
    ]
    return [Recoupling(), *(TwoTerms(*each, way) for way in (False, True) for each in tensors)]
