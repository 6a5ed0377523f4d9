"""The benchmark's --device, on tiny cases. No speed is judged."""

from dataclasses import replace

import pytest

import restride as rs
from restride.bench import _cli, _device
from restride.bench._cases import Case
from restride.bench._data import Data
from restride.bench._peers import PyTorch

pytestmark = pytest.mark.skipif(
    "opencl:0" not in rs.devices(), reason="needs OpenCL; `make test-gpu` installs PoCL"
)

# Small items get the same kernel under every strategy, which spares PoCL most of its compiling.
PLAIN = Case("batches", "tiny", ((2, 3), (9, 17)), (1, 0))
BETA = replace(PLAIN, alpha=2, beta=0.5, baseline=PLAIN)
CAST = replace(PLAIN, suite="casts", dst_dtype="bfloat16")


@pytest.fixture(autouse=True)
def tiny_suites(monkeypatch):
    monkeypatch.setitem(_cli._FIXED_SUITES, "batches", lambda: [PLAIN, BETA])
    monkeypatch.setitem(_cli._FIXED_SUITES, "casts", lambda: [CAST])


def test_it_prints_markdown_tables(capsys):
    assert _cli.main(["--device", "opencl:0"]) == 0
    text = capsys.readouterr().out
    rows = [[c.strip() for c in line.split("|")[1:-1]] for line in text.splitlines() if "|" in line]
    assert rows[0][:7] == ["case", "ceiling", *_device._STRATEGIES, "share"]
    assert [row[0] for row in rows if "`" in row[0]] == [f"`{c.name}`" for c in (PLAIN, BETA, CAST)]
    assert float(rows[3][-1]) > 0
    assert "on opencl:0, " in text and "Not run: PyTorch" in text


def test_it_rejects_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(rs.Plan, "__call__", lambda self, xs, out, **scalars: out)
    assert _cli.main(["--device", "opencl:0"]) == 1
    printed = capsys.readouterr()
    assert "wrong result (auto)" in printed.err and printed.out == ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device", "hip:99"], "hip:99 is not available"),
        (["--device", "cpu"], "cannot use --device"),
        (["--device", "opencl:0", "sweep"], "only batches and casts"),
        (["--device", "opencl:0", "--load", "x.json"], "no --out or --load"),
    ],
)
def test_bad_arguments(arguments, words, capsys):
    with pytest.raises(SystemExit):
        _cli.main(arguments)
    assert words in capsys.readouterr().err


@pytest.mark.torch
@pytest.mark.parametrize("case", [PLAIN, BETA, CAST], ids=lambda case: case.name)
def test_the_pytorch_loop_with_the_cpu_as_its_device(case, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    loop = object.__new__(_device.TorchLoop)
    loop._peer, loop._device = PyTorch(), "cpu"
    data = Data(case)
    assert loop.timer(data)(2) > 0
    data.expected[1][0, 0] += 1000
    with pytest.raises(_device.WrongResult):
        loop.timer(data)
