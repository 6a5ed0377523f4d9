"""dpnp's arrays on a real SYCL runtime. Each new kernel takes it a second or two to compile."""

import faulthandler
import gc
import itertools
import sys
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from interpreter import python

import restride as rs

dpnp = pytest.importorskip("dpnp", reason="needs dpnp; `make test-sycl` installs it")
dpctl = pytest.importorskip("dpctl")

DEVICE = f"xpu:{dpctl.get_devices().index(dpctl.SyclDevice())}"
HOST = np.arange(72 * 40, dtype=np.float32).reshape(72, 40)


@pytest.fixture(params=["default", "out of order", "in order"])
def queue(request):
    if request.param == "default":
        return dpnp.empty(1).sycl_queue
    return dpctl.SyclQueue(property="in_order" if request.param == "in order" else 0)


def assert_bits(found, expected):
    found = dpnp.asnumpy(found)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


def late(host, queue):
    """An array that gets these values only at the end of some 100 ms of work."""
    x, busy = (dpnp.asarray(each, sycl_queue=queue) for each in (host, np.ones(1 << 22, "f4")))
    result = dpnp.zeros_like(x)
    for _ in range(40):
        dpnp.sin(busy, out=busy)
    dpnp.add(result, x, out=result)
    return result


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """Compiling would outlast the delays."""
    x = late(HOST, None)
    rs.permute_copy(x, (1, 0), out=x.T.copy(order="C") * 2)


@pytest.fixture(autouse=True)
def a_deadlock_fails():
    """No thread of Python's could report one that holds the GIL."""
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


def queue_apart(device=None):
    device = device or dpctl.SyclDevice()
    return dpctl.SyclQueue(dpctl.SyclContext([device]), device)


class Producer:
    """Hides all but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_the_devices_are_dpctls():
    names = [name for name in rs.devices() if name.startswith("xpu")]
    assert names == [
        f"xpu:{i}"
        for i, each in enumerate(dpctl.get_devices())
        if each.has_aspect_usm_device_allocations
    ]
    assert dpctl.SyclDevice().name in rs.Plan([dpnp.asarray(HOST)], (1, 0)).explain()


def test_a_list_of_100_arrays_in_mixed_dtypes_is_one_launch():
    rng = np.random.default_rng(0)
    names = ["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
    pairs = [*itertools.product(names, names), *((n, "complex64") for n in names)]
    srcs, dsts, expected = [], [], []
    for i, (before, after) in zip(range(100), itertools.cycle(pairs)):
        host = rng.uniform(0, 250, rng.integers(1, 40, 3)).astype(before)
        perm = rng.permutation(3).tolist()
        flip = np.s_[::-1] if i % 3 == 0 else np.s_[:]
        srcs.append(dpnp.asarray(host).transpose(perm)[flip])
        dsts.append(dpnp.zeros(srcs[-1].shape, dtype=after))
        expected.append(host.transpose(perm)[flip].astype(after, order="C"))
    with rs.profile() as p:
        rs.foreach_copy(dsts, srcs)
    assert (p.copies, p.launches) == (1, 1)
    for dst, each in zip(dsts, expected, strict=True):
        assert_bits(dst, each)


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_results_are_of_their_sources_kind(queue, usm_type):
    x = dpnp.asarray(HOST, usm_type=usm_type, sycl_queue=queue)
    sources = [x, x.get_array(), x[:0], x[3, 4:5][None]]
    for y, source in zip(rs.batched_permute(sources, (1, 0)), sources, strict=True):
        assert (type(y), y.usm_type, y.sycl_queue) == (type(source), usm_type, queue)
        assert y.flags.c_contiguous
        assert_bits(y, dpnp.asnumpy(source).T.copy())


def test_other_calls_take_them():
    x = dpnp.asarray(HOST)
    assert_bits(rs.rearrange([x, x], "n a b -> b (n a)"), np.hstack([HOST.T, HOST.T]))
    ordered = rs.contiguous(x, layout=(1, 0))
    assert ordered.flags.f_contiguous
    assert_bits(ordered, HOST)
    plan = rs.Plan.from_blocks([rs.Block((2, 2), 0, 3)], (1, 0), "float32")
    assert_bits(plan(x.ravel()), np.float32([0, 0, 0, 0, 2, 1, 3]))
    square = dpnp.asarray(HOST[:40])
    rs.permute_copy(square, (1, 0), out=square)
    assert_bits(square, HOST[:40].T.copy())


def test_work_follows_the_producers(queue):
    assert_bits(rs.permute_copy(late(HOST, queue), (1, 0)), HOST.T.copy())


@pytest.mark.parametrize("bound", [False, True])
def test_the_consumers_work_follows(queue, bound):
    out, x = dpnp.zeros(HOST.T.shape, dtype="f4", sycl_queue=queue), late(HOST, queue)
    rs.Plan([x], (1, 0)).bind([x], [out])() if bound else rs.permute_copy(x, (1, 0), out=out)
    doubled = out * 2
    x *= 0
    assert_bits(doubled, 2 * HOST.T.copy())


def test_arrays_live_until_their_launch_has_passed(queue):
    x = late(HOST, queue)
    kept = [weakref.ref(each.get_array()) for each in (x, rs.permute_copy(x, (1, 0)))]
    pending = queue.submit_barrier()
    del x
    gc.collect()
    alive = [each() is not None for each in kept]
    assert all(alive) or pending.execution_status == dpctl.event_status_type.complete
    queue.wait()
    rs.zeros(1, device=DEVICE).numpy()
    assert [each() for each in kept] == [None, None]


def test_a_stream_is_a_queue_and_may_die_before_its_tensors(queue):
    x = rs.asarray(HOST).to(device=DEVICE)
    y = rs.permute_copy(x, (1, 0), stream=dpctl.SyclQueue())
    gc.collect()
    np.testing.assert_array_equal(y.numpy(), HOST.T)
    z = rs.permute_copy(dpnp.asarray(HOST), (1, 0), stream=queue)
    assert z.sycl_queue == queue
    assert_bits(z, HOST.T.copy())


def test_a_dlpack_producer_is_waited_for_and_written_in_place(queue):
    y = rs.permute_copy(Producer(late(HOST, queue)), (1, 0))
    assert (type(y), y.device) == (rs.Tensor, DEVICE)
    np.testing.assert_array_equal(y.numpy(), HOST.T)

    out = dpnp.zeros(HOST.shape, dtype="f4", sycl_queue=queue)
    held_up = rs.permute_copy(
        rs.asarray(late(HOST.T.copy(), None)), stream=dpnp.empty(1).sycl_queue
    )
    rs.permute_copy(held_up, (1, 0), out=Producer(out))
    assert_bits(out, HOST)


@pytest.mark.parametrize("names_its_queue", [False, True])
def test_our_tensors_reach_dpnp_without_a_copy(queue, names_its_queue):
    ours = rs.permute_copy(rs.asarray(late(HOST, queue)), (1, 0), stream=queue)
    if names_its_queue:
        exporter = Producer(ours)
        exporter.__dlpack__ = lambda **keywords: ours.__dlpack__(
            **keywords, stream=dpnp.empty(1).sycl_queue
        )
    theirs = dpnp.from_dlpack(exporter if names_its_queue else ours, copy=False)
    assert_bits(theirs * 2, 2 * HOST.T.copy())
    theirs[0, 0] = 7
    theirs.sycl_queue.wait()
    assert ours.numpy()[0, 0] == 7


def test_a_borrowed_array_follows_its_queue_each_time(queue):
    x = dpnp.asarray(HOST, sycl_queue=queue)
    ours = rs.asarray(x)
    for times in 2, 3:
        x += late(HOST, queue)
        np.testing.assert_array_equal(rs.permute_copy(ours, (1, 0)).numpy(), times * HOST.T)


LENDERS = {"dlpack": Producer, "borrowed": rs.asarray}


def copy(dsts, srcs, bound):
    rs.Plan(srcs, (0, 1), out=dsts).bind(srcs, dsts)() if bound else rs.foreach_copy(dsts, srcs)


@pytest.mark.parametrize("bound", [False, True])
@pytest.mark.parametrize("lend", LENDERS)
def test_a_lent_tensor_is_done_with_on_return_whichever_queue_runs(lend, bound):
    ours, theirs = dpctl.SyclQueue(), dpctl.SyclQueue()
    for times in 1, 2:  # The first compiles, which outlasts the delay.
        out = dpnp.zeros(HOST.shape, dtype="f4", sycl_queue=theirs)
        copy([LENDERS[lend](out)], [late(times * HOST, ours)], bound)
        assert_bits(out, times * HOST)

        x = dpnp.asarray(HOST, sycl_queue=theirs)
        lent, out = LENDERS[lend](x), late(HOST, ours)
        if bound:
            copy([out], [lent], bound)
        else:
            out = rs.batched_permute([out, lent], (0, 1))[1]
        x *= 0
        theirs.wait()
        np.testing.assert_array_equal(rs.asarray(out).numpy(), HOST)


@pytest.mark.parametrize("lend", LENDERS)
def test_our_memory_that_comes_back_from_dpnp_is_written_on_return(lend):
    for times in 1, 2:
        out = dpnp.from_dlpack(rs.zeros(HOST.shape, dtype="float32", device=DEVICE), copy=False)
        queue = dpctl.SyclQueue()
        held_up = rs.asarray(late(times * HOST, queue)).clone(stream=queue)
        rs.foreach_copy([LENDERS[lend](out)], [held_up])
        assert_bits(out, times * HOST)


@pytest.mark.parametrize("lend", LENDERS)
def test_each_bound_run_follows_the_lender(queue, lend):
    x, out = dpnp.asarray(HOST, sycl_queue=queue), rs.empty(HOST.T.shape, device=DEVICE)
    lent = LENDERS[lend](x)
    run = rs.Plan([lent], (1, 0)).bind([lent], [out])
    for times in 2, 3:
        x += late(HOST, queue)
        run()
        np.testing.assert_array_equal(out.numpy(), times * HOST.T)


def test_a_borrowed_array_follows_its_queue_after_work_on_another(queue):
    x, other = dpnp.asarray(HOST, sycl_queue=queue), dpctl.SyclQueue()
    ours = rs.asarray(x)
    for times in 2, 3, 4:
        x += late(HOST, queue)
        y = rs.permute_copy(ours, (1, 0), stream=other)
        np.testing.assert_array_equal(y.numpy(), times * HOST.T)


def test_zeros_are_queued_behind_work_that_needs_the_gil(queue):
    plan = rs.Plan.from_blocks([rs.Block((2, 2), 0, 3)], (1, 0), "float32")
    for unwrap in dpnp.get_usm_ndarray, dpnp.asarray:
        assert_bits(plan(unwrap(late(HOST.ravel(), queue))), np.float32([0, 0, 0, 0, 2, 1, 3]))


@pytest.mark.parametrize("reason", ["no memory", "much is waiting"])
def test_a_queue_may_drop_our_tensor_while_the_pool_waits_for_it(reason):
    queue = dpctl.SyclQueue(property="in_order")
    size = 1 if reason == "no memory" else 300 << 20
    large = rs.empty(size, dtype="uint8", device=DEVICE)
    lent = dpnp.from_dlpack(rs.asarray(HOST).to(device=DEVICE), copy=False).to_device(queue)
    x = late(HOST, queue)
    x += lent
    y = rs.permute_copy(x, (1, 0))
    del lent, large  # A host task of the sum now has the last reference to the first.
    if reason == "no memory":
        with pytest.raises(MemoryError):
            rs.empty(2**45, device=DEVICE)
    else:
        assert rs.empty(size - 1024, dtype="uint8", device=DEVICE).device == DEVICE
    assert_bits(y, 2 * HOST.T.copy())


@pytest.mark.parametrize("is_part", [False, True])
def test_a_call_runs_in_its_arrays_own_context(is_part):
    whole = dpctl.SyclDevice()
    if is_part and whole.partition_max_sub_devices < 2:
        pytest.skip("needs a device that has parts")
    queue = queue_apart(whole.create_sub_devices(partition=1)[0] if is_part else whole)
    xs = [late(HOST, queue), dpnp.asarray(HOST + 1, sycl_queue=queue)]
    with rs.profile() as p:
        ys = rs.batched_permute(xs, (1, 0))
    assert p.launches == 1
    for i, y in enumerate(ys):
        assert y.sycl_queue == queue
        assert_bits(y, (HOST + i).T.copy())

    ours = rs.asarray(xs[1]).clone()
    assert ours.device not in rs.devices()
    beside = dpnp.zeros_like(
        xs[1], sycl_queue=dpctl.SyclQueue(queue.sycl_context, queue.sycl_device)
    )
    rs.foreach_copy([beside], [ours])
    assert_bits(beside, HOST + 1)
    for export in ours.__dlpack__, ours.__dlpack_device__:
        with pytest.raises(BufferError, match="cannot name the SYCL context"):
            export()
    assert_bits(dpnp.from_dlpack(ours.to(DEVICE)), HOST + 1)
    with pytest.raises(ValueError, match="queue of another"):
        rs.permute_copy(xs[0], stream=dpctl.SyclQueue())


def test_a_context_that_no_array_had_is_no_device():
    with pytest.raises(RuntimeError, match="no tensor's SYCL context has that number"):
        rs.empty(1, device="xpu:30000")


def test_a_stream_reaches_no_device_but_its_own():
    """The drivers would take it for an address of their own kind."""
    other = next(name for name in rs.devices() if name.startswith("opencl"))
    x, out = (rs.asarray(0 * HOST + i).to(device=name) for i, name in [(1, other), (0, DEVICE)])
    for call in (
        lambda: rs.foreach_copy([x, out], [x, x], stream=4096),
        lambda: rs.batched_permute([x, out], (1, 0), stream=4096),
        lambda: rs.batched_rearrange([x, out], "a b -> b a", stream=4096),
    ):
        with pytest.raises(ValueError, match=rf"s\[1\] is on {DEVICE}, but"):
            call()
    assert not out.numpy().any()
    for call in x.clone, lambda stream: rs.permute_copy(x, stream=stream):
        with pytest.raises(ValueError, match=f"is a SYCL queue, but the tensors are on {other}"):
            call(stream=dpctl.SyclQueue())


def test_bad_calls_write_nothing():
    x, out = dpnp.asarray(HOST), [dpnp.zeros(HOST.shape, dtype="f4") for _ in range(2)]
    apart = queue_apart()
    locked = dpnp.zeros_like(x)
    locked.flags.writable = False
    for dst, src, keywords, words in [
        (out[1], dpnp.asarray(HOST, sycl_queue=apart), {}, r"srcs\[1\] is on .* context"),
        (dpnp.empty_like(x, sycl_queue=apart), x, {}, r"dsts\[1\] is on .* context"),
        (out[1], dpnp.asarray(HOST, sycl_queue=dpctl.SyclQueue()), {}, r"srcs\[1\] is on a queue"),
        (out[1], HOST, {}, r"srcs\[1\] is on cpu"),
        (locked, x, {}, r"dsts\[1\] is read-only"),
        (out[1], x, {"stream": apart}, "queue of another context"),
        (out[1], x, {"stream": 4096}, "no queue of xpu"),
    ]:
        with pytest.raises(ValueError, match=words):
            rs.foreach_copy([out[0], dst], [x, src], **keywords)
    assert not any(each.any() for each in (*out, locked))
    with pytest.raises(TypeError, match="dpnp has no bfloat16"):
        rs.permute_copy(x, dtype="bfloat16")
    with pytest.raises(MemoryError, match="no memory"):
        rs.permute_copy(dpnp.broadcast_to(x[0, 0], (2**45,)))
    for call in rs.asarray(x).clone, rs.asarray(x).__dlpack__:
        with pytest.raises(ValueError, match="no queue of xpu"):
            call(stream=4096)


run_python = partial(python, timeout=300)


def test_only_a_runtime_that_the_process_has_is_used():
    output = run_python(f"""
import restride as rs
try:
    rs.empty(1, device="{DEVICE}")
except RuntimeError as error:
    print(error)
assert "libsycl" not in open("/proc/self/maps").read()
import dpctl
assert "{DEVICE}" in rs.devices()
""")
    assert "has not loaded a SYCL runtime" in output


def test_an_exception_of_sycls_becomes_an_error():
    maps = Path("/proc/self/maps").read_text().split()
    runtime = next(word for word in maps if "/libsycl.so" in word)
    output = run_python(f"""
import ctypes, os, restride as rs
os.environ["ONEAPI_DEVICE_SELECTOR"] = "nonsense"
ctypes.CDLL({runtime!r})
try:
    rs.empty(1, device="xpu:0")
except RuntimeError as error:
    print(error)
""")
    assert "SYCL failed to list its devices" in output and "nonsense" in output


def test_exit_waits_for_pending_work_and_a_forked_child_is_refused():
    output = run_python("""
import os, dpnp, restride as rs
x = dpnp.empty((2048, 2048), dtype="f4")
out = rs.permute_copy(x, (1, 0))
if os.fork() == 0:
    try:
        rs.permute_copy(x, (1, 0), out=out)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
assert os.wait()[1] == 0
for _ in range(100):
    rs.permute_copy(x, (1, 0), out=out)
""")
    assert 'the "spawn" method' in output


def test_the_benchmark_loads_a_runtime_and_runs():
    output = run_python(f"""
from restride.bench import _cli, _device
from restride.bench._cases import Case
_cli._FIXED_SUITES["casts"] = lambda: [Case("casts", "tiny", ((9, 17),), (1, 0), "int64", "int8")]
_device.ROTATION_BYTES = 1 << 14
raise SystemExit(_cli.main(["--device", "{DEVICE}", "casts"]))
""")
    assert f"on {DEVICE}, " in output and "int64" in output and "Mean share" in output
