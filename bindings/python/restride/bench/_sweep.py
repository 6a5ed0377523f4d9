"""Seeded random batches, to find the kinds of input that the fixed suites miss."""

import math
import random
from collections.abc import Callable, Sequence

from ._cases import ITEMSIZE, Case, Shape, fuse, spell

_DTYPES = ("uint8", "float16", "float32", "float32", "float64", "complex128")
_RANKS = (2, 2, 3, 3, 3, 4, 4, 5, 6, 8)
_SMALLEST = 16 << 10  # Bytes of sources and destinations that fit in any L1 cache.
_MOST_TENSORS = 20_000  # With more, making the arrays takes longer than measuring.
_FEWEST_ELEMENTS = 32  # In a tensor, on average.
_SHORT_RUN = 64  # Bytes: a contiguous run that is shorter does not fill a cache line.
_TINY_TENSOR = 4096  # Bytes: below this, starting a tensor costs as much as moving it.


def _nearest_prime(extent: float) -> int:
    start = max(2, round(extent))
    near = (n for step in range(start) for n in (start - step, start + step))
    return next(n for n in near if all(n % d for d in range(2, math.isqrt(n) + 1)))


_ROUNDINGS: tuple[Callable[[float], int], ...] = (
    lambda extent: max(2, round(extent)),
    lambda extent: 1 << max(1, round(math.log2(extent))),
    _nearest_prime,
)


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return low * math.exp(rng.random() * math.log(high / low))


def _shape(rng: random.Random, size: float) -> Shape:
    """A shape of about `size` elements, whose extents are any, powers of two, or primes."""
    rank = max(2, min(rng.choice(_RANKS), int(math.log(size, 3))))
    rounding = rng.choice(_ROUNDINGS)
    weights = sorted(rng.uniform(0.1, 1) for _ in range(rank))
    shape = []
    for axis, weight in enumerate(weights):  # Later extents make up for the rounding of earlier.
        shape.append(rounding(size ** (weight / sum(weights[axis:]))))
        size /= shape[-1]
    rng.shuffle(shape)
    return tuple(shape)


def _family(shapes: Sequence[Shape], perm: Shape, itemsize: int) -> str:
    """What makes a batch hard, judged from its largest tensor."""
    shape, perm = fuse(max(shapes, key=math.prod), perm)
    if math.prod(shape) * itemsize < _TINY_TENSOR:
        return "tiny tensors"
    short = min(shape[-1], shape[perm[-1]]) * itemsize < _SHORT_RUN
    if perm[-1] == len(perm) - 1:
        return "short rows" if short else "rows"
    return "narrow transpose" if short else "transpose"


def _batch(rng: random.Random, number: int, footprint: float) -> Case:
    dtype = rng.choice(_DTYPES)
    elements = footprint / (2 * ITEMSIZE[dtype])
    most = min(_MOST_TENSORS, elements / _FEWEST_ELEMENTS)
    count = 1 if rng.random() < 0.3 else round(log_uniform(rng, 2, most))
    shape = _shape(rng, elements / count)
    perm = axes = tuple(range(len(shape)))
    # Left to chance, the innermost axis would seldom stay.
    moving = len(axes) - (len(axes) > 2 and rng.random() < 0.3)
    while perm == axes:
        perm = (*rng.sample(axes[:moving], moving), *axes[moving:])

    ragged = count > 1 and rng.random() < 0.5
    shapes: list[Shape] = []
    while not shapes or (count > 1 and elements > 0):
        shapes.append(tuple(e + ragged * rng.randint(-(e // 2), e // 2) for e in shape))
        elements -= math.prod(shapes[-1])
    name = f"#{number:02} {len(shapes)}x{'~' * ragged}{spell(shape)}"
    family = _family(shapes, perm, ITEMSIZE[dtype])
    return Case("sweep", name, tuple(shapes), perm, dtype, dtype, family=family)


def sweep(seed: int, count: int, cache_bytes: int) -> list[Case]:
    """Batches in the cache and above it by turns. A larger count only adds to the list."""
    ranges = (_SMALLEST, cache_bytes), (cache_bytes, 10 * cache_bytes)
    rng = random.Random(seed)
    return [_batch(rng, i + 1, log_uniform(rng, *ranges[i % 2])) for i in range(count)]
