"""restride.Tensor: layouts, views, copies, arithmetic, and sharing memory with other libraries."""

import array
import gc
import itertools
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import restride as rs

on_each_device = pytest.mark.parametrize("device", rs.devices())


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def odd_arrays():
    """Arrays that only a byte-exact description can take."""
    records = np.zeros((2, 3), [("tag", "u1"), ("value", "f4")])
    records["value"] = counting(2, 3)
    return {
        "reversed": counting(2, 3)[::-1, ::-1],
        "broadcast": np.broadcast_to(counting(3), (2, 3)),
        "swapped": counting(2, 3, dtype=">f4"),
        "unaligned": records["value"],
    }


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 3, 1), (2, 0, 1)])
def test_empty_permuted_has_the_documented_strides_and_remembers_its_order(shape):
    for layout in itertools.permutations(range(3)):
        strides, product = [0] * 3, 1
        for axis in reversed(layout):
            strides[axis] = product
            product *= max(shape[axis], 1)
        t = rs.empty_permuted(shape, layout)
        assert (t.shape, t.strides, t.dim_order()) == (shape, tuple(strides), layout)
        assert t.is_leaf and t.is_contiguous(layout) and t.is_contiguous("preserve")


@on_each_device
@pytest.mark.parametrize(
    ("layout", "order"),
    [("channels_last", (0, 2, 3, 1)), ("fortran", (3, 2, 1, 0)), ([1, -1, 0, 2], (1, 3, 0, 2))],
)
def test_every_call_takes_a_layout(device, layout, order):
    x = counting(2, 3, 4, 5)
    t = rs.asarray(x).to(device=device)
    copies = [
        t.clone(layout),
        t.contiguous(layout),
        t.to(layout=layout),
        rs.asarray(x).to("int16", device, layout),
        rs.contiguous(t, layout=layout),
    ]
    zeros = rs.zeros(x.shape, layout=layout, device=device)
    made = [zeros, rs.empty(x.shape, layout=layout, device=device), rs.empty_like(t, layout=layout)]
    preserved = [zeros.clone(), zeros.to("float16"), rs.empty_like(zeros)]
    for each in copies + made + preserved:
        assert (each.dim_order(), each.device) == (order, device)
        assert each.is_contiguous(layout) and not each.is_contiguous()
    for each in copies:
        assert_array_equal(each.numpy(), x)
    assert not zeros.numpy().any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.permute(0, 1, 3), IndexError, "names axis 3"),
        (lambda t: t.permute(0, 1, -2), ValueError, "repeats axis 1"),
        (lambda t: t.permute(0, 1), ValueError, "has 2 axes"),
        (lambda t: t.permute(0, 1, 2.0), TypeError, "integers only"),
        (lambda t: t.transpose(0, -4), IndexError, "axis -4"),
        (lambda t: t.sum().mT, ValueError, "two axes"),
        (lambda t: t.clone((0, 1, 3)), IndexError, "names axis 3"),
        (lambda t: t.contiguous("nhwc"), ValueError, "unknown layout"),
        (lambda t: t.to("U3"), TypeError, "numbers only"),
        (lambda t: t.to(device="tpu"), ValueError, "unknown device"),
        (lambda t: t.to("hip:77"), RuntimeError, "hip"),
        (lambda t: t + rs.empty(3), ValueError, "do not broadcast"),
        (lambda t: t @ rs.empty((3, 4, 1)), ValueError, r"\(2, 3, 4\) and \(3, 4, 1\) do not"),
        (lambda t: bool(t), ValueError, "no single number"),
        (lambda t: t * "2", TypeError, "multiply"),
        (lambda t: t @ t, ValueError, "inner extents"),
        (lambda t: rs.empty_permuted((2, 3), (0, 0)), ValueError, "repeats axis 0"),
        (lambda t: rs.empty((2, -1)), ValueError, "negative"),
        (lambda t: rs.empty((1,) * 65), ValueError, "64"),
        (lambda t: rs.empty((2**40, 2**40)), ValueError, "overflows"),
        (lambda t: rs.empty(2**60), MemoryError, None),
        (lambda t: rs.empty(2, dtype="int8", requires_grad=True), TypeError, "float or complex"),
        (lambda t: rs.asarray([1, 2]), TypeError, "no tensor"),
        (lambda t: rs.asarray(np.array(["text"])), TypeError, "numbers only"),
        (lambda t: rs.contiguous(rs.Tensor.__new__(rs.Tensor)), TypeError, "never initialised"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(rs.empty((2, 3, 4)))


@on_each_device
def test_a_chain_of_views_moves_nothing_and_then_takes_one_copy(device):
    x = counting(2, 3, 4)
    t = rs.asarray(x).to(device)
    with rs.profile() as p:
        view = t.permute(1, 2, 0).transpose(0, -1).mT.permute([1, 0, 2])
        assert t.T.T.contiguous().strides == t.strides
        assert t.contiguous() is t and t.to("float32", device) is t and rs.contiguous(t) is t
    assert p.copies == 0
    with rs.profile() as p:
        dense = view.contiguous()
    assert (p.copies, p.bytes) == (1, 2 * x.nbytes)
    assert_array_equal(dense.numpy(), x.transpose(1, 0, 2))


@pytest.mark.parametrize("name", odd_arrays())
def test_asarray_shares_any_array(name):
    x = odd_arrays()[name]
    t = rs.asarray(x)
    back = t.numpy()
    assert (back.ctypes.data, back.strides, back.dtype) == (x.ctypes.data, x.strides, x.dtype)
    assert back.flags.writeable == x.flags.writeable
    assert_array_equal(np.from_dlpack(t), x)
    assert_array_equal(t.T.clone().numpy(), x.T)
    assert_array_equal((t * t + t).numpy(), x * x + x)
    assert_array_equal((t.T @ t).numpy(), x.T @ x)
    assert t.sum().numpy() == x.sum()


def test_memory_lives_as_long_as_any_view_or_export_and_no_longer():
    x = counting(2, 3).copy()
    alive = weakref.ref(x)
    t = rs.asarray(x).T
    borrowers = [t.numpy(), np.from_dlpack(t), t.__dlpack__(), t.__dlpack__(max_version=(1, 0))]
    del x, t
    while borrowers:
        assert alive() is not None
        borrowers.pop(0)
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("export", [rs.Tensor.numpy, np.from_dlpack])
def test_a_long_chain_of_borrowers_is_released_without_recursion(export):
    x = counting(2).copy()
    alive = weakref.ref(x)
    for _ in range(100_000):
        x = export(rs.asarray(x))
    del x
    assert alive() is None


def test_dlpack_shares_unless_it_has_to_copy():
    t = rs.zeros((2, 3), layout="fortran")
    np.from_dlpack(t)[1, 2] = 7
    np.from_dlpack(t, copy=True)[0, 0] = 8
    assert t.numpy().tolist() == [[0, 0, 0], [0, 0, 7]]
    assert t.__dlpack_device__() == (1, 0)
    with pytest.raises(BufferError, match="need a copy"):
        np.from_dlpack(rs.asarray(odd_arrays()["swapped"]), copy=False)
    with pytest.raises(BufferError, match="read-only"):
        rs.asarray(odd_arrays()["broadcast"]).__dlpack__()
    with pytest.raises(BufferError, match="requires a gradient"):
        np.from_dlpack(rs.zeros(2, requires_grad=True))
    with pytest.raises(ValueError, match="no stream of cpu"):
        t.__dlpack__(stream=5)


@on_each_device
def test_tensors_go_into_every_call_and_come_out_of_those_on_foreign_tensors(device):
    class Foreign:
        def __dlpack__(self, **options):
            return t.__dlpack__(**options)

    x = counting(2, 3)
    t = rs.asarray(x).to(device)
    out = rs.zeros((3, 2), device=device)
    assert rs.permute_copy(t, (1, 0), out=out, alpha=2) is out
    rs.Plan(t, (1, 0)).bind(t, out)(alpha=-1, beta=1)
    results = [out, rs.permute_copy(Foreign(), (1, 0)), rs.rearrange(Foreign(), "a b -> b a")]
    for result in results:
        assert isinstance(result, rs.Tensor) and result.device == device
        assert_array_equal(result.numpy(), x.T)
    assert_array_equal(np.from_dlpack(out, device="cpu"), x.T)


def test_contiguous_keeps_the_kind_of_its_input():
    x = counting(2, 3)
    assert rs.contiguous(x, dtype=np.float32) is x
    transposed = x.T
    assert rs.contiguous(transposed, layout="preserve") is transposed
    with rs.profile() as p:
        y = rs.contiguous(x[:, ::2], layout="fortran", dtype="bfloat16")
    assert p.copies == 1 and y.flags.f_contiguous and y.dtype == ml_dtypes.bfloat16
    assert y.tolist() == [[0, 2], [3, 5]]
    assert rs.contiguous(np.array([["ab", "c"], ["d", "e"]]).T).tolist() == [
        ["ab", "d"],
        ["c", "e"],
    ]
    assert rs.contiguous(odd_arrays()["swapped"], dtype="float32").dtype.isnative

    numbers = array.array("h", [1, 2, 3])
    assert rs.contiguous(numbers) is numbers
    every_other = rs.contiguous(memoryview(numbers)[::2])
    assert isinstance(every_other, rs.Tensor) and every_other.numpy().tolist() == [1, 3]
    with pytest.warns(np.exceptions.ComplexWarning):
        rs.contiguous(x + 1j, dtype="float32")


@on_each_device
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64"])
def test_arithmetic_equals_numpy(device, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(5, 2, (*shape, 2)).view(complex)[..., 0] for shape in [(5, 1, 3), (3, 7)])
    if dtype == "complex64":
        a, b = np.round(a), np.round(b)  # NumPy may fuse a complex product's multiply and add.
    a, b = (x.astype(dtype) if dtype == "complex64" else abs(x).astype(dtype) for x in (a, b.T))
    s, t = rs.asarray(a).to(device), rs.asarray(b).to(device)
    for found, expected in [(s + t, a + b), (s * t, a * b), (3 * s + 2, 3 * a + 2)]:
        assert found.device == device
        assert_array_equal(found.numpy(), expected, strict=True)
    assert s.sum().numpy() == pytest.approx(a.astype(complex).sum(), rel=1e-3)


@pytest.mark.parametrize("dtype", ["int16", "float32", ">f8"])
def test_a_large_transposed_operand_goes_through_the_engine(dtype):
    a, b = counting(401, 1, 333, dtype="int16"), counting(333, 1, 401, dtype=dtype).T
    assert_array_equal((rs.asarray(a) + b).numpy(), a + b, strict=True)
    assert_array_equal((rs.asarray(b) * a).numpy(), b * a, strict=True)
    c = b.astype("float64")
    with rs.profile() as p:
        rs.asarray(np.ones(c.shape)) * c
    assert p.copies == 1


def test_one_element_is_a_number():
    assert float(rs.asarray(counting(4)).sum()) == 6
    assert not rs.zeros((1, 1), requires_grad=True) and rs.zeros(()) + 1


def test_a_long_sum_stays_accurate():
    assert rs.asarray(np.broadcast_to(np.float32(1), (2**12, 2**13))).sum().numpy() == 2**25


def test_arrays_and_numpy_scalars_mix_with_tensors_on_either_side():
    x = counting(2, 2)
    t = rs.asarray(x)
    for found, expected in [(x + t, 2 * x), (x.T @ t, x.T @ x), (np.float64(2) * t, 2 * x)]:
        assert isinstance(found, rs.Tensor)
        assert_array_equal(np.asarray(found), expected, strict=True)


@pytest.mark.parametrize(
    "shapes",
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (4, 3, 2)), ((5, 1, 2, 3), (4, 3, 1)), ((2, 0), (0, 3))],
)
@pytest.mark.parametrize("dtype", ["int32", "float16", "complex128"])
def test_matmul_equals_numpy(shapes, dtype):
    a, b = (counting(*shape, dtype=dtype) for shape in shapes)
    assert_array_equal((rs.asarray(a) @ rs.asarray(b)).numpy(), a @ b, strict=True)


def test_a_transposed_factor_is_not_copied():
    a, b = counting(40, 30), counting(40, 64)[:, :20]
    with rs.profile() as p:
        product = rs.asarray(a).T @ rs.asarray(b)
    assert p.copies == 0
    assert_array_equal(product.numpy(), a.T @ b)


@pytest.mark.parametrize("device", rs.devices()[1:])
def test_a_device_says_what_it_lacks(device):
    t = rs.zeros((2, 2), device=device)
    with pytest.raises(RuntimeError, match=f"no matrix product on {device}"):
        t @ t
    with pytest.raises(ValueError, match=f"on {device} and cpu"):
        t + rs.zeros(2)


@pytest.mark.parametrize("device", [name for name in rs.devices() if name.startswith("opencl")])
def test_opencl_memory_is_not_lent_to_libraries_that_would_take_it_for_a_cl_mem(device):
    with pytest.raises(BufferError, match="no other library can address"):
        np.from_dlpack(rs.zeros(2, device=device))


def test_an_array_of_rank_0_is_one_extent_or_axis():
    assert rs.empty(np.array(3)).permute(np.array(0)).shape == (3,)
