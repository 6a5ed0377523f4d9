"""`make tune`: fits the costs by which the CPU engine chooses, to times measured on this machine.

    python -m restride.bench._tune src/cpu/costs

Every choice is forced on random batches, and reports its counts. The costs are those, none
negative, that best predict how the choices of one batch differ.
"""

import argparse
import json
import math
import random
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from scipy.optimize import minimize

import restride as rs

from .._core import profile_name
from ._cases import ALPHA, BETA, ITEMSIZE, Case, Shape, spell
from ._choices import bound, choices
from ._data import Array, Buffers
from ._everyday import View, everyday
from ._machine import cache_bytes, cpu_name
from ._sweep import log_uniform, sweep
from ._timing import Timer

# The sweep's seeds from here on are for tuning. Regret is judged on those below.
FIRST_SEED = 1000
_CASTS = ("float16", "bfloat16", "float64"), ("uint8", "float16", "float64")
# Each choice of a batch is timed twice, but after this long only the promising and as many others.
_TRIAL_SECONDS = 0.4
_PROMISING = 8
# The last cache takes so many runs to forget the choice before. On Zen 5, a batch that it does not
# hold yet takes four times as long in its first run, and still a tenth longer in its fifth.
_WARM_RUNS = 6
# So many of those that come within this factor of the best go on into the rounds.
_FINALISTS = 14
_CLOSE = 1.7
_ROUNDS = 3
# Shorter work is repeated until it would last this long, at so many bytes a second.
_SAMPLE_SECONDS = 2e-4
_ROUGH_SPEED = 30e9
_MANY_TENSORS = 100
# How much a batch's own speed counts in the fit, beside the differences between its choices. It is
# little, because the machine's speed drifts from batch to batch.
_ANCHOR = 0.1
# How much the regret counts, beside the errors of the predicted times.
_REGRET = 1.0
# The relative error of a measured time.
_NOISE = 0.05
# How much the costs' own sizes count. Without it, the fit takes ten times as long, and a count that
# few batches have can get any cost.
_RIDGE = 3.0


@dataclass
class Sample:
    """The choices of one batch."""

    case: str
    blend: list[float]
    choices: list[str]
    counts: list[dict[str, float]]
    nanoseconds: list[float]


def _equal(number: int, count: int, shape: Shape, perm: Shape, dtype: str) -> Case:
    name = f"#{number:02} {count}x{spell(shape)}"
    return Case("tune", name, (shape,) * count, perm, dtype, dtype)


def _aligned(rng: random.Random, number: int, footprint: float) -> Case:
    """The sweep seldom has extents of whole cache lines, as most real tensors have."""
    dtype = rng.choice(("uint8", "float16", "float32", "float32", "float32", "float64"))
    rank = rng.randint(2, 6)
    perm = tuple(rng.sample(range(rank), rank) if rng.random() < 0.85 else range(rank))
    count = rng.choice((1, 1, round(log_uniform(rng, 2, 2000))))
    size = max(1024, footprint / (2 * ITEMSIZE[dtype] * count))
    weights = [rng.uniform(0.4, 1) for _ in range(rank)]
    shape = [0] * rank
    inner = {rank - 1, perm[-1]}
    for axis in sorted(range(rank), key=lambda axis: axis not in inner):
        extent = size ** (
            weights[axis] / sum(w for w, e in zip(weights, shape, strict=True) if not e)
        )
        granule = rng.choice((16, 16, 32, 128 if extent > 200 else 16)) if axis in inner else 1
        shape[axis] = max(1, round(extent / granule)) * granule
        size /= shape[axis]
    count = max(1, round(footprint / (2 * ITEMSIZE[dtype] * math.prod(shape))))
    return _equal(number, count, tuple(shape), perm, dtype)


def _stacked(rng: random.Random, number: int, footprint: float) -> Case:
    """Nor does it often have plain matrices: small ones, where the start of each one counts, and
    large ones whose extents are powers of two."""
    dtype = rng.choice(("float16", "float32", "float32", "float32", "float64", "complex128"))
    granule = 64 // ITEMSIZE[dtype]
    rows, columns = granule * rng.randint(2, 8), 4 * round(log_uniform(rng, 1, 32))
    if rng.random() < 0.5:
        bits = int(math.log2(footprint / (2 * ITEMSIZE[dtype]))) - rng.randint(0, 2)
        rows = 2 ** (bits // 2 + rng.randint(-2, 2))
        columns = 2**bits // rows
    matrices = footprint / (2 * ITEMSIZE[dtype] * rows * columns)
    shape = max(1, round(log_uniform(rng, 1, max(1, matrices)))), rows, columns
    count = max(1, round(matrices / shape[0]))
    return _equal(number, count, shape, (0, 2, 1), dtype)


def _ragged(rng: random.Random, number: int, footprint: float) -> Case:
    """Nor many large transposes whose runs end inside lines, where streaming takes most work."""
    dtype = rng.choice(("uint8", "float16", "float32", "float32", "float64"))
    count, between = rng.choice((1, 1, 2, 8)), rng.choice((1, 1, 3, 7, 20))
    area = footprint / (2 * ITEMSIZE[dtype] * count * between)
    rows = round(math.sqrt(area) * log_uniform(rng, 1 / 4, 4))
    shape = rows, between, round(area / rows)
    return _equal(number, count, shape, (2, 1, 0), dtype)


def _blocked(rng: random.Random, number: int, footprint: float) -> Case:
    """Nor many whose short rows stay, or whose extents are all powers of two: in one large tensor,
    where strides are long, or in many that L1 holds."""
    dtype = rng.choice(("float16", "float32", "float32", "float64"))
    elements = footprint / (2 * ITEMSIZE[dtype])
    size = rng.choice((elements, elements / 4, log_uniform(rng, 2048, 16384)))
    row = (64 * int(log_uniform(rng, 1, 24)) // ITEMSIZE[dtype],) if rng.random() < 0.5 else ()
    rank = rng.randint(2, 5 if size > 16384 else 3)
    weights = [rng.uniform(0.5, 1) for _ in range(rank)]
    bits = [math.log2(size / math.prod(row)) * weight / sum(weights) for weight in weights]
    if not row or rng.random() < 0.3:
        bits = [round(each) for each in bits]
    shape = (*(round(2**each) for each in bits), *row)
    perm = list(range(rank))
    while perm[-1] == rank - 1:
        rng.shuffle(perm)
    count = max(1, round(elements / math.prod(shape)))
    return _equal(number, count, shape, (*perm, *range(rank, len(shape))), dtype)


def _binary(rng: random.Random, number: int, footprint: float) -> Case:
    """Nor any with many axes of 2 or 4, as quantum states have, with or without rows of a line."""
    dtype = rng.choice(("float32", "float64", "complex64", "complex128"))
    row = (64 // ITEMSIZE[dtype],) if rng.random() < 0.5 else ()
    shape: list[int] = []
    left = footprint / (2 * ITEMSIZE[dtype] * math.prod(row))
    while left >= 2:
        shape.append(rng.choice([n for n in ((2, 8, 32) if row else (2, 2, 4)) if n <= left]))
        left /= shape[-1]
    perm = (*rng.sample(range(len(shape)), len(shape)), *(len(shape) for _ in row))
    return _equal(number, 1, (*shape, *row), perm, dtype)


def _powers(rng: random.Random, number: int, footprint: float) -> Case:
    """Nor any in the caches whose extents are all powers of two, so that they crowd L1."""
    dtype = rng.choice(("uint8", "float16", "float32", "float32", "float64", "complex128"))
    count, rank = rng.choice((1, 1, 1, 4, 16)), rng.randint(2, 5)
    bits = max(10, int(math.log2(footprint / (2 * ITEMSIZE[dtype] * count))))
    cuts = [0, *sorted(rng.sample(range(1, bits), rank - 1)), bits]
    perm = list(range(rank))
    while perm == sorted(perm):
        rng.shuffle(perm)
    shape = tuple(2 ** (high - low) for low, high in pairwise(cuts))
    return _equal(number, count, shape, tuple(perm), dtype)


def _flat(rng: random.Random, number: int, footprint: float) -> Case:
    """Nor any with many plain casts of a few pages each, as the weights of a model are."""
    src, dst = rng.sample(("uint8", "float16", "float32", "float64"), 2)
    length = round(log_uniform(rng, 4 << 10, 256 << 10) / ITEMSIZE[src])
    count = max(1, round(footprint / (length * (ITEMSIZE[src] + ITEMSIZE[dst]))))
    return replace(_equal(number, count, (length,), (0,), src), dst_dtype=dst)


def _varied(rng: random.Random, case: Case) -> Case:
    """Now and then a batch of float32 is cast or scaled."""
    if case.src_dtype != "float32":
        return case
    narrow, wide = map(rng.choice, _CASTS)
    return rng.choice(
        [case] * 5
        + [replace(case, alpha=ALPHA, beta=BETA)] * 2
        + [replace(case, dst_dtype=narrow), replace(case, src_dtype=wide)]
    )


def cases(seed: int) -> Iterator[Case | View]:
    """Without end, and as many in each level of the caches as its choices are worth."""
    rng, cache = random.Random(seed), cache_bytes()
    while True:
        for number, case in enumerate(sweep(seed, 8, cache)):
            if number % 2 == 0 or case.footprint < 6 * cache:
                yield _varied(rng, case)
            low, high = (cache, 8 * cache) if number % 4 else (cache / 256, cache)
            yield _varied(rng, _aligned(rng, number, log_uniform(rng, low, high)))
            if number % 4 != 0:
                kind = _stacked if number % 2 == 1 else _ragged
                yield _varied(rng, kind(rng, number, log_uniform(rng, cache / 2, 6 * cache)))
            yield _varied(rng, _blocked(rng, number, log_uniform(rng, cache / 2, 8 * cache)))
            yield _varied(rng, _powers(rng, number, log_uniform(rng, cache / 256, cache)))
            if number % 4 == 0:
                yield _binary(rng, number, log_uniform(rng, cache / 4, 4 * cache))
                yield _flat(rng, number, log_uniform(rng, cache / 4, 4 * cache))
        yield from (view for view in everyday(seed, 28) if view.traffic > cache / 256)
        seed += 1


def _buffers(case: Case | View) -> Buffers:
    if isinstance(case, Case):
        return Buffers(case)
    _, source = case.source()
    dense = Case("tune", case.name, (source.shape,), case.perm, case.src_dtype, case.dst_dtype)
    return Buffers(dense, srcs=[source])


def measure(subject: Case | View, rng: random.Random) -> Sample:
    buffers = _buffers(subject)
    case, found = buffers.case, choices(buffers)
    # The most promising come first, and are always tried.
    order = found[:_PROMISING] + rng.sample(found[_PROMISING:], len(found[_PROMISING:]))
    warm_runs = _WARM_RUNS if case.footprint < 2 * cache_bytes() else 0
    timers: list[Timer] = []

    def sample(index: int) -> float:
        timers[index](warm_runs)
        repeats = math.ceil(_SAMPLE_SECONDS * _ROUGH_SPEED / case.traffic)
        return timers[index](repeats) / repeats

    times: list[float] = []
    start = time.perf_counter()
    for index, choice in enumerate(order):
        timers.append(bound(buffers, choice.forcing)[0])
        if len(case.shapes) > _MANY_TENSORS:
            timers[index](1)  # It makes their tables.
        times.append(sample(index))
        if time.perf_counter() - start > _TRIAL_SECONDS and index > 2 * _PROMISING:
            break
    for index in rng.sample(range(len(times)), len(times)):
        times[index] = min(times[index], sample(index))

    ranked = sorted(range(len(times)), key=times.__getitem__)[:_FINALISTS]
    close = [index for index in ranked if times[index] < _CLOSE * times[ranked[0]]]
    rounds = [{index: times[index] for index in close}]
    for _ in range(_ROUNDS):
        rounds.append({index: sample(index) for index in rng.sample(close, len(close))})
    # The machine's speed drifts, so each round is scaled to the trial's.
    usual = [median(each.values()) for each in rounds]
    for index in close:
        times[index] = usual[0] * median(r[index] / u for r, u in zip(rounds, usual, strict=True))
    tried = order[: len(times)]
    return Sample(
        case.name,
        found[0].blend,
        [choice.description for choice in tried],
        [choice.counts for choice in tried],
        [seconds * 1e9 for seconds in times],
    )


def _arrays(sample: Sample) -> tuple[Array, Array]:
    """The counts of each choice, once for each level and times its weight; and the times."""
    counts = np.array([list(each.values()) for each in sample.counts])
    return np.kron(sample.blend, counts), np.array(sample.nanoseconds)


def fit(samples: Sequence[Sample]) -> Array:
    """A cost for each level and count. They predict the times, and above all pick fast ones."""
    arrays = [_arrays(sample) for sample in samples]
    counts = np.concatenate([each / times.min() for each, times in arrays])
    slowness = np.concatenate([np.log(times / times.min()) for _, times in arrays])
    batch = np.concatenate([np.full(len(times), i) for i, (_, times) in enumerate(arrays)])
    # In these units, a count that a choice has at all gives about the batch's best time.
    units = (counts**2).sum(axis=0) / np.maximum(counts.sum(axis=0), 1e-30) + 1e-30
    counts /= units

    def total(values: Array) -> Array:
        """For each choice, the sum over its batch."""
        sums: Array = np.bincount(batch, values)
        return sums.take(batch)

    weights = np.exp(-slowness) / total(np.exp(-slowness))

    def loss(costs: Array) -> tuple[float, Array]:
        predicted = counts @ costs + 1e-9
        errors = np.log(predicted) - slowness
        drift = total(weights * errors)
        # Past _NOISE an error counts by its size, not by its square.
        misfit = np.hypot(errors - drift, _NOISE)
        pull = weights * (errors - drift) / misfit
        slope = pull - weights * total(pull) + 2 * _ANCHOR * weights * drift
        # The chance of each choice, if predictions were blurred by _NOISE.
        odds = predicted ** (-1 / _NOISE)
        chance = odds / total(odds)
        expected = total(chance * slowness)
        slope -= _REGRET * chance * (slowness - expected) / _NOISE
        value = weights @ (misfit + _ANCHOR * drift**2 + _REGRET * expected)
        gradient = (slope / predicted) @ counts + 2 * _RIDGE * costs
        return float(value + _RIDGE * costs @ costs), gradient

    start = (counts.sum(axis=0) > 0) / counts.sum(axis=1).mean()
    bounds = [(0, None)] * len(start)
    costs = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    # The ridge shrinks them all. That changes no choice, but they are to be nanoseconds.
    shrinkage = np.exp(np.average(np.log(counts @ costs + 1e-9) - slowness, weights=weights))
    unbiased: Array = costs / shrinkage / units
    return unbiased


def regret(sample: Sample, costs: Array) -> float:
    counts, times = _arrays(sample)
    return float(times[np.argmin(counts @ costs)] / times.min())


def source(samples: Sequence[Sample]) -> str:
    """The text of a file of costs."""
    lines = [
        "// Nanoseconds for each count of work.h, at each Level. `make tune` fitted them",
        f"// to {len(samples)} batches, on {cpu_name()}.",
    ]
    if not np.sum([sample.blend for sample in samples], axis=0).all():
        raise ValueError("some level of the caches has no batch yet; give it more time")
    costs = fit(samples)
    mean = geometric_mean(regret(sample, costs) for sample in samples)
    print(f"Mean regret on these {len(samples)} batches: {mean:.3f}", file=sys.stderr)
    for level in costs.reshape(len(samples[0].blend), -1):
        fields = zip(samples[0].counts[0], level, strict=True)
        lines += ["{", *(f"    .{name} = {cost:.3g}," for name, cost in fields if cost), "},"]
    return "\n".join(lines) + "\n"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="make tune", description="Fits the CPU engine's costs.")
    parser.add_argument("costs", type=Path, help="the folder that has each profile's costs")
    parser.add_argument("--minutes", type=float, default=10, help="to measure for (default: 10)")
    parser.add_argument("--samples", type=Path, help="a file that gathers the times of many runs")
    args = parser.parse_args(argv)

    saved = args.samples.read_text().splitlines() if args.samples and args.samples.exists() else []
    samples = [Sample(**json.loads(line)) for line in saved]
    rs.set_num_threads(1)
    warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
    rng, end = random.Random(0), time.monotonic() + 60 * args.minutes
    for case in cases(FIRST_SEED + len(samples)):
        if time.monotonic() >= end:
            break
        samples.append(measure(case, rng))
        print(f"[{end - time.monotonic():.0f} s left] {case.name}", file=sys.stderr, flush=True)
        if args.samples:
            with args.samples.open("a") as file:
                print(json.dumps(asdict(samples[-1])), file=file)
    (args.costs / f"{profile_name()}.inc").write_text(source(samples))


if __name__ == "__main__":
    main()
