"""CuPy's arrays, on a stand-in for CuPy: what is asked of it, and on which device and stream.

No kernel runs here. Each call ends where the library finds that the device is not there.
"""

import sys

import numpy as np
import pytest
from fake_cupy import CURRENT_STREAM, FAKE
from producers import ABSENT, Producer

import restride as rs


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", FAKE)
    monkeypatch.setattr("restride._cupy.cupy", FAKE)
    FAKE.allocations.clear()
    return FAKE


@pytest.mark.parametrize(("given", "used"), [(None, CURRENT_STREAM), (4096, 4096), (0, 0)])
def test_a_result_is_allocated_on_the_sources_device_and_the_calls_stream(cupy, given, used):
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        rs.permute_copy(cupy.ndarray((2, 3), "f4"), (1, 0), dtype="float16", stream=given)
    assert cupy.allocations == [("empty", (3, 2), np.float16, ABSENT, used)]


def test_a_release_before_14_gets_an_external_stream(cupy, monkeypatch):
    monkeypatch.setattr(cupy.cuda, "Stream", object)
    monkeypatch.setattr(cupy.cuda, "ExternalStream", lambda at: cupy.using("stream", at), False)
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        rs.permute_copy(cupy.ndarray((2,), "f4"), stream=4096)
    assert cupy.allocations == [("empty", (2,), np.float32, ABSENT, 4096)]


def test_a_block_plan_that_is_mostly_gaps_asks_for_zeros(cupy):
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        rs.Plan.from_blocks([rs.Block([2], 0, 7)], [0], "f4")(cupy.ndarray((2,), "f4"))
    assert cupy.allocations == [("zeros", (9,), np.float32, ABSENT, CURRENT_STREAM)]


def test_a_dlpack_tensor_joins_cupys_stream(cupy):
    src = Producer(np.ones(2), device_type=2, device_index=ABSENT)
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        rs.foreach_copy([cupy.ndarray((2,), "f4")], [src])
    assert src.streams == [None, CURRENT_STREAM]


@pytest.mark.parametrize(("is_hip", "name"), [(False, "cuda"), (True, "hip")])
def test_devices_do_not_mix(cupy, monkeypatch, is_hip, name):
    monkeypatch.setattr(cupy.cuda.runtime, "is_hip", is_hip)
    with pytest.raises(ValueError, match=rf"dsts\[0\] is on {name}:{ABSENT}.*cpu"):
        rs.foreach_copy([cupy.ndarray((2,), "f4")], [np.ones(2)])
