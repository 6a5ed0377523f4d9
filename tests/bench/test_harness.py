"""The benchmark is an instrument: it must count right, reject wrong results, and say what ran."""

import json
import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import restride as rs
from restride.bench import _cases, _cli, _peers
from restride.bench._build import Build
from restride.bench._calls import Calls
from restride.bench._cases import Case, fuse, select
from restride.bench._ceiling import FlatCopy
from restride.bench._data import Data, NotRun
from restride.bench._report import report
from restride.bench._results import Results, Row, Time
from restride.bench._sweep import sweep
from restride.bench._throughput import Throughput
from restride.bench._timing import WrongResult, audition, race, timed

TINY = Case("batches", "tiny", ((3, 17, 5), (1, 4, 9), (8, 8, 8)), (2, 0, 1), family="plain")
SCALED = replace(TINY, alpha=2.0, beta=0.5, family="beta", baseline=TINY)


@pytest.fixture(autouse=True)
def keep_threads():
    threads = rs.get_num_threads()
    yield
    rs.set_num_threads(threads)


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setitem(_cli._FIXED_SUITES, "batches", lambda: [TINY, SCALED])


class StubPeer:
    """It gives the expected result, changed by `spoil`, and claims to take `seconds`."""

    version = ""

    def __init__(self, seconds=1.0, spoil=lambda dsts: None):
        self.seconds, self.spoil, self.runs = seconds, spoil, 0

    def variants(self, data, threads):
        def timer(repeats):
            self.runs += 1
            for dst, expected in zip(data.dsts, data.expected, strict=True):
                dst[...] = expected
            self.spoil(data.dsts)
            return self.seconds * repeats

        yield "stub", timer


def flip_last_bit(dsts):
    dsts[-1].view(np.uint32)[-1, -1, -1] ^= 1


def test_traffic_counts_both_sides_and_a_destination_that_is_read_twice():
    elements = 3 * 17 * 5 + 4 * 9 + 8**3
    assert TINY.traffic == 8 * elements
    assert replace(TINY, dst_dtype="float16").traffic == 6 * elements
    assert replace(TINY, alpha=2.0).traffic == 8 * elements
    assert SCALED.traffic == 12 * elements


def test_the_fixed_suites_have_their_cases_under_distinct_names():
    suites = {name: make() for name, make in _cli._FIXED_SUITES.items()}
    counts = {name: len({case.name for case in cases}) for name, cases in suites.items()}
    assert counts == {"batches": 30, "casts": 24, "shapes": 9, "images": 12, "hptt57": 57}
    assert all(180 < case.footprint / 2**21 < 240 for case in suites["hptt57"])


def test_a_selected_case_brings_its_baseline():
    (group,) = select(_cases.batches(), ["2000x float64 beta"])
    assert [case.family for case in group] == ["plain", "beta"]


def test_fusing_axes_keeps_the_permute_and_leaves_nothing_to_fuse():
    assert fuse((2, 1, 3, 4, 5), (3, 4, 1, 0, 2)) == ((6, 20), (1, 0))
    assert fuse((1, 1), (1, 0)) == ((1,), (0,))
    rng = random.Random(0)
    for _ in range(200):
        shape = tuple(rng.randint(1, 3) for _ in range(rng.randint(1, 6)))
        perm = tuple(rng.sample(range(len(shape)), len(shape)))
        fused = fuse(shape, perm)
        x = np.arange(math.prod(shape))
        found, expected = (x.reshape(s).transpose(p).ravel() for s, p in (fused, (shape, perm)))
        assert np.array_equal(found, expected), (shape, perm)
        assert fuse(*fused) == fused


def test_the_sweep_is_seeded_and_covers_every_family_on_both_sides_of_the_cache():
    cache = 1 << 20
    cases = sweep(3, 120, cache)
    assert cases[:10] == sweep(3, 10, cache) != sweep(4, 10, cache)
    assert len({(case.family, case.footprint > cache) for case in cases}) == 10
    assert min(case.footprint for case in cases) < 32 << 10
    assert 8 * cache < max(case.footprint for case in cases) < 20 * cache


@pytest.mark.parametrize("threads", [1, 3])
def test_the_ceiling_copies_every_byte_and_no_other(threads):
    src = np.random.default_rng(0).integers(1, 256, 100_003, np.uint8)
    for size in (0, 1, 63, 64, 4097, 100_003):
        for ways, prefetch in ((0, 0), (1, 0), (1, 1024), (2, 0), (4, 512)):
            dst = np.zeros(size + 200, np.uint8)
            dsts, srcs = (np.split(x, [size // 3]) for x in (dst[101:-99], src[:size]))
            FlatCopy(dsts, srcs).timer(threads, ways, prefetch)(2)
            assert np.array_equal(dst, np.pad(src[:size], (101, 99))), (size, ways)
    with pytest.raises(ValueError, match="same size"):
        FlatCopy([np.zeros(3, np.uint8)], [src])


def test_rounds_run_every_entry_and_keep_its_best_time():
    data = Data(TINY)
    ((_, right),) = StubPeer().variants(data, 1)
    log = []

    def variant(name, seconds):
        def timer(repeats):
            log.append(name)
            return right(1) * seconds[log.count(name) - 1]

        return name, timer

    variants = [
        variant("slow", [9]),
        variant("close", [4.2, 5, 5, 5, 5, 5, 5, 2]),
        variant("fast", [4, 6, 6, 5, 6, 6, 6, 6]),
    ]
    entries = audition(variants, data)
    log.remove("slow")
    race(entries, 7)
    assert {entry.variant: entry.best for entry in entries} == {"fast": 5, "close": 2}
    assert all(set(log[i : i + 2]) == {"close", "fast"} for i in range(0, 16, 2))


@pytest.mark.parametrize("case", [TINY, SCALED], ids=["plain", "beta"])
def test_a_variant_that_does_nothing_cannot_pass_on_the_result_of_another(case):
    data = Data(case)
    variants = [*StubPeer().variants(data, 1), ("idle", timed(lambda: None))]
    with pytest.raises(WrongResult, match="idle"):
        audition(variants, data)


def test_a_peer_that_is_wrong_by_one_bit_is_shown_so_and_not_timed():
    peers = {"good": StubPeer(), "bad": StubPeer(1e-9, flip_last_bit)}
    (row,) = Throughput(peers, [1]).measure([TINY])
    assert set(row.times) == {"ceiling", "flat copy", "restride", "good"}
    assert row.not_run == {"bad": "wrong result (stub)"}
    assert "wrong" in report(Results("m", 1, 7, 0, dict.fromkeys(peers, ""), rows=[row]))


def test_a_wrong_result_from_restride_fails_the_run(tiny_batches, monkeypatch, capsys, tmp_path):
    class SpoiledPlan:
        def __init__(self, xs, perm, out, real=rs.Plan):
            self.plan = real(xs, perm, out=out)
            self.explain = self.plan.explain

        def bind(self, xs, out):
            return lambda **scalars: flip_last_bit(self.plan(xs, out=out, **scalars))

    monkeypatch.setattr(rs, "Plan", SpoiledPlan)
    assert _cli.main(["batches", "--peers", "none", "--out", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    assert "restride is wrong on tiny (2,0,1) float32" in printed.err
    assert not printed.out and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("patience", "left_out"), [(0, True), (1.5, True), (3, False)])
def test_only_a_peer_that_is_behind_and_slow_stays_out_of_the_rounds(patience, left_out):
    peers = {"best": StubPeer(1.0), "near": StubPeer(1.1), "far": StubPeer(2.0)}
    (row,) = Throughput(peers, [1], patience=patience).measure([TINY])
    assert [peer.runs for peer in peers.values()] == [8, 8, 1 if left_out else 8]
    assert [row.times[name].rough for name in peers] == [False, False, left_out]
    assert row.best_peer == "best"


@pytest.mark.parametrize("name", [name for name in _peers.PEERS if name not in ("loop", "OpenCV")])
def test_every_variant_of_a_peer_is_right(name, monkeypatch):
    peers, absent = _peers.load([name])
    if absent:
        pytest.skip(f"{name}: {absent[name]}")
    monkeypatch.setattr(_peers, "_ALWAYS_THREADED", 4096)  # So that small tensors are sliced.
    checked = Counter()
    for case in [*_cases.batches(), *_cases.casts(), *_cases.shapes()]:
        limit = {1: 999, 2: 35, 3: 19, 4: 9, 6: 3}.get(len(case.perm))
        if limit:
            shapes = tuple(tuple(min(e, limit) for e in s) for s in case.shapes[:3])
            data = Data(replace(case, shapes=shapes))
            for threads in (1, 2):
                try:
                    for variant, timer in peers[name].variants(data, threads):
                        data.reset()
                        timer(1)
                        assert data.is_right(), (case.name, variant)
                        checked[variant] += 1
                except NotRun:
                    assert case.src_dtype != "float32" or case.converts
    assert set(checked) == {"one thread", "threads within", "threads across"}


def test_the_summary_has_geometric_means_minima_and_the_cost_of_scaling():
    def row(case, family, restride, peer, baseline=""):
        times = {"ceiling": Time(1), "restride": Time(restride), "P": Time(peer)}
        return Row("batches", case, family, 1, 10**9, 10**9, times, baseline=baseline)

    rows = [row("a", "plain", 1, 8), row("b", "alpha", 4, 2, baseline="a")]
    lines = report(Results("m", 1, 7, 0, {"P": "1"}, rows=rows), markdown=True).splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert ["`b`", "1.0", "0.2", "0.25", "0.50", "0.50", "4.00"] in cells
    assert ["all", "2", "0.50", "0.25", "0.25", "2.00", "0.50", "1", ""] in cells


def test_a_run_writes_json_and_charts_that_can_be_reported_again(
    tiny_batches, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(_cli, "cache_bytes", lambda: 64 << 10)
    monkeypatch.setitem(_peers.PEERS, "HPTT", lambda: _peers.Native("absent"))
    options = ["--sweep-size", "2", "--threads", "1,2", "--peers", "numpy,hptt"]
    assert _cli.main(["batches", "sweep", *options, "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert f"SIMD target {rs.build_info()['simd']}" in printed
    assert "Not run: HPTT (not built" in printed
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [set(row["times"]) - {"flat copy"} for row in rows] == [
        {"ceiling", "restride", "NumPy"}
    ] * 8
    assert ["flat copy" in row["times"] for row in rows] == [True, False] * 2 + [True] * 4
    for chart in ("batches.png", "sweep.png"):
        assert (tmp_path / chart).read_bytes().startswith(b"\x89PNG")

    assert _cli.main(["--load", *[str(tmp_path / "results.json")] * 2]) == 0
    assert capsys.readouterr().out == printed


def test_results_of_the_first_release_are_reported_whole(capsys):
    saved = Path(__file__).with_name("results-fb5cd88.json")
    assert _cli.main(["--load", str(saved)]) == 0
    assert capsys.readouterr().out == saved.with_suffix(".txt").read_text()


def test_a_forced_choice_is_the_one_that_runs_and_ends_with_its_case():
    case = Case("batches", "matrix", ((200, 300),), (1, 0))
    (row,) = Throughput({}, [1], forcing="simd=none, method=tiles, prefetch=on").measure([case])
    assert "simd: none" in row.plan and "1 item: tiles, prefetched, cached stores" in row.plan
    assert "not prefetched" in rs.Plan(np.ones((20, 30)), (1, 0)).explain()


def test_regret_and_another_build_are_timed_beside_restride_and_are_no_peers():
    other = Build(Path(rs.__file__).parents[2] / "librestride.so")
    rows = list(Throughput({}, [1], other_build=other, regret=True).measure([TINY, SCALED]))
    assert all(row.speedup > 0 and row.regret >= 1 and row.best_peer is None for row in rows)
    assert all("method=" in row.times["best choice"].variant for row in rows)
    text = report(Results("m", 1, 7, 0, rows=rows, other_build=other.name))
    assert all(title in text for title in ("least speedup", "mean regret", "librestride.so"))


def test_the_calls_suite_gives_a_figure_for_each_contender():
    peers, _ = _peers.load(["NumPy", "PyTorch"])
    expected = {"restride", *peers, *["restride on PyTorch"] * ("PyTorch" in peers)}
    calls = Calls(peers, 1, 7)
    after = ["(512,512) after"] * ("PyTorch" in peers)
    cases = calls.cases(["foreach_copy float16", "(8,8)", "17 turn", *after])
    costs = [cost for name, measure in cases.items() for cost in measure(name)]
    others = [{"restride", "NumPy"}] + [{"restride on PyTorch", "PyTorch"}] * ("PyTorch" in peers)
    assert [set(cost.figures) for cost in costs] == [expected] * 3 + others
    planning, running, *_ = calls._blocks(500, "blocks")
    assert (planning.case, running.case) == ("blocks plan", "blocks run")
    assert "lead on NumPy" in report(Results("m", 1, 7, 0, costs=[*costs, planning]))


def test_a_call_that_needs_pytorch_can_be_chosen_alone_and_says_why_it_did_not_run(capsys):
    _cli.main(["calls", "--case", "(512,512) after", "--peers", "NumPy", "--threads", "1"])
    assert "after a PyTorch op (it needs PyTorch as a peer)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "none of batches"),
        (["--peers", "blas"], "none of NumPy"),
        (["--rounds", "6"], "from 7"),
        (["--threads", "1,0"], "from 1"),
        (["shapes", "--case", "nothing"], "no case matches"),
        (["--force", "method=fast"], "expected one of small"),
        (["--force", "colour=red"], "expected one of simd"),
        (["--against", __file__], "expected a librestride.so"),
        (["--load", __file__], "cannot use"),
    ],
)
def test_bad_options_are_explained(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        _cli.main(arguments)
    assert message in capsys.readouterr().err
