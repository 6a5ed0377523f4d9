"""The differences that docs/values.md lists, in restride and in the libraries that it names."""

import math
import platform
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import restride as rs

PAGE = (Path(__file__).parents[2] / "docs/values.md").read_text()
LENGTH = 67  # A vector loop's body and its tail.


def as_on_the_page(module, name):
    """Returns the module, or skips the test unless the page is about this release and machine."""
    found = pytest.importorskip(module)
    release = ".".join(found.__version__.split(".")[:2])
    if f"{name} {release}" not in PAGE or platform.machine() != "x86_64":
        pytest.skip(f"docs/values.md is not about {name} {release} on {platform.machine()}")
    return found


@pytest.fixture
def numpy():
    as_on_the_page("ml_dtypes", "ml_dtypes")
    return as_on_the_page("numpy", "NumPy")


@pytest.fixture
def torch():
    return as_on_the_page("torch", "PyTorch")


def casts_of(library):
    """The source, the destination's dtype and the library's result, from each row of the table."""
    column = ["restride", "NumPy", "PyTorch"].index(library)
    rows = re.findall(r"^\|" + r" `([^`]+)` \|" * 6 + "$", PAGE, re.M)
    assert rows
    for src, value, dst, *results in rows:
        x, y = (eval(cell, {"inf": math.inf, "nan": math.nan}) for cell in (value, results[column]))
        yield pytest.param(np.full(LENGTH, x, src), dst, y, id=f"{src} {value} to {dst}")


def assert_all(found, expected):
    np.testing.assert_array_equal(np.float64(found.tolist()), [expected] * LENGTH)


@pytest.mark.parametrize(("x", "dtype", "expected"), list(casts_of("restride")))
def test_our_casts(x, dtype, expected):
    assert_all(rs.permute_copy(x, [0], dtype=dtype), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("x", "dtype", "expected"), list(casts_of("NumPy")))
def test_numpys_casts(numpy, x, dtype, expected):
    assert_all(x.astype(dtype), expected)


@pytest.mark.torch
@pytest.mark.parametrize(("x", "dtype", "expected"), list(casts_of("PyTorch")))
def test_pytorchs_casts(torch, x, dtype, expected):
    assert_all(torch.from_numpy(x).to(getattr(torch, dtype)), expected)


def test_a_bool_whose_byte_is_2(numpy):
    x = np.full(LENGTH, 2, np.uint8).view(bool)
    assert_all(rs.permute_copy(x, [0], dtype="bfloat16"), 1)
    assert_all(x.astype(ml_dtypes.bfloat16), 2)


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.torch)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_real_scalar_multiplies_each_part(library, request):
    z = request.getfixturevalue(library).asarray([complex(math.inf, 1)] * LENGTH)
    for alpha in (2, 2 + 0j):
        assert rs.permute_copy(z, [0], alpha=alpha).tolist() == [complex(math.inf, 2)] * LENGTH
    assert_all((2 * z).imag, math.nan)


def test_float16_is_scaled_in_float32(numpy):
    x = np.full(LENGTH, 3, np.float16)
    assert_all(rs.permute_copy(x, [0], alpha=0.1), float(np.float16(0.30005)))
    assert_all(0.1 * x, float(np.float16(0.2998)))


@pytest.mark.torch
def test_a_multiply_and_an_add_are_not_fused(torch):
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("this PyTorch does not use AVX2")
    alpha = 1 + 2**-12  # Its square is 1 + 2**-11 + 2**-24, and float32 drops the last term.
    x, y = torch.full((LENGTH,), alpha), torch.full((LENGTH,), -1 - 2**-11)
    assert torch.add(y, x, alpha=alpha)[0] == 2**-24
    assert_all(rs.permute_copy(x, [0], out=y, alpha=alpha, beta=1), 0)


@pytest.mark.torch
def test_sources_are_read_before_the_first_write(torch):
    def shift_and_swap(copy):
        rows, a, b = torch.arange(8).reshape(2, 4), torch.tensor(1), torch.tensor(2)
        copy([rows[:, 1:], a, b], [rows[:, :3], b, a])
        return rows.tolist(), a.item(), b.item()

    assert shift_and_swap(rs.foreach_copy) == ([[0, 0, 1, 2], [4, 4, 5, 6]], 2, 1)
    assert shift_and_swap(torch._foreach_copy_) == ([[0, 0, 0, 0], [4, 4, 4, 4]], 2, 2)
