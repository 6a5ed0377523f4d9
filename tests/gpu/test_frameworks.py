"""PyTorch's, CuPy's and JAX's tensors, streams and graphs, on the device that TEST_DEVICE names.

The default is the CPU, where the tests that need no stream show that they themselves are right.
"""

import gc
import os

import numpy as np
import pytest

import restride as rs

DEVICE = os.environ.get("TEST_DEVICE", "cpu")
KIND, _, INDEX = DEVICE.partition(":")
ON_GPU = KIND in ("cuda", "hip")
TORCH_DEVICE = f"cuda:{INDEX or 0}" if ON_GPU else DEVICE if KIND == "xpu" else "cpu"
SHAPES = [(24, 48, 48), (3, 5, 7), (0, 2, 2), (33, 65, 31)]
PERM = (2, 0, 1)

pytestmark = [
    pytest.mark.skipif(KIND == "opencl", reason="no framework shares an OpenCL context"),
    pytest.mark.filterwarnings("default"),  # The frameworks have some of their own.
]
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs CUDA or HIP; `make gpu` runs it")

# Or JAX would take most of the device's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def hosts():
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in SHAPES]


def assert_permuted(found, alpha=1):
    for array, host in zip(found, hosts(), strict=True):
        np.testing.assert_array_equal(array, alpha * host.transpose(PERM), strict=True)


def take_what_is_free():
    """Overwrites the tables and temporaries that a graph has failed to keep."""
    gc.collect()
    for size in range(1, 40):
        x = rs.zeros((size, 97, 13), device=DEVICE)
        rs.Plan([x, x], PERM)([x, x], alpha=[2, 3])[0].numpy()


@pytest.mark.torch
class TestPyTorch:
    @pytest.fixture
    def torch(self):
        torch = pytest.importorskip("torch")
        if KIND != "cpu" and not (torch.cuda if ON_GPU else torch.xpu).is_available():
            pytest.skip("this PyTorch has no GPU")
        if ON_GPU:
            torch.cuda.set_device(TORCH_DEVICE)
        return torch

    @pytest.fixture
    def xs(self, torch):
        return [torch.from_numpy(host).to(TORCH_DEVICE) for host in hosts()]

    @pytest.fixture
    def out(self, xs):
        return [x.new_zeros(x.permute(PERM).shape) for x in xs]

    @staticmethod
    def fetch(tensors):
        return [tensor.cpu().numpy() for tensor in tensors]

    @staticmethod
    def delay(torch):
        """Holds the current stream up for some 50 ms, so that work out of order shows."""
        torch.cuda._sleep(100_000_000)

    def test_fresh_results(self, xs):
        ys = rs.batched_permute(xs, PERM)
        assert all(y.device == xs[0].device for y in ys)
        assert_permuted(self.fetch(ys))

    @pytest.mark.parametrize(
        "name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int16"]
    )
    def test_casts_equal_pytorchs(self, torch, xs, name):
        dtype = getattr(torch, name)
        for y, x in zip(rs.batched_permute(xs, PERM, dtype=dtype), xs, strict=True):
            assert torch.equal(y.float(), x.permute(PERM).to(dtype).float())

    @pytest.mark.parametrize("fixed", [False, True])
    def test_a_bound_plan(self, xs, out, fixed):
        run = rs.Plan(xs, PERM, out=out).bind(xs, out, fixed=fixed)
        run()
        run(alpha=2, beta=2)
        assert_permuted(self.fetch(out), 4)

    def test_gradients(self, torch, xs):
        x = xs[0].requires_grad_()
        y = rs.permute_copy(x, PERM, alpha=2)
        y.backward(y.detach())
        assert torch.equal(x.grad, 4 * x.detach())

    @needs_gpu
    def test_work_follows_the_current_stream(self, torch, xs):
        torch.cuda.synchronize()
        rs.batched_permute(xs, PERM)  # Compiling would outlast the delay.
        with torch.cuda.stream(torch.cuda.Stream()):
            self.delay(torch)
            assert_permuted(self.fetch(rs.batched_permute([2 * x for x in xs], PERM)), 2)

    @needs_gpu
    def test_sources_outlive_work_on_a_side_stream(self, torch, xs, out):
        side, doubled = torch.cuda.Stream(), [2 * x for x in xs]
        rs.batched_permute(xs, PERM, out=out)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            self.delay(torch)
        rs.batched_permute(doubled, PERM, out=out, stream=side)
        del doubled
        intruders = [torch.zeros_like(x) for x in xs]  # They would get that memory.
        torch.cuda.synchronize()
        assert_permuted(self.fetch(out), 2)
        assert not intruders[0].any()

    @needs_gpu
    @pytest.mark.parametrize("how", ["bound", "one-shot", "fresh", "in place"])
    def test_a_graph_replays_after_its_plan_has_gone(self, torch, xs, out, how):
        graph, alphas = torch.cuda.CUDAGraph(), [1, 1, 7, 1]  # The one that differs needs a table.
        with torch.cuda.graph(graph):
            if how == "bound":
                rs.Plan(xs, PERM, out=out).bind(xs, out, fixed=True)(alpha=alphas)
            elif how == "fresh":
                out = rs.batched_permute(xs, PERM, alpha=alphas)
            else:
                rs.batched_permute(xs, PERM, out=out, alpha=alphas)
            if how == "in place":  # It takes a temporary.
                out[0] = rs.permute_copy(out[0], out=out[0].permute(2, 1, 0))
        torch.cuda.synchronize()
        take_what_is_free()
        for alpha in 2, 4:
            torch._foreach_mul_(xs, 2)
            graph.replay()
            assert_permuted(self.fetch(out), alpha)

    @needs_gpu
    def test_our_tensors_reach_pytorch_on_another_stream(self, torch):
        ours = [rs.asarray(host).to(device=DEVICE) for host in hosts()]
        rs.batched_permute(ours, PERM, alpha=3)
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            self.delay(torch)
        ys = rs.batched_permute(ours, PERM, alpha=2, stream=side)
        assert_permuted(self.fetch(map(torch.from_dlpack, ys)), 2)


@needs_gpu
class TestCuPy:
    @pytest.fixture
    def cupy(self):
        cupy = pytest.importorskip("cupy")
        with cupy.cuda.Device(int(INDEX or 0)):
            yield cupy

    @pytest.mark.parametrize("where", ["default", "current", "given", "per thread"])
    def test_work_follows_the_stream(self, cupy, where):
        spin = "const long long end = clock64() + 100000000; while (clock64() < end) {}"
        delay = cupy.RawKernel(f'extern "C" __global__ void delay() {{ {spin} }}', "delay")
        xs = [cupy.asarray(host) for host in hosts()]
        rs.batched_permute([2 * x for x in xs], PERM)  # Compiling would outlast the delay.
        cupy.cuda.runtime.deviceSynchronize()
        streams = {"default": cupy.cuda.Stream.null, "per thread": cupy.cuda.Stream.ptds}
        stream = streams.get(where, cupy.cuda.Stream(non_blocking=True))
        with stream:
            delay((1,), (1,), ())
            for x in xs:
                x[...] = 2 * x
        with cupy.cuda.Stream.null if where == "given" else stream:
            ys = rs.batched_permute(xs, PERM, stream=stream if where == "given" else None)
        with stream:
            assert_permuted([y.get() for y in ys], 2)

    def test_a_graph(self, cupy):
        xs = [cupy.asarray(host) for host in hosts()]
        out = [cupy.zeros(x.transpose(PERM).shape, x.dtype) for x in xs]
        run = rs.Plan(xs, PERM, out=out).bind(xs, out)
        with cupy.cuda.Stream() as stream:
            stream.begin_capture()
            run(beta=1)
            graph = stream.end_capture()
        del run
        take_what_is_free()
        with stream:
            for _ in range(2):
                graph.launch()
            assert_permuted([y.get() for y in out], 2)


@pytest.mark.skipif(KIND == "xpu", reason="is for the CPU, CUDA and HIP")
def test_jax_arrays_that_die_at_once():
    jax = pytest.importorskip("jax")
    device = jax.devices()[int(INDEX or 0)]
    if (device.platform == "gpu") != ON_GPU:
        pytest.skip(f"this JAX runs on {device.platform}")
    xs = [jax.device_put(host, device) for host in hosts()]
    rs.batched_permute([x * 2 for x in xs], PERM)  # Compiling would outlast the delay.
    if ON_GPU:  # Our stream is held up while JAX goes on.
        src, dst = (rs.empty(1 << 27, device=DEVICE) for _ in range(2))
        for _ in range(200):
            rs.permute_copy(src, out=dst)
    batches = [rs.batched_permute([x * alpha for x in xs], PERM) for alpha in range(1, 20)]
    for alpha, ys in enumerate(batches, start=1):
        assert_permuted([np.asarray(jax.numpy.from_dlpack(y)) for y in ys], alpha)
