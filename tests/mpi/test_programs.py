"""The example, the manual's Python and the benchmark run, and their own checks hold."""

import re
import runpy
import sys
from pathlib import Path

from mpi4py import MPI

ROOT = Path(__file__).parents[2]


def output_of(program, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [program, *arguments])
    runpy.run_path(str(ROOT / program), run_name="__main__")
    return MPI.COMM_WORLD.bcast(capsys.readouterr().out)


def test_the_fft_equals_numpys(monkeypatch, capsys):
    assert "equals numpy.fft" in output_of("examples/mpi/fft3d.py", [], monkeypatch, capsys)


def test_the_benchmark_reports_every_case(monkeypatch, capsys):
    arguments = ["--extent", "12", "--rounds", "1"]
    assert output_of("bench/mpi_pencils.py", arguments, monkeypatch, capsys).count("->") == 5


def test_the_manual():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mpi.md").read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
