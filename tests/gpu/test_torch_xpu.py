"""PyTorch's side of xpu, on a stand-in: its CPU tensors lie in real SYCL memory and say that they
are on xpu:0, and its streams are real queues. test_frameworks.py is for a PyTorch that has xpu."""

import math
import os
import sys
from types import SimpleNamespace

import pytest
from producers import Producer

import restride as rs
from restride import _core, _streams

if "DPCTL_FOLDER" not in os.environ:
    pytest.skip("needs SYCL; `make test-sycl-torch` runs it", allow_module_level=True)

import torch

from restride._torch import tensors
from restride.bench._device_peers import FOREACH, LOOP, DevicePyTorch

sys.path.append(os.environ["DPCTL_FOLDER"])
import dpctl.memory


class Stream:
    def __init__(self):
        self.queue = dpctl.SyclQueue(property="in_order")
        self.sycl_queue = self.queue.addressof_ref()

    def upload(self, values):
        """A tensor that gets them only after some 100 ms of other work."""
        tensor, sent = empty_strided(values.shape, values.stride(), values.dtype), values.clone()
        for _ in range(10):
            self.queue.memcpy_async(*BUSY, BUSY[0].nbytes)
        self.queue.memcpy_async(
            *(x.view(-1).view(torch.uint8).numpy() for x in (tensor, sent)), sent.nbytes
        )
        KEPT.append(sent)
        return tensor


BUSY, KEPT = [dpctl.memory.MemoryUSMDevice(1 << 26) for _ in range(2)], []
CURRENT = Stream()
DEVICE_NAME = tensors._device_name
VALUES = torch.arange(72.0 * 40).reshape(72, 40)


def empty_strided(shape, strides, dtype, device=None):
    memory = dpctl.memory.MemoryUSMShared(math.prod(shape) * dtype.itemsize)
    return torch.frombuffer(memory, dtype=dtype).zero_().as_strided(shape, strides)


@pytest.fixture(autouse=True)
def pretend(monkeypatch):
    _core.read_torch_by("methods")
    monkeypatch.setattr(tensors, "_device_name", lambda device: "xpu:0")
    monkeypatch.setattr(torch, "empty_strided", empty_strided)
    monkeypatch.setattr(torch.xpu, "Stream", Stream)
    # The tensors' own devices have no index. None of PyTorch's numbers is SYCL's.
    streams = dict.fromkeys([None, 1], CURRENT.sycl_queue)
    _streams.name_of_torchs_xpu.cache_clear()
    monkeypatch.setattr(torch._C, "_xpu_getCurrentRawStream", streams.get, raising=False)


def test_a_list_is_one_launch_on_the_current_stream():
    dtypes = [torch.bfloat16, torch.int64, torch.float32]
    dsts = [empty_strided((40, 72), (72, 1), dtype) for dtype in dtypes]
    for times in 1, 2:  # The first compiles, which outlasts the delay.
        x = CURRENT.upload(times * VALUES)
        with rs.profile() as p:
            rs.foreach_copy(dsts, [x.T] * 3)
        CURRENT.queue.wait()
        assert p.launches == 1
        assert all(torch.equal(dst, (times * VALUES).T.to(dst.dtype)) for dst in dsts)


@pytest.mark.parametrize("is_given", [True, False, True])
def test_a_result_is_a_tensor_that_is_ready_on_the_calls_stream(is_given):
    stream = Stream() if is_given else CURRENT
    x = stream.upload(VALUES)
    y = rs.permute_copy(x, (1, 0), stream=stream if is_given else None)
    stream.queue.wait()
    assert type(y) is torch.Tensor and torch.equal(y, VALUES.T)


def test_a_device_is_named_as_sycl_counts():
    assert DEVICE_NAME(torch.device("xpu:1")) == "xpu:0"


def test_a_result_on_a_queue_that_is_out_of_order_is_refused():
    stream = _streams.handle_of(dpctl.SyclQueue())
    with pytest.raises(ValueError, match="queue that is out of order"):
        tensors.allocate((2,), (1,), torch.float32, torch.device("xpu:1"), stream, False)


def test_a_tensor_behind_dlpack_is_waited_for(monkeypatch):
    device = CURRENT.queue.sycl_device
    elsewhere = dpctl.SyclQueue(dpctl.SyclContext([device]), device)
    handles = [elsewhere.addressof_ref(), CURRENT.sycl_queue]
    monkeypatch.setattr(torch._C, "_xpu_getCurrentRawStream", handles.__getitem__)
    streams = {1: SimpleNamespace(synchronize=CURRENT.queue.wait)}
    monkeypatch.setattr(torch.xpu, "current_stream", streams.get)
    for name, value in ("is_initialized", True), ("device_count", 2):
        monkeypatch.setattr(torch.xpu, name, lambda value=value: value)
    hidden = Producer(CURRENT.upload(VALUES).numpy(), device_type=14)
    assert (rs.permute_copy(hidden, (1, 0)).numpy() == VALUES.T.numpy()).all()


def test_memory_that_sycl_does_not_know_is_refused():
    out = empty_strided(VALUES.shape, VALUES.stride(), VALUES.dtype)
    with pytest.raises(ValueError, match=r"srcs\[0\] is not in the default SYCL context"):
        rs.foreach_copy([out], [VALUES])
    assert not out.any()


def test_the_benchmarks_peer_takes_xpu(monkeypatch):
    seen = []
    stream = SimpleNamespace(synchronize=lambda: seen.append("wait"))
    xpu = SimpleNamespace(
        device_count=lambda: 2, set_device=seen.append, current_stream=lambda: stream
    )
    monkeypatch.setattr(torch, "xpu", xpu)
    peer = DevicePyTorch("xpu:1")
    peer.wait()
    assert seen == [torch.device("xpu:1"), "wait"]
    assert list(peer.ways(None)) == [LOOP, FOREACH]
