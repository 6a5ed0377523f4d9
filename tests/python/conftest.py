"""Seeds Hypothesis, and sets apart the tests that need PyTorch."""

from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

PYTORCH_TESTS = Path(__file__).parent / "pytorch"
HAS_TORCH = find_spec("torch") is not None

collect_ignore = [] if HAS_TORCH else [PYTORCH_TESTS.name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if PYTORCH_TESTS in item.path.parents:
            item.add_marker(pytest.mark.torch)
        if not HAS_TORCH and item.get_closest_marker("torch"):
            item.add_marker(pytest.mark.skip(reason="needs PyTorch; `make test-conda` runs it"))
