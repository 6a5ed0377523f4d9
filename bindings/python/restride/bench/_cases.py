"""What a benchmark case is, and the fixed suites. A case only describes: it holds no data."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ._hptt57 import HPTT57

Shape = tuple[int, ...]

ITEMSIZE = {
    "bool": 1,
    **{f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    "bfloat16": 2,
    "complex64": 8,
    "complex128": 16,
}

# Powers of two make both products exact, so a peer that fuses the multiply and the add gives the
# same bits. With |beta| < 1, a destination that is updated over and over stays finite.
ALPHA, BETA = 2.0, 0.5


@dataclass(frozen=True)
class Case:
    """dst[i] = convert(alpha * permute(src[i], perm) + beta * dst[i]), all in C order."""

    suite: str
    batch: str  # A name for the shapes.
    shapes: tuple[Shape, ...]
    perm: Shape
    src_dtype: str = "float32"
    dst_dtype: str = "float32"
    alpha: float = 1.0
    beta: float = 0.0
    family: str = ""  # Summaries have a line for each.
    baseline: "Case | None" = None  # It is timed in the same rounds, to compare with.

    @property
    def name(self) -> str:
        words = [self.batch]
        if self.permutes:
            words.append(spell(self.perm) if len(self.perm) <= 8 else "random")
        words.append(f"{self.src_dtype}->{self.dst_dtype}" if self.converts else self.src_dtype)
        if self.scales:
            words.append("beta" if self.beta else "alpha")
        return " ".join(words)

    @property
    def permutes(self) -> bool:
        return self.perm != tuple(range(len(self.perm)))

    @property
    def converts(self) -> bool:
        return self.src_dtype != self.dst_dtype

    @property
    def scales(self) -> bool:
        return self.alpha != 1 or self.beta != 0

    @cached_property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    @property
    def footprint(self) -> int:
        """The bytes of all sources and destinations."""
        return sum(self.sizes) * (ITEMSIZE[self.src_dtype] + ITEMSIZE[self.dst_dtype])

    @property
    def traffic(self) -> int:
        """Bytes read plus bytes written."""
        return self.footprint + (sum(self.sizes) * ITEMSIZE[self.dst_dtype] if self.beta else 0)


def spell(numbers: Sequence[int]) -> str:
    return f"({','.join(map(str, numbers))})"


def matches(text: str, patterns: Sequence[str]) -> bool:
    """True if there is no pattern, or `text` contains every word of one."""
    return not patterns or any(all(word in text for word in p.split()) for p in patterns)


def select(cases: Sequence[Case], patterns: Sequence[str]) -> list[list[Case]]:
    """The cases that match, in groups that share their rounds: a baseline and its dependants."""
    groups: dict[Case, list[Case]] = {}
    for case in cases:
        if matches(f"{case.name} {case.family}", patterns):
            first = case.baseline or case
            group = groups.setdefault(first, [first])
            if case.baseline:
                group.append(case)
    return list(groups.values())


def fuse(shape: Shape, perm: Shape) -> tuple[Shape, Shape]:
    """The same permute in the fewest axes, at least one: none of extent 1, no two that stay
    neighbours."""
    kept = [axis for axis, extent in enumerate(shape) if extent != 1]
    runs: list[list[int]] = []
    for axis in (kept.index(axis) for axis in perm if axis in kept):
        if runs and runs[-1][-1] + 1 == axis:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    in_source = sorted(runs)
    extents = tuple(math.prod(shape[kept[axis]] for axis in run) for run in in_source)
    return extents or (1,), tuple(map(in_source.index, runs)) or (0,)


def _repeated(*parts: tuple[int, Shape]) -> tuple[str, tuple[Shape, ...]]:
    """The name and shapes of a batch, from pairs of a count and a shape."""
    name = "+".join(f"{count}x" * (count > 1) + spell(shape) for count, shape in parts)
    return name, tuple(shape for count, shape in parts for _ in range(count))


def _case(suite: str, count: int, shape: Shape, perm: Shape, dtype: str = "float32") -> Case:
    return Case(suite, *_repeated((count, shape)), perm, dtype, dtype)


def batches() -> list[Case]:
    cases = []
    for dtype in ("float32", "float64"):
        for (name, shapes), perm in (
            (_repeated((200, (24, 48, 48))), (0, 2, 1)),
            (_repeated((200, (24, 48, 48))), (2, 1, 0)),
            (_repeated((200, (24, 48, 48))), (1, 0, 2)),
            (_repeated((1, (2048, 2048)), (400, (8, 8))), (1, 0)),
            (_repeated((2000, (16, 16, 16))), (2, 1, 0)),
        ):
            plain = Case("batches", name, shapes, perm, dtype, dtype, family="plain")
            cases += [
                plain,
                replace(plain, alpha=ALPHA, family="alpha", baseline=plain),
                replace(plain, alpha=ALPHA, beta=BETA, family="beta", baseline=plain),
            ]
    return cases


def casts() -> list[Case]:
    pairs = [
        ("float32", "float16"),
        ("float32", "bfloat16"),
        ("float32", "int16"),
        ("float16", "bfloat16"),
        ("int64", "float16"),
        ("int32", "int64"),
    ]
    # From 2**10 to 2**20 elements in equal ratios, and in no order.
    ragged = [(round(2 ** (10 + 10 * i / 99)),) for i in range(100)]
    random.Random(0).shuffle(ragged)
    large = _repeated((10, (2048, 2048)), (10, (2001, 2001)))
    cases = [Case("casts", "100x(1K..1M)", tuple(ragged), (0,), *p, family="cast") for p in pairs]
    pairs += [("int64", "int16"), ("int16", "int64")]
    cases += [Case("casts", *large, (0, 1), *pair, family="cast") for pair in pairs]

    for permute, dtypes in (
        (_case("casts", 200, (24, 48, 48), (0, 2, 1)), ("float16", "bfloat16")),
        (_case("casts", 200, (24, 48, 48), (2, 1, 0)), ("bfloat16", "float64")),
        (_case("casts", 1, (4096, 4096), (1, 0)), ("bfloat16",)),
        (_case("casts", 1, (64, 64, 56, 56), (0, 2, 3, 1), "float16"), ("float32",)),
    ):
        plain = replace(permute, family="permute")
        cases.append(plain)
        cases += [replace(plain, dst_dtype=to, family="fused", baseline=plain) for to in dtypes]
    return cases


def shapes() -> list[Case]:
    rng = random.Random(0)
    shuffled = tuple(rng.sample(range(24), 24))
    blocks = tuple(tuple(rng.randint(1, 8) for _ in range(4)) for _ in range(10_000))
    images = _case("shapes", 1, (64, 224, 224, 3), (0, 3, 1, 2), "uint8")
    return [
        _case("shapes", 1, (4096, 4096), (1, 0)),
        _case("shapes", 1, (4001, 4001), (1, 0)),
        _case("shapes", 1, (32, 64, 56, 56), (0, 2, 3, 1)),
        images,
        replace(images, dst_dtype="float32"),
        _case("shapes", 1, (8, 1024, 32, 64), (0, 2, 1, 3), "float16"),
        _case("shapes", 1, (16,) * 6, (5, 4, 3, 2, 1, 0)),
        Case("shapes", "(2,)*24", ((2,) * 24,), shuffled, "complex64", "complex64"),
        Case("shapes", "10000x(1..8,)*4", blocks, (2, 0, 3, 1), "float64", "float64"),
    ]


def images() -> list[Case]:
    """Between channels last and channels first, where the channels do not fill a vector."""
    cases = []
    for dtype, count in (("uint8", 256), ("float32", 64)):
        for channels in (2, 3, 4):
            split = _case("images", 1, (count, 224, 224, channels), (0, 3, 1, 2), dtype)
            join = _case("images", 1, (count, channels, 224, 224), (0, 2, 3, 1), dtype)
            cases += [replace(split, family="to planes"), replace(join, family="to pixels")]
    return cases


def hptt57() -> list[Case]:
    return [
        Case("hptt57", f"#{number:02} {spell(shape)}", (shape,), perm, family=f"rank {len(perm)}")
        for number, (shape, perm) in enumerate(HPTT57, start=1)
    ]
