"""PyTorch's tensors in and out, read in each of the three ways."""

import gc
import warnings
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch._subclasses import FakeTensorMode

import restride as rs
from restride import _core
from restride._torch import offsets, tensors

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")

NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 "
    "float16 bfloat16 float32 float64 complex32 complex64 complex128"
)
DTYPES = [getattr(torch, name) for name in NAMES.split()]


@pytest.fixture(autouse=True, params=["structs", "exchange", "methods"])
def way(request):
    assert _core.read_torch_by(request.param)
    yield request.param
    _core.read_torch_by("structs")


def assert_same(found, expected):
    assert type(found) is torch.Tensor
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert torch.equal(found.to(torch.complex128), expected.to(torch.complex128))


def read_by_methods(monkeypatch, xs):
    """Checks a copy of the tensors, and returns how many reads of a tensor took the long way."""
    calls = []
    monkeypatch.setattr(tensors, "_device_name", lambda device: calls.append(device) or "cpu")
    for x in xs:
        assert_same(rs.permute_copy(x, range(x.ndim)), x)
    return len(calls)


def test_only_the_first_tensor_of_a_sort_is_read_by_its_methods(way, monkeypatch):
    x = torch.arange(128.0)
    xs = [x[2:], x[3], x.reshape(8, 16).T, x[:1].expand(3, 1), x.reshape([2] * 7).mT, x.half()]
    assert read_by_methods(monkeypatch, xs) == {"structs": 2, "exchange": 0, "methods": 12}[way]


@pytest.mark.parametrize("fields", [("shape", "strides"), ("base", "capacity")])
def test_the_shortcut_closes_if_it_disagrees_with_the_methods(monkeypatch, fields):
    a, b = fields
    right = offsets.find_offsets()
    wrong = right._replace(**{a: getattr(right, b), b: getattr(right, a)})
    with monkeypatch.context() as patch:
        patch.setattr(offsets, "_find_all", lambda: wrong)
        assert _core.read_torch_by("structs")
    assert read_by_methods(monkeypatch, [torch.arange(60.0)[:6].reshape(2, 3)] * 3) == 1


def test_the_shortcut_stays_closed_if_a_field_is_not_found(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(offsets, "_STORAGE_BYTES", 8)
        assert not _core.read_torch_by("structs")
    assert read_by_methods(monkeypatch, [torch.arange(6.0)] * 3) == 0


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, lambda: torch.device("meta"), FakeTensorMode]
)
def test_the_fields_are_found_whatever_mode_the_caller_is_in(mode):
    expected = offsets.find_offsets()
    with mode():
        assert offsets.find_offsets() == expected is not None


@pytest.mark.filterwarnings("ignore:Casting complex values to real")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.data(), st.lists(st.integers(0, 9), max_size=7), *[st.sampled_from(DTYPES)] * 2)
def test_a_permute_matches_pytorch(data, shape, src_dtype, dtype):
    shape = [min(n, 3) if axis > 2 else n for axis, n in enumerate(shape)]
    order, perm = (data.draw(st.permutations(range(len(shape)))) for _ in range(2))
    values = (torch.arange(2 * int(np.prod(shape))) % 7).float().to(src_dtype)
    x = values[1::2].reshape(shape).permute(order)
    y = rs.permute_copy(x, perm, dtype=dtype)
    assert y.is_contiguous()
    assert_same(y, x.permute(perm).to(torch.complex64).real.to(dtype))


def test_each_result_owns_an_ordinary_storage():
    ys = rs.batched_permute([torch.ones(n, 300) for n in (1, 2, 4000)], (1, 0))
    for y in ys:
        assert y._base is None and y.untyped_storage().nbytes() == y.nbytes
        assert y.resize_(2 * y.numel())[0] == 1


def test_kinds_mix_in_one_call():
    ys = rs.batched_permute([torch.ones(2, 3), np.ones((2, 3))], (1, 0), dtype=torch.bfloat16)
    assert (ys[0].dtype, ys[1].dtype.name) == (torch.bfloat16, "bfloat16")
    rs.foreach_copy(ys, [np.array([1, 2], ">i2"), torch.tensor(3).expand(2)])
    assert (ys[0].tolist(), ys[1].astype(int).tolist()) == ([[1, 2]] * 3, [[3, 3]] * 3)
    assert rs.permute_copy(torch.ones(1), [0], dtype=np.int16).dtype == torch.int16
    with pytest.raises(TypeError, match="PyTorch has no"):
        rs.permute_copy(torch.ones(1), [0], dtype=">f4")


def test_an_unsupported_dtype_moves_only_to_itself():
    x = torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2)
    y = rs.permute_copy(x, (1, 0))
    assert y.dtype == x.dtype and torch.equal(y.view(torch.uint8), x.view(torch.uint8).T)
    with pytest.raises(TypeError, match=r"float4_e2m1fn_x2.*bits8"):
        rs.permute_copy(x, (1, 0), dtype=torch.bits8)


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"])
def test_the_rarer_float8s_have_pytorchs_values(name):
    dtype = getattr(torch, name)
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    values = codes.float()
    torch.testing.assert_close(
        rs.permute_copy(codes, dtype="float32"), values, rtol=0, atol=0, equal_nan=True
    )
    x = (values[1:-2, None] * torch.tensor([1, 1.0625, 1.125, 1.49, 1.5, -1.7])).flatten()
    found = rs.permute_copy(x, dtype=dtype, saturate=False)
    assert torch.equal(found.view(torch.uint8), x.to(dtype).view(torch.uint8))


LAZY = [lambda z: z, torch.conj, torch._neg_view, lambda z: torch._neg_view(z.conj())]


@pytest.mark.parametrize("lazy_dst", LAZY)
@pytest.mark.parametrize("lazy_src", LAZY)
def test_the_conjugate_and_negative_bits_are_honoured(lazy_src, lazy_dst):
    z = torch.complex(torch.arange(6.0), torch.ones(6)).reshape(2, 3)
    x = lazy_src(z)
    fresh = rs.permute_copy(x, (1, 0))
    assert not fresh.is_conj() and not fresh.is_neg()
    assert_same(fresh, x.T)
    assert_same(rs.Plan(z, (1, 0))(x, conj=True), x.T.conj())
    assert_same(rs.permute_copy(x.imag, (1, 0)), x.imag.T)

    out = lazy_dst(torch.full((3, 2), 2 + 3j))
    expected = 2j * x.T + 1j * out
    assert_same(rs.permute_copy(x, (1, 0), out=out, alpha=2j, beta=1j), expected)


WRITES = {
    "permute_copy": lambda x, out: rs.permute_copy(x, [0], out=out),
    "foreach_copy": lambda x, out: rs.foreach_copy([out], [x]),
    "plan": lambda x, out: rs.Plan([x], [0])([x], out=[out]),
    "bound": lambda x, out: rs.Plan([x], [0]).bind([x], [out])(),
    "blocks": lambda x, out: rs.Plan.from_blocks([rs.Block([3], 0, 0)], [0], x.dtype)(x, out=out),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_never_gives_a_silent_wrong_gradient(write):
    w, x, src = torch.ones(3, requires_grad=True), torch.ones(3), torch.zeros(3)
    y = (w * x).sum()
    write(src, x[:])
    assert src._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_parameter_is_copied_only_under_no_grad(write):
    parameter, plain = torch.nn.Parameter(torch.ones(3)), torch.zeros(3)
    for x, out in ((parameter, plain), (plain, parameter)):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            write(x, out)
    assert (parameter.tolist(), plain.tolist()) == ([1] * 3, [0] * 3)
    with torch.no_grad():
        write(plain, parameter)
        assert not rs.permute_copy(parameter, [0]).requires_grad
    assert parameter.tolist() == [0] * 3


@pytest.mark.parametrize("increment", [tensors.increment_versions, tensors._increment_each])
def test_inference_tensors_have_no_version_to_raise(increment):
    with torch.inference_mode():
        y = rs.permute_copy(torch.ones(2), [0])
        rs.foreach_copy([y], [torch.tensor(2)])
    assert y.is_inference() and rs.permute_copy(y, [0]).tolist() == [2, 2]
    plain = torch.ones(1)
    increment((y, plain))
    assert plain._version == 1


def test_a_destination_is_not_kept_once_its_version_is_raised():
    for _ in range(3):
        out = torch.zeros(3, 2)
        rs.permute_copy(torch.ones(2, 3), (1, 0), out=out)
        assert out._version == 1
        reference = weakref.ref(out)
        del out
        assert reference() is None


def test_versions_are_raised_while_a_profiler_holds_every_object():
    x, out, held = torch.ones(2, 3), torch.zeros(3, 2), []
    for version in range(1, 4):
        rs.permute_copy(x, (1, 0), out=out)
        held.append(gc.get_objects())
        assert out._version == version


def test_a_bound_plan_follows_a_tensor_or_raises():
    parameter, out = torch.nn.Parameter(torch.ones(2, 3)), torch.zeros(3, 2)
    run = torch.no_grad()(rs.Plan([parameter], (1, 0)).bind([parameter], [out]))
    parameter.data = torch.full((2, 3), 2.0)
    run()
    assert out.eq(2).all()
    out.resize_(100_000)
    with pytest.raises(ValueError, match=r"out\[0\]"):
        run()
    out.resize_(3, 2)
    run(alpha=2)
    assert out.eq(4).all()
    parameter.data = parameter.data.as_strided((2, 3), (1, 2))
    with pytest.raises(ValueError, match=r"xs\[0\].*strides"):
        run()


@pytest.mark.parametrize("size", [0, 64])
@pytest.mark.parametrize("offset", [0, 5000])
def test_a_storage_that_has_shrunk_is_refused(size, offset):
    x = torch.ones(10_000)[offset:]
    run = rs.Plan(x, [0]).bind(x, torch.empty_like(x))
    x.untyped_storage().resize_(size)
    for call in (run, lambda: rs.permute_copy(x, [0])):
        with pytest.raises(ValueError, match=f"storage has {size}"):
            call()


def test_a_lazy_clone_is_written_alone():
    x = torch.ones(3)
    clone = x._lazy_clone()
    rs.foreach_copy([clone], [torch.zeros(3)])
    assert (x.tolist(), clone.tolist()) == ([1] * 3, [0] * 3)

    run = rs.Plan(x, [0]).bind(clone, x)
    later = x._lazy_clone()
    run()
    assert (x.tolist(), later.tolist()) == ([0] * 3, [1] * 3)


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise NotImplementedError


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.ones(2).to_sparse(), TypeError, "sparse"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)]), TypeError, "nested"),
        (
            lambda: torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8),
            TypeError,
            "quantized",
        ),
        (lambda: torch._efficientzerotensor(2), (TypeError, ValueError), "storage|memory"),
        (lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (2,)), TypeError, "Wrapper"),
        (lambda: torch.ones((1,) * 65), ValueError, "rank 65"),
    ],
)
def test_what_is_not_plain_memory_is_refused_by_name(make, error, message):
    with pytest.raises(error, match=rf"xs\[1\].*({message})"):
        rs.batched_permute([torch.ones(2), make()], [0])


@pytest.mark.parametrize(
    ("version", "setting", "reads"),
    [
        ("2.13.1+cu130", "", True),
        ("2.13.0.dev20260101+cpu", "", False),
        ("2.13.0a0+git1234", "", False),
        ("2.14.0", "", False),
        ("2.14.0", "1", True),
        ("2.13.0", "0", False),
    ],
)
def test_structs_are_read_only_in_tested_releases(monkeypatch, version, setting, reads):
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setenv("RESTRIDE_TORCH_SHORTCUT", setting)
    assert tensors.may_read_structs() is reads


def test_no_memory():
    with pytest.raises(MemoryError):
        rs.permute_copy(torch.zeros(()).expand(2**30, 2**28), (1, 0))


def test_a_default_device_does_not_move_results():
    x = torch.ones(2)
    with torch.device("meta"):
        assert rs.permute_copy(x, [0]).tolist() == [1, 1]


def test_a_hundred_thousand_tensors():
    src, dst = torch.arange(200_000.0), torch.zeros(200_000, dtype=torch.int32)
    rs.foreach_copy(dst.split(2), src.split(2))
    assert torch.equal(dst, src.int())


@pytest.mark.parametrize(("hip", "name"), [(None, "cuda:1"), ("6.3", "hip:1")])
def test_devices_get_our_names(monkeypatch, hip, name):
    monkeypatch.setattr(torch.version, "hip", hip)
    assert tensors._device_name(torch.device("cuda:1")) == name
    with pytest.raises(ValueError, match="mps"):
        tensors._device_name(torch.device("mps"))


@pytest.mark.parametrize(("stream", "entered"), [(8192, []), (4096, [4096]), (0, ["default"])])
def test_a_gpu_result_is_allocated_on_the_calls_stream(monkeypatch, stream, entered):
    seen = []
    cuda = SimpleNamespace(
        ExternalStream=lambda handle, device: handle,
        default_stream=lambda device: "default",
        stream=lambda chosen: seen.append(chosen) or torch.no_grad(),
    )
    stand_in = SimpleNamespace(
        _C=SimpleNamespace(_cuda_getCurrentRawStream={1: 8192}.get),
        cuda=cuda,
        empty_strided=lambda shape, strides, dtype, device: device,
    )
    device = torch.device("cuda:1")
    monkeypatch.setattr(tensors, "torch", stand_in)
    assert tensors.allocate((2,), (1,), torch.float32, device, stream, False) is device
    assert seen == entered


@pytest.mark.parametrize(("stream", "done"), [(8192, []), (4096, [4096]), (0, ["wait"])])
def test_an_xpu_result_is_allocated_on_the_calls_queue(monkeypatch, stream, done):
    seen = []
    xpu = SimpleNamespace(
        get_stream_from_external=lambda handle, device: handle,
        current_stream=lambda device: SimpleNamespace(synchronize=lambda: seen.append("wait")),
        stream=lambda chosen: seen.append(chosen) or torch.no_grad(),
    )
    stand_in = SimpleNamespace(
        _C=SimpleNamespace(_xpu_getCurrentRawStream={1: 8192}.get),
        xpu=xpu,
        empty_strided=lambda shape, strides, dtype, device: device,
    )
    device = torch.device("xpu:1")
    monkeypatch.setattr(tensors, "torch", stand_in)
    assert tensors.allocate((2,), (1,), torch.float32, device, stream, False) is device
    assert seen == done


def test_tensors_serve_as_permutations_scalars_and_shapes():
    x = torch.arange(6.0).reshape(2, 3)
    ys = rs.batched_permute([x, x], torch.tensor([[1, 0], [0, 1]]), alpha=torch.tensor([2, 3]))
    assert torch.equal(ys[0], 2 * x.T)
    assert torch.equal(ys[1], 3 * x)
    (y,) = rs.batched_permute([x], torch.tensor([1, 0]), alpha=torch.tensor(2))
    assert torch.equal(y, 2 * x.T)
    assert rs.empty(torch.tensor([2, 3])).permute(torch.tensor([1, 0])).shape == (3, 2)
    with pytest.raises(RuntimeError, match="alpha requires a gradient"):
        rs.batched_permute([x], (1, 0), alpha=torch.ones(1, requires_grad=True))


def test_a_fixed_binding_holds_the_memory_and_leaves_versions_alone():
    x, out = torch.ones(2, 3), torch.zeros(3, 2)
    first = out.detach()
    run = rs.Plan(x, (1, 0)).bind(x, out, fixed=True)
    x.data, out.data = torch.full((2, 3), 5.0), torch.zeros(3, 2)
    run(alpha=2)
    assert first.eq(2).all() and not out.any() and first._version == out._version == 0
    with pytest.raises(RuntimeError, match="not resizable"):
        first.resize_(100_000)


def test_a_generator_may_move_a_destination():
    dst = torch.zeros(3)

    def sources():
        dst.data = torch.zeros(100_000)
        yield torch.ones(100_000)

    rs.foreach_copy([dst], sources())
    assert dst.eq(1).all()


def test_an_axis_may_resize_the_source():
    x = torch.ones(2, 3)

    class Axis:
        def __index__(self):
            x.resize_(500, 400).fill_(2)
            return 1

    assert_same(rs.permute_copy(x, (Axis(), 0)), torch.full((400, 500), 2.0))


def test_a_dlpack_producer_may_move_another_tensor():
    x = torch.ones(3)

    class Producer:
        def __dlpack__(self, **keywords):
            x.data = torch.full((70_000,), 2.0)
            return np.ones(2).__dlpack__(**keywords)

    assert_same(rs.batched_permute([x, Producer()])[0], torch.full((70_000,), 2.0))


def test_a_handler_of_warnings_cannot_move_a_destination_unseen():
    dst = torch.zeros(3)
    with warnings.catch_warnings(), pytest.raises(ValueError, match="was moved"):
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: dst.resize_(100_000)
        rs.foreach_copy([dst], [torch.full((3,), 1j)])


class Tagged(torch.Tensor):
    pass


def test_a_result_has_its_sources_subclass():
    x = torch.arange(6.0).reshape(2, 3).requires_grad_().as_subclass(Tagged)
    for y in (
        rs.rearrange(x, "a b -> b a"),
        rs.rearrange([x], "() a b -> b a"),
        rs.permute_copy(x, (1, 0)),
        rs.Plan([x], (1, 0))([x])[0],
        rs.contiguous(x.T),
    ):
        assert type(y) is Tagged and y.requires_grad and torch.equal(y, x.T)
    assert type(rs.permute_copy(torch.nn.Parameter(torch.ones(2)))) is torch.Tensor
