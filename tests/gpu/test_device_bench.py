"""The benchmark's --device, on tiny cases. No speed is judged."""

import json
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

import restride as rs
from restride._core import wait_for
from restride.bench import _cli, _device, _device_report, _workloads
from restride.bench._cases import Case
from restride.bench._data import NotRun
from restride.bench._device_peers import DevicePyTorch
from restride.bench._everyday import Axis, View
from restride.bench._peers import PyTorch
from restride.bench._structures import Structure

pytestmark = pytest.mark.skipif(
    "opencl:0" not in rs.devices(), reason="needs OpenCL; `make test-gpu` installs PoCL"
)

# Small items get the same kernel under every strategy, which spares PoCL most of its compiling.
PLAIN = Case("batches", "tiny", ((2, 3), (9, 17)), (1, 0))
BETA = replace(PLAIN, alpha=2, beta=0.5, baseline=PLAIN)
CAST = replace(PLAIN, suite="casts", dst_dtype="bfloat16")
SLICE = View(0, "slice", (Axis(5, 2, 1), Axis(4, 0), Axis(6)), (2, 0, 1), "float32", "float32")
FLIP = replace(SLICE, number=1, axes=(Axis(5, -1), Axis(4), Axis(6, -2, 3)))
BLOCKS = Structure("hubbard_dmrg_fuse")


@pytest.fixture(autouse=True)
def tiny_suites(monkeypatch):
    monkeypatch.setitem(_cli._FIXED_SUITES, "batches", lambda: [PLAIN, BETA])
    monkeypatch.setitem(_cli._FIXED_SUITES, "casts", lambda: [CAST])
    monkeypatch.setattr(_cli, "everyday", lambda seed, count: [SLICE, FLIP])
    monkeypatch.setattr(_cli, "structures", lambda: [BLOCKS])
    monkeypatch.setattr(_workloads, "calls", lambda: [replace(PLAIN, suite="calls")])
    monkeypatch.setattr(_device, "ROTATION_BYTES", 1 << 14)


def test_it_prints_markdown_tables(capsys):
    assert _cli.main(["--device", "opencl:0"]) == 0
    text = capsys.readouterr().out
    rows = [[c.strip() for c in line.split("|")[1:-1]] for line in text.splitlines() if "|" in line]
    times = ["host, µs", "device, µs", "end to end, µs"]
    assert rows[0][:10] == ["case", "ceiling, GB/s", *times, "share", *_device_report.STRATEGIES]
    assert [row[0] for row in rows if "`" in row[0]] == [f"`{c.name}`" for c in (PLAIN, BETA, CAST)]
    assert float(rows[3][-1]) > 0
    assert "on opencl:0, " in text and "Not run: PyTorch" in text


def test_it_takes_the_other_suites_and_a_folder(tmp_path, capsys):
    suites = ["calls", "blocks", "everyday"]
    assert _cli.main(["--device", "opencl:0", "--out", str(tmp_path), *suites]) == 0
    assert (tmp_path / "device.md").read_text(encoding="utf-8") == capsys.readouterr().out
    rows = json.loads((tmp_path / "device.json").read_text())["rows"]
    assert [row["suite"] for row in rows] == [*suites, "everyday"]
    for row in rows:
        times = row["times"]["auto"]
        assert 0 < times["host"] < times["end_to_end"] and times["device"] > 0 < row["ceiling"]


def test_it_goes_on_after_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(rs.Plan, "bind", lambda self, xs, out: lambda *scalars: out)
    assert _cli.main(["--device", "opencl:0", "casts", "calls"]) == 1
    printed = capsys.readouterr()
    assert "wrong result (auto)" in printed.err and "wrong result (auto)" in printed.out
    assert "### calls" in printed.out and "### casts" not in printed.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device", "hip:99"], "hip:99 is not available"),
        (["--device", "cpu"], "cannot use --device"),
        (["--device", "opencl:0", "--load", "x.json"], "are for the CPU"),
    ],
)
def test_bad_arguments(arguments, words, capsys):
    with pytest.raises(SystemExit):
        _cli.main(arguments)
    assert words in capsys.readouterr().err


@pytest.fixture
def peer(monkeypatch):
    """PyTorch with the CPU as its device, and a graph that records the operators' calls."""
    torch = pytest.importorskip("torch")
    from torch.utils._python_dispatch import TorchDispatchMode

    class Graph(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.nodes = []

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            self.nodes.append((operator, args, kwargs or {}))
            return (kwargs or {}).get("out", args[0])

        def replay(self):
            for operator, args, kwargs in self.nodes:
                operator(*args, **kwargs)

    @contextmanager
    def capture(graph):
        with graph:
            yield

    peer = object.__new__(DevicePyTorch)
    peer._peer, peer._device = PyTorch(), "cpu"
    cuda = SimpleNamespace(CUDAGraph=Graph, graph=capture)
    peer._torch = SimpleNamespace(
        cuda=cuda, mul=torch.mul, equal=torch.equal, _foreach_copy_=torch._foreach_copy_
    )
    peer.version, peer._has_graphs = "stand-in", True
    peer.wait = partial(wait_for, "opencl:0")
    monkeypatch.setattr(_device, "DevicePyTorch", lambda device: peer)
    return peer


@pytest.mark.torch
def test_the_peers_join_the_rounds(peer):
    benchmark = _device.DeviceBenchmark("opencl:0", 7, with_torch=True)
    for case in PLAIN, BETA, SLICE, FLIP:
        benchmark.measure(case)
    peers = {"loop", "foreach", "graph"}
    found = [peers & set(row.times) for row in benchmark.results.rows]
    assert found == [peers, {"loop", "graph"}, peers, set()]
    assert "| foreach |" in benchmark.results.markdown()


@pytest.mark.torch
@pytest.mark.parametrize("case", [CAST, BLOCKS], ids=lambda case: case.name)
def test_a_peers_result_is_checked(peer, case):
    work = _workloads.workload_of(case)
    assert [len(way(2)) for way in peer.ways(work).values()] == [2, 2, 2]
    work.expected[-1].flat[0] += 1000
    with pytest.raises(_device.WrongResult):
        peer.ways(work)["loop"](1)
    with pytest.raises(NotRun, match="does not scale"):
        peer.ways(replace(work, alpha=2))["foreach"](1)
