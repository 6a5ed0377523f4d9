"""Rehearses first_run.py on PoCL, with stand-ins for NVIDIA's tools."""

import json
import os
from pathlib import Path

import first_run
import pytest

import restride as rs
from restride.bench import _cli

pytestmark = pytest.mark.skipif(
    "opencl:0" not in rs.devices(), reason="needs OpenCL; `make test-gpu` installs PoCL"
)

BUILT = ["--build", str(Path(rs.__file__).parents[2]), "--built"]
RUN_THE_PROGRAM = 'while [ "${1#-}" != "$1" ]; do shift; done; exec "$@"'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit status, and the verdict of each step."""
    tools = tmp_path / "tools"
    tools.mkdir()
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")

    def run(*arguments, ncu=RUN_THE_PROGRAM, sanitizer=RUN_THE_PROGRAM):
        for name, script in ("ncu", ncu), ("compute-sanitizer", sanitizer):
            (tools / name).write_text(f"#!/bin/sh\n{script}\n")
            (tools / name).chmod(0o755)
        status = first_run.main(["--device=opencl:0", f"--out={tmp_path / 'out'}", *arguments])
        lines = capsys.readouterr().out.splitlines()
        return status, [
            line.split(": ", 1)[1].rsplit(",", 1)[0]
            for line in lines
            if line[1:2] == "-" and line[0].isdigit()
        ]

    return run


def test_every_step_leaves_its_results(run, tmp_path):
    few = ["--check=one_transpose", "--profile=400x float32 plain", "--", "calls", "--case=32x"]
    assert run(*BUILT, "--patience=10", *few) == (0, ["ok"] * 7)
    files = {path.name[0]: path.read_text() for path in (tmp_path / "out").glob("*.txt")}
    assert "numpy" in files["1"] and "opencl:0" in files["1"]
    assert "### calls" in files["3"] and "skipped" in files["4"] and "400x(8,8)" in files["7"]
    assert [files[step].count("1 of 1 checks passed") for step in "256"] == [1, 1, 3]
    assert len(list((tmp_path / "out").iterdir())) == 8
    assert len(json.loads((tmp_path / "out/device.json").read_text())["rows"]) == 1


def test_it_goes_on_after_a_failure_and_a_hang(run):
    steps = "--step=5", "--step=6", "--step=7", "--check=nonsense", "--patience=0.05"
    assert run(*BUILT, *steps, sanitizer="sleep 1000", ncu="true") == (
        1,
        ["failed", "ran out of time", "ok"],
    )


def test_the_limits_and_the_cases(capsys):
    assert sum(step.seconds for step in first_run.steps(first_run.parse([]))) < 8 * 60
    for words in first_run.MAIN_CASES:
        assert (
            _cli.main(["--device=opencl:0", "--list", *first_run.MAIN_SUITES, f"--case={words}"])
            == 0
        )
        assert 1 <= len(capsys.readouterr().out.splitlines()) <= 5


@pytest.mark.slow
def test_the_whole_with_its_own_build(run, tmp_path):
    assert run(f"--build={tmp_path / 'build'}", "--patience=20") == (0, ["ok"] * 7)
