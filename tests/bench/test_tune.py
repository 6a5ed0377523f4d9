"""`make tune`: the fit finds costs that are there to find, and writes what the engine compiles."""

import itertools
import random
import re

import numpy as np
import pytest

import restride as rs
from restride.bench import _tune
from restride.bench._cases import Case


def made_up(rng, level, costs):
    """Each batch has its own speed, as on a machine that others use."""
    counts = rng.uniform(10, 100, (12, 3))
    named = [dict(zip(("tiles", "moves", "joints"), row, strict=True)) for row in counts]
    return _tune.Sample(
        "", list(np.eye(4)[level]), [""] * 12, named, list(counts @ costs * rng.uniform(0.95, 1.05))
    )


def test_the_fit_recovers_known_costs_and_writes_them_by_level():
    rng = np.random.default_rng(0)
    samples = [made_up(rng, i % 4, [4, 0, 1 + i % 4]) for i in range(200)]
    assert _tune.fit(samples)[:3] == pytest.approx([4, 0, 1], abs=0.2)
    assert all(_tune.regret(sample, np.tile([4, 0, 1], 4)) == 1 for sample in samples[::4])
    joints = re.findall(r"\.joints = (.+),", _tune.source(samples))
    assert list(map(float, joints)) == pytest.approx([1, 2, 3, 4], abs=0.2)
    with pytest.raises(ValueError, match="no batch yet"):
        _tune.source(samples[::4])


def test_a_batch_gives_counts_and_a_time_for_several_methods():
    sample = _tune.measure(Case("tune", "", ((96, 80),), (1, 0)), random.Random(0))
    assert {"direct", "tiles", "columns"} <= {choice.split(",")[0] for choice in sample.choices}
    assert len(sample.counts) == len(sample.nanoseconds) == len(set(sample.choices))
    assert all(counts["tiles"] >= 1 for counts in sample.counts) and min(sample.nanoseconds) > 0
    assert "not prefetched" in rs.Plan(np.ones((2, 3)), (1, 0)).explain()


def test_the_batches_are_seeded_and_some_are_cast_or_scaled_or_views():
    first, again = (list(itertools.islice(_tune.cases(_tune.FIRST_SEED), 200)) for _ in range(2))
    assert first == again
    dense = [case for case in first if isinstance(case, Case)]
    assert any(case.converts for case in dense) and any(case.beta for case in dense)
    assert len(dense) < len(first)
