"""The tests that einops installs, with our rearrange in the place of its own."""

import pytest
from interpreter import python

SCRIPT = """
import einops, einops.einops, pytest, restride

einops.rearrange = einops.einops.rearrange = restride.rearrange
einops.EinopsError = (einops.EinopsError, ValueError)  # What its tests expect to be raised.
modules = [f"einops.tests.test_{name}" for name in ("ops", "examples", "other")]
# The doctests are of einops' own docstrings, and the Array API's are of another function.
chosen = "not (doctests or array_api or backends_installed or threading)"
options = ["-q", "-c", "/dev/null", "-pno:cacheprovider", "-k", chosen]
with restride.profile() as p:
    status = pytest.main([*options, "--pyargs", *modules])
print("status", int(status), "copies", p.copies)
"""


@pytest.mark.slow
def test_einops_own_tests_pass():
    output = python(SCRIPT, EINOPS_TEST_BACKENDS="numpy,torch")
    _, status, _, copies = output.splitlines()[-1].split()
    assert status == "0" and int(copies) > 100, output
