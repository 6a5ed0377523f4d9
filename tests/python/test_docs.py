"""Runs the examples: every `python` block of the README and the manual, and every docstring's."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import restride as rs

ROOT = Path(__file__).parents[2]
# That page's examples need mpirun, and tests/mpi runs them.
PAGES = [page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if page.name != "mpi.md"]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n+)?```python\n(.*?)^```$", re.M | re.S)


def blocks_of(text):
    """The code of each block that is to run, padded so that a traceback has the page's lines."""
    return [
        "\n" * text.count("\n", 0, match.start(2)) + match[2]
        for match in BLOCK.finditer(text)
        if not match[1]
    ]


def imports(code, package):
    return re.search(rf"^\s*(import|from) .*\b{package}\b", code, re.M) is not None


def page_cases():
    """Without PyTorch a page runs up to its first block that imports it; with it, to its end.

    JAX is in the environment that has no PyTorch.
    """
    for page in sorted(filter(Path.exists, PAGES)):
        blocks = blocks_of(page.read_text())
        plain = next((i for i, code in enumerate(blocks) if imports(code, "torch")), len(blocks))
        if plain > 0:
            yield pytest.param(page, blocks[:plain], id=page.name)
        if plain < len(blocks):
            blocks = [code for code in blocks if not imports(code, "jax")]
            yield pytest.param(page, blocks, id=f"{page.name}-torch", marks=pytest.mark.torch)


@pytest.mark.parametrize(("page", "blocks"), list(page_cases()))
def test_a_pages_blocks_run(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads, namespace = rs.get_num_threads(), {"__name__": "__main__"}
    try:
        for code in blocks:
            exec(compile(code, page, "exec"), namespace)
    finally:
        rs.set_num_threads(threads)


def test_only_marked_blocks_are_passed_over():
    page = "```python\na\n```\n<!-- not run: no GPU -->\n```python\nb\n```\n\n```python\nc\n```\n"
    assert blocks_of(page) == ["\na\n", "\n" * 9 + "c\n"]


def docstrings():
    yield "restride", rs.__doc__
    for name in rs.__all__:
        public = getattr(rs, name)
        yield name, public.__doc__
        if inspect.isclass(public):
            for member in dir(public):
                if member.startswith("_") and member != "__call__":
                    continue
                yield f"{name}.{member}", getattr(public, member).__doc__


def test_every_public_name_has_a_docstring():
    assert [name for name in rs.__all__ if not getattr(rs, name).__doc__] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [pytest.param(name, text, id=name) for name, text in docstrings() if ">>>" in (text or "")],
)
def test_a_docstrings_examples_hold(name, text):
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "rs": rs}, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted > 0 and failed == 0
