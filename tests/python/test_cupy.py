"""CuPy's arrays, on a stand-in for CuPy: what is asked of it, and on which device and stream.

No kernel runs here. Each call ends where the library finds that the device is not there.
"""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from producers import ABSENT, Producer

import restride as rs

CURRENT_STREAM = 8192


class FakeCupy:
    def __init__(self):
        self.device, self.stream, self.allocations = 0, CURRENT_STREAM, []
        self.cuda = SimpleNamespace(
            runtime=SimpleNamespace(is_hip=False),
            Device=lambda index: self.using("device", index),
            ExternalStream=lambda stream: self.using("stream", stream),
            get_current_stream=lambda: SimpleNamespace(ptr=self.stream),
        )

    class ndarray:
        def __init__(self, shape, dtype, index=ABSENT):
            self.host = np.zeros(shape, dtype)
            self.shape, self.strides, self.dtype = shape, self.host.strides, self.host.dtype
            self.size = self.host.size
            self.data = SimpleNamespace(ptr=self.host.ctypes.data)
            self.device = SimpleNamespace(id=index)

    @contextmanager
    def using(self, name, value):
        before = getattr(self, name)
        setattr(self, name, value)
        yield
        setattr(self, name, before)

    def empty(self, shape, dtype, how="empty"):
        self.allocations.append((how, shape, dtype, self.device, self.stream))
        return self.ndarray(shape, dtype, self.device)

    def zeros(self, shape, dtype):
        return self.empty(shape, dtype, "zeros")


FAKE = FakeCupy()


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


def test_a_block_plan_asks_for_zeros(cupy):
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        rs.Plan.from_blocks([rs.Block([2], 0, 3)], [0], "f4")(cupy.ndarray((2,), "f4"))
    assert cupy.allocations == [("zeros", (5,), np.float32, ABSENT, CURRENT_STREAM)]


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
