"""What calls from Python ask of the CUDA or HIP driver, on the pretend machine of mock/."""

import ctypes
import os
import shutil
import subprocess
import sys
import weakref
from contextlib import contextmanager
from pathlib import Path

import mock_driver
import numpy as np
import pytest
from fake_cupy import FAKE
from mock_driver import DEVICE
from producers import Producer

import restride as rs
from restride.bench import _cli, _device

pytestmark = [pytest.mark.mock, pytest.mark.skipif(not DEVICE, reason="needs a mock driver")]


@pytest.fixture
def mock():
    library = mock_driver.load()
    yield library
    library.mock_finish()
    assert library.mock_broken_rule() is None


@pytest.fixture
def cupy(mock, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", FAKE)
    monkeypatch.setattr("restride._cupy.cupy", FAKE)
    monkeypatch.setattr(FAKE.cuda.runtime, "is_hip", DEVICE == "hip:0")
    monkeypatch.setattr(FAKE, "stream", mock.mock_new_stream())
    return FAKE


@contextmanager
def counting(mock):
    counts, found = mock.mock_counts().contents, {}
    before = {name: getattr(counts, name) for name, _ in counts._fields_}
    yield found
    found |= {name: getattr(counts, name) - count for name, count in before.items()}


def foreign_memory(mock):
    """A matrix of 2 by 3 on the device, which the host can read too."""
    memory = np.ctypeslib.as_array((ctypes.c_float * 6).from_address(mock.mock_allocate(24)))
    memory[:] = range(6)
    return memory.reshape(2, 3)


def producer(mock):
    return Producer(foreign_memory(mock), device_type=2 if DEVICE == "cuda:0" else 10)


def cupy_array(mock):
    array = FAKE.ndarray((2, 3), "f4", 0)
    array.host = foreign_memory(mock)
    array.data.ptr = array.host.ctypes.data
    return array


def tensors(count, shape=(2, 3)):
    return [rs.empty(shape, device=DEVICE) for _ in range(count)]


def let_the_library_notice(mock):
    mock.mock_finish()
    rs.foreach_copy(tensors(1), tensors(1))


@pytest.mark.parametrize("how", ["one-shot", "bound", "asarray"])
def test_a_dlpack_tensor_is_kept_until_its_launch_has_passed(mock, how):
    src, (out,) = producer(mock), tensors(1, (3, 2))
    memory = weakref.ref(src.array)
    if how == "bound":
        rs.Plan([src], (1, 0)).bind([src], [out])()
    else:
        rs.permute_copy(rs.asarray(src) if how == "asarray" else src, (1, 0), out=out)
    del src
    assert memory() is not None
    assert out.numpy().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert memory() is None


@pytest.mark.parametrize("is_current", [True, False])
def test_a_frameworks_array_is_kept_only_for_another_stream(mock, cupy, is_current):
    src, dst = cupy_array(mock), cupy_array(mock)
    kept = weakref.ref(src)
    rs.foreach_copy([dst], [src], stream=cupy.stream if is_current else mock.mock_new_stream())
    del src
    assert (kept() is None) == is_current
    let_the_library_notice(mock)
    assert kept() is None


@pytest.mark.parametrize("kind", ["own", "DLPack", "CuPy"])
def test_a_bound_run_does_no_more_for_more_tensors(mock, cupy, kind):
    make = {"own": lambda _: tensors(1)[0], "DLPack": producer, "CuPy": cupy_array}[kind]

    def cost(count):
        xs, out = ([make(mock) for _ in range(count)] for _ in range(2))
        run, events = rs.Plan(xs, out=out).bind(xs, out), []
        run()
        mock.mock_finish()
        run()
        with counting(mock) as counts:
            sys.setprofile(lambda frame, event, argument: events.append(event))
            run()
            sys.setprofile(None)
        return counts, len(events)

    cost(1)  # What earlier tests left is collected.
    counts, python_calls = cost(3)
    assert cost(300) == (counts, python_calls)
    assert (counts["launches"], counts["bytes_to_device"], counts["waits"]) == (1, 0, 0)


def test_no_tensor_is_released_while_gradients_are_added(mock):
    """Its deleter could wait for the GIL, whose holder may be waiting to read a gradient."""
    leaf = rs.zeros((2, 3), device=DEVICE, requires_grad=True)
    leaf.backward(rs.zeros((2, 3), device=DEVICE))
    gradient, src, seen = rs.zeros((2, 3), device=DEVICE), producer(mock), []
    weakref.finalize(src.array, lambda: seen.append(leaf.grad.shape))
    rs.permute_copy(src)
    del src
    mock.mock_finish()
    leaf.backward(gradient)
    let_the_library_notice(mock)
    assert seen == [(2, 3)]


def test_a_one_shot_call_allocates_once_at_most(mock):
    xs = tensors(300, (300, 40))
    rs.batched_permute(xs[:-1], (1, 0), dtype="float16")  # The tables get their pools.
    with counting(mock) as first:
        rs.batched_permute(xs, (1, 0), dtype="float64")
    with counting(mock) as warm:
        for _ in range(5):
            rs.batched_permute(xs, (1, 0), dtype="float64")
    assert (first["allocations"], warm["allocations"], warm["frees"], warm["waits"]) == (1, 0, 0, 0)


@pytest.mark.parametrize(("before", "after"), [("uint8", "float32"), ("float64", "uint8")])
def test_the_narrower_side_crosses_to_and_from_the_device(mock, before, after):
    host = rs.asarray(np.zeros((2, 3, 8, 8), before))
    host.to(after, DEVICE, "channels_last").to(before, "cpu", "contiguous")  # It sends the tables.
    with counting(mock) as counts:
        host.to(after, DEVICE, "channels_last").to(before, "cpu", "contiguous")
    assert (counts["bytes_to_device"], counts["bytes_to_host"]) == (384, 384)


def test_the_benchmark_runs(mock, monkeypatch, capsys):
    monkeypatch.setattr(_device, "ROTATION_BYTES", 1 << 12)
    assert _cli.main(["--device", DEVICE, "calls", "--case", "1x(8,8)"]) == 0
    assert "| `1x(8,8) (1,0) float32` |" in capsys.readouterr().out


def loaded_by(code, words, **environment):
    """The libraries with these words in their path, once the code and a copy have run."""
    code += f"""
import restride as rs
rs.permute_copy(rs.empty((2, 3), device="{DEVICE}"), (1, 0), dtype="bfloat16")
print(open("/proc/self/maps").read())"""
    maps = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment, text=True
    )
    return {Path(line.split()[-1]) for line in maps.splitlines() if words in line}


@pytest.mark.skipif(DEVICE != "cuda:0", reason="is for CUDA")
@pytest.mark.parametrize(("capability", "release"), [(90, "13"), (70, "11.2")])
def test_each_gpu_gets_an_nvrtc_from_sys_path_that_knows_it(capability, release):
    code = f"""
import sys
sys.path += [{os.environ["NVIDIA_WHEELS"]!r}, {str(Path(__file__).parent)!r}]
import mock_driver
mock_driver.load().mock_set_capability(0, {capability})"""
    only_the_mock = os.environ["LD_LIBRARY_PATH"].split(":")[0]
    names = {path.name for path in loaded_by(code, "libnvrtc.so", LD_LIBRARY_PATH=only_the_mock)}
    assert names == {"libnvrtc.so.13", f"libnvrtc.so.{release}"}


@pytest.mark.skipif(DEVICE != "hip:0", reason="is for HIP")
@pytest.mark.parametrize("folder", ["torch/lib", "_rocm_sdk_core/lib"])
def test_the_hip_runtime_of_pytorchs_wheel_comes_first(tmp_path, folder):
    own = tmp_path / folder / "libamdhip64.so"
    own.parent.mkdir(parents=True)
    shutil.copy(Path(os.environ["LD_LIBRARY_PATH"], "libamdhip64.so.6"), own)
    assert loaded_by(f"import sys; sys.path.append({str(tmp_path)!r})", "libamdhip64") == {own}
