"""Tensors on opencl:0, which PoCL provides. Each new kernel takes it a second or two to compile."""

import subprocess
import sys

import numpy as np
import pytest

import restride as rs

DEVICE = "opencl:0"
pytestmark = pytest.mark.skipif(
    DEVICE not in rs.devices(), reason="needs OpenCL; `make test-gpu` installs PoCL"
)


def upload(array):
    return rs.asarray(array).to(device=DEVICE)


def download(tensor):
    assert tensor.device == DEVICE
    return tensor.to(device="cpu").numpy()


def ragged():
    rng = np.random.default_rng(0)
    return [rng.standard_normal(s, np.float32) for s in [(144, 36), (2, 3), (0, 4), (9, 17)]]


def test_a_ragged_batch_is_one_launch():
    hosts = ragged()
    xs = list(map(upload, hosts))
    with rs.profile() as p:
        ys = rs.batched_permute(xs, (1, 0))
    assert (p.copies, p.launches, p.bytes) == (1, 1, 2 * sum(x.nbytes for x in hosts))
    for y, host in zip(ys, hosts, strict=True):
        np.testing.assert_array_equal(download(y), host.T, strict=True)


def test_a_bound_plan_takes_scalars_for_each_tensor():
    hosts = ragged()
    xs, outs = list(map(upload, hosts)), [upload(np.ones(x.T.shape, np.float32)) for x in hosts]
    run = rs.Plan(xs, (1, 0), out=outs).bind(xs, outs)
    alphas, betas = [0.3, 1, 2, -7], [1, 0, 2, 0.1]
    run(alpha=alphas, beta=betas)
    for out, x, alpha, beta in zip(outs, hosts, alphas, betas, strict=True):
        np.testing.assert_array_equal(download(out), np.float32(alpha) * x.T + np.float32(beta))


def test_mixed_dtypes_are_one_launch():
    src = upload(np.float32([1.5]))
    dsts = [rs.empty((1,), dtype=name, device=DEVICE) for name in ("float32", "float16", "int64")]
    with rs.profile() as p:
        rs.foreach_copy(dsts, [src] * 3)
    assert p.launches == 1
    assert [download(dst).item() for dst in dsts] == [1.5, 1.5, 1]


def test_a_block_plan_runs_where_its_buffers_are():
    plan = rs.Plan.from_blocks([rs.Block((2, 4), 8 * i, 8 * i) for i in range(999)], (1, 0), "f4")
    host = np.arange(8 * 999, dtype=np.float32)
    np.testing.assert_array_equal(download(plan(upload(host))), plan(host))
    assert "small items share a group" in plan.explain(DEVICE)


def test_a_dlpack_producer_is_written_in_place():
    class Producer:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    x, out = upload(np.float32([[1, 2, 3], [4, 5, 6]])), rs.empty((3, 2), device=DEVICE)
    rs.permute_copy(Producer(x), (1, 0), out=Producer(out))
    assert download(out).tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    ("perm", "strategy", "words"),
    [
        ((0, 2, 1), "auto", "threadtile (the inner axes cross in registers)"),
        ((0, 2, 1), "grouptile", "grouptile (as asked)"),
        ((1, 0, 2), "auto", "threadtile (the inner axis stays)"),
        ((0, 2, 1), "elementwise", "elementwise (as asked)"),
        ((1, 0, 2), "grouptile", "grouptile does not suit them"),
    ],
)
def test_explain_says_what_was_picked_and_why(perm, strategy, words):
    text = rs.Plan([rs.empty((24, 48, 48), device=DEVICE)], perm, strategy=strategy).explain()
    assert words in text and "launches: 1" in text


def test_tuning_times_the_choices_that_differ():
    x = np.random.default_rng(0).random((6, 48, 48), np.float32)
    xs, out = [upload(x)], [rs.empty(x.shape, device=DEVICE)]
    fast = rs.Plan(xs, (0, 2, 1)).tuned(xs, out, seconds=60)
    for choice in "strategy elementwise", "strategy grouptile", "32 bytes for each", "128 threads":
        assert choice in fast.explain()
    assert "strategy threadtile" not in fast.explain()  # It is auto's.
    for result in out[0], fast(xs)[0]:
        assert np.array_equal(result.to(device="cpu").numpy(), x.transpose(0, 2, 1))


@pytest.mark.parametrize(("before", "after"), [("uint8", "float32"), ("float32", "uint8")])
def test_a_transfer_changes_the_layout_and_the_dtype(before, after):
    host = np.arange(240).reshape(2, 4, 6, 5).astype(before)[:, 1:, ::2]
    there = rs.asarray(host).to(after, DEVICE, "channels_last")
    assert (there.dtype, there.dim_order()) == (after, (0, 2, 3, 1))
    back = there.to(before, "cpu", "contiguous").numpy()
    assert back.flags.c_contiguous
    np.testing.assert_array_equal(back, host, strict=True)


def test_fresh_results_outlive_each_other():
    hosts = ragged()
    kept = rs.batched_permute(list(map(upload, hosts)), (1, 0))[3]
    for _ in range(3):
        rs.batched_permute([upload(np.zeros_like(host)) for host in hosts], (1, 0))
    np.testing.assert_array_equal(download(kept), hosts[3].T)


def test_bad_calls_write_nothing():
    x, out = upload(np.ones((2, 2), np.float32)), upload(np.zeros((2, 2), np.float32))
    with pytest.raises(ValueError, match=r"\[1\].*cpu"):
        rs.foreach_copy([out, np.zeros((2, 2))], [x, x])
    with pytest.raises(ValueError, match="repeats"):
        rs.permute_copy(x, (0, 0), out=out)
    with pytest.raises(ValueError, match="pass no stream"):
        rs.permute_copy(x, (1, 0), out=out, stream=8)
    assert not download(out).any()


def test_no_device_memory():
    with pytest.raises(MemoryError, match=f"{2**50} bytes"):
        rs.empty((2**48,), device=DEVICE)


@pytest.mark.parametrize("device", ["cuda:99", "hip:99", "opencl:99", "xpu:99"])
def test_a_missing_device_is_named(device):
    with pytest.raises(RuntimeError, match=f"{device} is not available: .+"):
        rs.empty((1,), device=device)


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_no_driver():
    maps = run_python("import restride; print(open('/proc/self/maps').read())")
    assert not any(name in maps for name in ("libOpenCL", "libcuda", "libamdhip", "libsycl"))


@pytest.mark.parametrize("first_use", ["rs.devices()", f"rs.empty((1,), device='{DEVICE}')"])
def test_the_programs_signal_handlers_stay(first_use):
    output = run_python(f"""
import ctypes, faulthandler, signal, restride as rs

def handler_of(number):
    action = (ctypes.c_void_p * 32)()
    assert ctypes.CDLL(None).sigaction(number, None, action) == 0
    return action[0]

faulthandler.enable()
signal.signal(signal.SIGUSR1, lambda *_: print("saving"))
# PoCL keeps SIGFPE, to let a kernel divide by zero.
numbers = [number for number in range(1, 32) if number != signal.SIGFPE]
before = list(map(handler_of, numbers))
{first_use}
assert list(map(handler_of, numbers)) == before
rs.permute_copy(rs.empty((2, 3), device="{DEVICE}"), (1, 0)).to(device="cpu")
assert list(map(handler_of, numbers)) == before
signal.raise_signal(signal.SIGUSR1)
""")
    assert output == "saving\n"


def test_a_forked_child_is_refused_and_exit_waits_for_pending_work():
    output = run_python(f"""
import os, restride as rs
x, out = rs.empty((2, 3), device="{DEVICE}"), rs.empty((3, 2), device="{DEVICE}")
for _ in range(100):
    rs.permute_copy(x, (1, 0), out=out)
if os.fork() == 0:
    try:
        rs.permute_copy(x, (1, 0), out=out)
    except RuntimeError as error:
        print(error)
else:
    assert os.wait()[1] == 0
    rs.permute_copy(x, (1, 0), out=out)
""")
    assert 'the "spawn" method' in output


def test_listing_the_devices_is_enough_to_refuse_a_forked_child():
    output = run_python(f"""
import os, signal, restride as rs
rs.devices()
if os.fork() == 0:
    signal.alarm(120)
    try:
        rs.zeros(2, device="{DEVICE}")
    except RuntimeError as error:
        print(error)
else:
    assert os.wait()[1] == 0
""")
    assert 'the "spawn" method' in output


def test_the_largest_allocation_is_named():
    with pytest.raises(MemoryError, match=r"the largest allocation on this device is \d+"):
        rs.empty(2**45, device=DEVICE)


def test_a_bound_plan_reads_its_scale_on_the_device():
    hosts, factors = [x for x in ragged() if x.size], np.float32([[2], [-3]])
    xs, scale = list(map(upload, hosts)), upload(factors)
    blocks = [((x.shape[1] + 1) // 2, 1) for x in hosts]
    outs = rs.batched_permute(xs, (1, 0), scale=scale, scale_block=blocks)
    run = rs.Plan(xs, (1, 0), scale=scale, shift=0.5, scale_block=blocks).bind(xs, outs)
    rs.foreach_copy([scale], [upload(factors[::-1].copy())])
    with rs.profile() as p:
        run()
    assert p.launches == 1
    for out, x, (size, _) in zip(outs, hosts, blocks, strict=True):
        expected = x.T * factors[::-1].repeat(size, 0)[: x.shape[1]] + np.float32(0.5)
        np.testing.assert_array_equal(download(out), expected, strict=True)
    with pytest.raises(ValueError, match=r"shape \(2, 1\) and is on cpu.*opencl:0"):
        rs.batched_permute(xs, (1, 0), scale=factors, scale_block=blocks)
    with pytest.raises(ValueError, match=r"shape \(2, 1\) and is on opencl:0.*shape \(2, 3\)"):
        rs.rearrange([np.ones(3), np.ones(3)], "n c -> (n c)", scale=scale)
