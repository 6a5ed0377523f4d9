"""The suites whose cases are no dense batches: views, blocks, sums, and copies with a scale."""

from dataclasses import replace

import numpy as np
import pytest

import restride as rs
from restride.bench import _peers
from restride.bench._cases import ITEMSIZE
from restride.bench._everyday import Axis, View, everyday
from restride.bench._report import report
from restride.bench._results import Results
from restride.bench._scales import crops, weights
from restride.bench._structures import structures
from restride.bench._sums import sums
from restride.bench._throughput import Throughput
from restride.bench._timing import WrongResult
from restride.bench._updates import updates


@pytest.fixture(autouse=True)
def keep_threads():
    threads = rs.get_num_threads()
    yield
    rs.set_num_threads(threads)


def test_everyday_is_seeded_and_reaches_every_dtype_and_size():
    views = list(everyday(3, 280))
    assert views[:10] == list(everyday(3, 10)) != list(everyday(4, 10))
    assert {view.src_dtype for view in views} == {view.dst_dtype for view in views} == {*ITEMSIZE}
    assert min(view.traffic for view in views) < 2 << 10
    assert 32 << 20 < max(view.traffic for view in views) < 128 << 20


def test_a_view_has_the_steps_and_margins_of_its_name():
    axes = Axis(3, 0), Axis(4, -2), Axis(5, 1, margin=2)
    view = View(7, "mixed", axes, (0, 2, 1), "int16", "float32")
    assert view.name == "#007 (3b,4:-2,5/9) (0,2,1) int16->float32"
    _, source = view.source()
    assert (source.shape, source.strides) == ((3, 4, 5), (0, -36, 2))


def test_views_are_checked_and_timed_beside_the_peers():
    peers, _ = _peers.load(["NumPy", "PyTorch"])
    views = [view for view in everyday(0, 28) if view.traffic < 64 << 10]
    rows = [row for view in views for row in Throughput(peers, [1]).hold(view)]
    assert len(rows) > 5 and all(set(peers) <= {*row.times, *row.not_run} for row in rows)
    assert all(row.lead > 0 for row in rows)
    text = report(Results("m", 1, 7, 0, dict.fromkeys(peers, ""), rows=rows))
    assert "least lead" in text and all(row.case in text for row in rows)


@pytest.mark.parametrize("src", ["float64", "complex128"])
@pytest.mark.parametrize("dst", ["float16", "bfloat16"])
@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_no_value_of_a_view_changes_if_it_is_rounded_twice(src, dst):
    data = View(0, "dense", (Axis(70_000),), (0,), src, dst).prepare()
    rs.foreach_copy([data.dst], [data.src])
    assert data.is_right()
    rs.foreach_copy([data.dst], [data.src.real.astype(np.float32)])
    assert data.is_right()


def test_a_wrong_copy_of_a_view_ends_the_run(monkeypatch):
    monkeypatch.setattr(rs, "foreach_copy", lambda dsts, srcs: np.copyto(dsts[0], srcs[0][::-1]))
    view = View(0, "dense", (Axis(9),), (0,), "float32", "float32")
    with pytest.raises(WrongResult, match=r"restride is wrong on #000 \(9\)"):
        Throughput({}, [1]).hold(view)


def test_updates_of_each_family_agree_with_the_peers():
    peers, _ = _peers.load(["NumPy", "PyTorch"])
    small = [each for each in updates(0, 56) if each.traffic < 64 << 10]
    assert {each.family for each in small} == {"gaps", "alpha", "beta", "conj"}
    for each in small:
        (row,) = Throughput(peers, [1]).hold(each)
        assert all(why.startswith("has no") for why in row.not_run.values()), row.case
        assert ("NumPy" in row.times) == (each.family != "beta")


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_an_update_that_writes_into_a_gap_is_wrong():
    data = next(
        each for each in updates(0, 56) if each.traffic < 64 << 10 and each.family == "gaps"
    ).prepare()
    assert data.is_right() and data.dst.size < data.stored.size
    data.stored.reshape(-1).view(np.uint8)[-1] ^= 1
    assert not data.is_right()


@pytest.mark.parametrize("structure", structures(), ids=lambda each: each.name)
def test_block_plans_and_the_plain_loop_move_each_structure(structure):
    peers, _ = _peers.load(["loop"])
    (row,) = Throughput(peers, [2]).hold(structure)
    assert set(row.times) == {"ceiling", "restride", *peers}


@pytest.mark.parametrize(
    ("peer", "cases"),
    [
        ("OpenCV", [replace(case, count=3, side=20) for case in crops()]),
        ("PyTorch", [replace(case, side=128) for case in weights()[::3]]),
    ],
)
def test_scaled_cases_are_checked_and_timed_beside_their_peer_and_the_plain_cast(peer, cases):
    peers, _ = _peers.load([peer])
    rows = [row for case in cases for row in Throughput(peers, [1]).hold(case)]
    assert all(set(row.times) == {"ceiling", "restride", "plain cast", *peers} for row in rows)
    assert "time / plain" in report(Results("m", 1, 7, 0, dict.fromkeys(peers, ""), rows=rows))


def test_sums_are_checked_and_timed_beside_their_peers():
    peers, _ = _peers.load(["NumPy", "PyTorch"])
    recoupling, *others = sums()
    cases = [recoupling, *(replace(each, shape=(9,) * len(each.shape)) for each in others)]
    rows = [row for case in cases for row in Throughput(peers, [1]).hold(case)]
    assert all({"restride", "NumPy"} <= set(row.times) and not row.not_run for row in rows)
