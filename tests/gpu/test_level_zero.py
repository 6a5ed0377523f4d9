"""The real SYCL runtime and Level Zero loader, on the pretend GPUs of mock/level_zero.cc."""

import ctypes
import os
import weakref

import numpy as np
import pytest
from producers import Producer

import restride as rs

if "ZE_ENABLE_ALT_DRIVERS" not in os.environ:
    pytest.skip("needs the mock; `make test-level-zero` runs it", allow_module_level=True)

import dpctl
import dpnp

MOCK = ctypes.CDLL(os.environ["ZE_ENABLE_ALT_DRIVERS"])
MOCK.mock_broken_rule.restype = ctypes.c_char_p
HOST = np.arange(72 * 40, dtype=np.float32).reshape(72, 40)


@pytest.fixture(autouse=True)
def no_rule_is_broken():
    yield
    assert MOCK.mock_broken_rule() is None
    assert MOCK.mock_live_logs() == 0


def upload(host, queue=None):
    """The mock runs none of dpnp's kernels, so this is a plain copy."""
    array = dpnp.empty(host.shape, dtype=host.dtype, sycl_queue=queue)
    array.get_array().usm_data.copy_from_host(host.reshape(-1).view(np.uint8))
    return array


def download(array):
    return rs.asarray(array).numpy()


@pytest.mark.parametrize("order", [0, "in_order"])
@pytest.mark.parametrize("index", [0, 1])
def test_a_list_is_one_launch_on_each_device(index, order):
    queue = dpctl.SyclQueue(dpctl.get_devices()[index], property=order)
    xs = [upload(HOST + i, queue) for i in range(100)]
    with rs.profile() as p:
        ys = rs.batched_permute(xs, (1, 0))
    assert p.launches == 1
    assert f"Mock Arc {index}, by SYCL on Level Zero" in rs.Plan(xs, (1, 0)).explain()
    sources = [weakref.ref(x.get_array()) for x in xs]
    del xs
    assert all(source() is not None for source in sources)  # The mock has not started yet.
    for i, y in enumerate(ys):
        np.testing.assert_array_equal(download(y), HOST.T + i)
    assert all(source() is None for source in sources)


def test_a_list_is_one_launch_in_a_context_of_its_own():
    device = dpctl.get_devices()[1]
    queue = dpctl.SyclQueue(dpctl.SyclContext([device]), device)
    xs = [upload(HOST + i, queue) for i in range(100)]
    with rs.profile() as p:
        ys = rs.batched_permute(xs, (1, 0))
    assert p.launches == 1
    for i, y in enumerate(ys):
        np.testing.assert_array_equal(download(y), HOST.T + i)


def test_without_float64_every_cast_compiles_and_only_scaling_is_refused():
    names = ["int8", "int64", "bfloat16", "float32", "float64"]
    pairs = [(a, b) for a in names for b in names]
    srcs, dsts = ([rs.empty(9, dtype=pair[i], device="xpu:0") for pair in pairs] for i in (0, 1))
    with rs.profile() as p:
        rs.foreach_copy(dsts, srcs)
        with pytest.raises(TypeError, match=r"dsts\[1\] has dtype float64 .* no float64 arithm"):
            rs.foreach_copy(dsts[3:5], srcs[3:5], alpha=2)
    assert p.launches == 1
    with pytest.raises(TypeError, match="dpnp has no float64 on xpu:0"):
        rs.permute_copy(upload(HOST), dtype="float64")


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("broken", r"(?s)failed to compile the kernel: error 0x7.*as asked"),
        ("old", "update the GPU"),
    ],
)
def test_a_failed_compile_writes_nothing(monkeypatch, mode, words):
    monkeypatch.setenv("MOCK_LEVEL_ZERO", mode)
    out, modules = upload(np.zeros_like(HOST)), MOCK.mock_live_modules()
    with pytest.raises(RuntimeError, match=words):
        rs.permute_copy(upload(HOST), out=out, alpha=3)
    assert not download(out).any()
    assert MOCK.mock_live_modules() == modules


def test_a_queue_of_another_device_is_refused():
    with pytest.raises(ValueError, match="queue of another device"):
        rs.permute_copy(upload(HOST), stream=dpctl.SyclQueue(dpctl.get_devices()[1]))


@pytest.mark.parametrize("where", ["context", "device"])
def test_memory_from_elsewhere_is_refused(where):
    first, second = dpctl.get_devices()
    apart = dpctl.SyclQueue(dpctl.SyclContext([first]), first)
    array = upload(HOST, apart if where == "context" else dpctl.SyclQueue(second))
    liar = Producer(HOST, data=array.get_array()._pointer, device_type=14)
    out = [upload(np.zeros_like(HOST)) for _ in range(2)]
    with pytest.raises(ValueError, match=rf"srcs\[1\] is .* SYCL {where}, so xpu:0 cannot"):
        rs.foreach_copy(out, [upload(HOST), liar])
    assert not download(out[0]).any()
