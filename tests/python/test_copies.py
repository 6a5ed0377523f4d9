"""The one-shot copies on NumPy's arrays, against NumPy."""

import gc
import sys
import warnings

import ml_dtypes
import numpy as np
import pytest
from arrays import (
    NUMBERS,
    RECORDS,
    SWAPPED,
    assert_same,
    bits,
    fill_with_small_numbers,
    perms_for,
    shapes,
    strided,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.exceptions import ComplexWarning

import restride as rs

rngs = st.integers(0, 2**32).map(np.random.default_rng)
numbers = st.sampled_from(NUMBERS + SWAPPED)
anything = st.sampled_from(NUMBERS + SWAPPED + RECORDS)
shapes_and_perms = shapes.flatmap(lambda shape: st.tuples(st.just(shape), perms_for(len(shape))))


def cast(array, dtype):
    """For small whole numbers."""
    return array.real.astype(np.float64).astype(dtype)


def test_the_comparison_sees_one_bit():
    quiet, payload = np.array([[0x7FC00000], [0x7FC00001]], np.uint32).view(np.float32)
    with pytest.raises(AssertionError):
        assert_same(quiet, payload)


@given(rngs, st.lists(st.tuples(shapes_and_perms, anything), max_size=6))
def test_a_ragged_batch_keeps_every_bit(rng, items):
    xs = [strided(rng, shape, dtype, source=True) for (shape, _), dtype in items]
    perms = [perm for (_, perm), _ in items]
    ys = rs.batched_permute(xs, perms)
    for x, perm, y in zip(xs, perms, ys, strict=True):
        assert type(y) is np.ndarray and y.flags.c_contiguous and y.flags.writeable
        assert not np.shares_memory(x, y)
        assert_same(y, x.transpose(perm))


@given(rngs, shapes_and_perms, anything)
def test_a_strided_out_is_written_and_its_gaps_are_not(rng, shape_and_perm, dtype):
    shape, perm = shape_and_perm
    x = strided(rng, shape, dtype, source=True)
    out = strided(rng, x.transpose(perm).shape, dtype, source=False)
    expected = out.base.copy()
    offset = out.ctypes.data - out.base.ctypes.data
    raw = f"V{dtype.itemsize}"
    np.ndarray(out.shape, raw, expected, offset, out.strides)[...] = x.view(raw).transpose(perm)
    assert rs.permute_copy(x, perm, out=out) is out
    assert bits(out.base) == bits(expected)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@given(rngs, shapes_and_perms, numbers, numbers)
def test_a_permute_casts(rng, shape_and_perm, src_dtype, dtype):
    shape, perm = shape_and_perm
    x = fill_with_small_numbers(rng, strided(rng, shape, src_dtype, source=True))
    assert_same(rs.permute_copy(x, perm, dtype=dtype), cast(x.transpose(perm), dtype))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@given(rngs, st.lists(st.tuples(shapes, numbers, numbers), max_size=6))
def test_foreach_copy_broadcasts_and_casts_in_one_pass(rng, items):
    srcs, dsts = [], []
    for shape, src_dtype, dst_dtype in items:
        tail = [1 if rng.random() < 0.2 else n for n in shape[rng.integers(len(shape) + 1) :]]
        srcs.append(fill_with_small_numbers(rng, strided(rng, tail, src_dtype, source=True)))
        dsts.append(strided(rng, shape, dst_dtype, source=False))
    with rs.profile() as profile:
        assert rs.foreach_copy(dsts, srcs) is None
    assert profile.copies <= 1
    for src, dst in zip(srcs, dsts, strict=True):
        assert_same(dst, np.broadcast_to(cast(src, dst.dtype), dst.shape))


@given(rngs, st.sampled_from(["float32", "float64"]), st.integers(0, 4))
def test_each_tensor_has_its_own_scalars(rng, dtype, count):
    xs = [rng.standard_normal(rng.integers(1, 20, 2)).astype(dtype) for _ in range(count)]
    out = [rng.standard_normal(x.T.shape).astype(dtype) for x in xs]
    alpha, beta = rng.standard_normal((2, count)).astype(dtype)
    expected = [a * x.T + b * y for a, x, b, y in zip(alpha, xs, beta, out, strict=True)]
    assert rs.batched_permute(xs, (1, 0), out=out, alpha=alpha, beta=list(beta)) is out
    for y, want in zip(out, expected, strict=True):
        assert_same(y, want)


@pytest.mark.parametrize("alpha", [2, 2.0, 2 + 0j, np.float16(2), np.int8(2), np.array(2.0)])
def test_a_scalar_is_any_number(alpha):
    assert rs.permute_copy(np.ones(1), [0], alpha=alpha).tolist() == [2]


def test_a_complex_scalar_follows_conjugation():
    assert rs.permute_copy(np.array([1 + 2j]), [0], alpha=1j, conj=True).tolist() == [2 + 1j]


@pytest.mark.parametrize(
    "perm",
    [[1, 0], range(1, -1, -1), np.array([1, 0]), (np.int8(1), np.array(0)), np.array([[1, 0]] * 2)],
)
def test_a_permutation_is_any_sequence_of_integers(perm):
    ys = rs.batched_permute((np.ones((2, n)) for n in (3, 4)), perm)
    assert [y.shape for y in ys] == [(3, 2), (4, 2)]


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8_e5m2", ml_dtypes.float8_e5m2),
        (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fn),
        ("bool", bool),
        (float, np.float64),
        (np.longlong, np.int64),
        (">f4", ">f4"),
    ],
)
def test_a_dtype_has_many_spellings(spelling, dtype):
    assert_same(rs.permute_copy(np.ones(3, np.int8), [0], dtype=spelling), np.ones(3, dtype))


@pytest.mark.skipif(not hasattr(ml_dtypes, "complex32"), reason="this ml_dtypes has no complex32")
def test_complex32_is_two_halves():
    y = rs.permute_copy(np.array([1 + 2j]), [0], dtype="complex32", conj=True)
    assert y.dtype == ml_dtypes.complex32 and y.view(np.float16).tolist() == [1, -2]


def test_rank_goes_up_to_64():
    x = np.arange(64).reshape((2,) * 6 + (1,) * 58)
    assert_same(rs.permute_copy(x, range(63, -1, -1)), x.T)


def test_subclasses_and_scalars_give_plain_arrays(tmp_path):
    mapped = np.memmap(tmp_path / "mapped", np.int16, "w+", shape=(2, 3))
    rs.foreach_copy([mapped], [np.float32(7)])
    y, scalar = rs.batched_permute([mapped, np.int8(5)], [(1, 0), ()])
    assert type(y) is type(scalar) is np.ndarray
    assert (y.tolist(), scalar.tolist()) == ([[7, 7]] * 3, 5)


def test_records_of_no_bytes_are_copied():
    assert rs.permute_copy(np.zeros((2, 3), []), (1, 0)).shape == (3, 2)


def test_discarding_an_imaginary_part_warns_before_writing():
    z, out = np.array([1 + 2j]), np.zeros(1)
    plan = rs.Plan([z], [0], dtype="float64")
    for call in (
        lambda: rs.permute_copy(z, [0], dtype="float32"),
        lambda: rs.permute_copy(z, [0], out=out),
        lambda: rs.foreach_copy([out], [z]),
        lambda: plan([z]),
        lambda: plan([z], out=[out]),
        lambda: plan.bind([z], [out]),
        lambda: rs.Plan.from_blocks([rs.Block([1], 0, 0)], [0], z.dtype, dtype=float)(z),
    ):
        with warnings.catch_warnings(), pytest.raises(ComplexWarning):
            warnings.simplefilter("error")
            call()
    assert out == 0
    assert rs.permute_copy(z, [0], dtype=bool)


def test_the_warning_follows_the_filters_as_they_change():
    def count_warnings():
        rs.permute_copy(np.ones(1, complex), [0], dtype=float)
        return len(caught)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", ComplexWarning)
        assert count_warnings() == count_warnings() == 0
        warnings.filters[0] = ("always", None, ComplexWarning, None, 0)
        assert count_warnings() == 1
        warnings.filterwarnings("ignore", module="another")
        warnings.filterwarnings("ignore", message="Another")
        assert count_warnings() == 2
        warnings.filterwarnings("ignore", message="Casting complex")
        assert count_warnings() == 2
        warnings.filterwarnings("always", module=__name__)
        assert count_warnings() == 3


def test_a_hundred_thousand_items():
    rng = np.random.default_rng(0)
    ends = np.cumsum(rng.integers(4, size=100_000))
    src = rng.integers(100, size=ends[-1]).astype(np.float32)
    dst = np.zeros(src.size, np.int16)
    srcs = np.split(src, ends[:-1])
    with rs.profile() as profile:
        rs.foreach_copy(np.split(dst, ends[:-1]), srcs)
    assert (profile.copies, profile.bytes) == (1, 6 * src.size)
    assert_same(dst, src.astype(np.int16))
    assert_same(np.concatenate(rs.batched_permute(srcs, [0])), src)


def test_large_results_are_aligned_and_outlive_their_neighbours():
    xs = [np.full((n, 33), n, np.float32) for n in [1, 8, 9, 70_000, *range(2000, 2080), 0, 50]]
    ys = rs.batched_permute(xs, (1, 0))
    assert all(y.ctypes.data % 64 == 0 for y in ys if y.nbytes >= 1024)
    assert max(y.base.nbytes for y in ys[4:] if y.base is not None) <= 10 << 20
    kept = ys[::7]
    del ys
    gc.collect()
    rs.batched_permute(xs[::-1], (1, 0))
    for x, y in zip(xs[::7], kept, strict=True):
        assert_same(y, x.T)


def test_a_repeated_call_sees_an_overlap_that_is_new():
    a, b, c, d = (np.full(3, value) for value in range(4))
    for _ in range(2):
        rs.foreach_copy([c, d], [a, b])
    for _ in range(3):
        rs.foreach_copy([c, d], [d, c])
    assert (c.tolist(), d.tolist()) == ([1] * 3, [0] * 3)
    rs.foreach_copy([c, d], [a, b])
    for _ in range(2):
        with pytest.raises(ValueError, match="overlaps"):
            rs.foreach_copy([c, c], [a, b])


def test_tensors_that_move_alike_keep_their_own_shapes():
    xs = [np.arange(6).reshape(shape) for shape in [(1, 6), (2, 3), (6, 1), (1, 6), (2, 3)]]
    for x, y in zip(xs, rs.batched_permute(xs, (0, 1)), strict=True):
        assert_same(y, x)


@given(rngs, shapes_and_perms, anything)
def test_one_array_keeps_every_bit(rng, shape_and_perm, dtype):
    shape, perm = shape_and_perm
    x = strided(rng, shape, dtype, source=True)
    y = rs.permute_copy(x, perm)
    assert type(y) is np.ndarray and y.flags.c_contiguous and y.flags.writeable
    assert_same(y, x.transpose(perm))


def test_calls_keep_no_references():
    x, out, dtype = np.zeros((2, 3), "S5"), np.zeros((3, 2), "S5"), np.dtype("S5")
    plain = np.zeros(3, np.dtype("f4", metadata={}))
    watched = [x, out, x.dtype, dtype, plain, plain.dtype]

    def counts_after_calls():
        rs.permute_copy(plain, [0])
        rs.batched_permute([x], (1, 0), dtype=dtype)
        rs.Plan([x], (1, 0), out=[out]).bind([x], [out])()
        with pytest.raises(TypeError):
            rs.foreach_copy([out, out], [x.T, None])
        gc.collect()
        return [sys.getrefcount(each) for each in watched]

    assert counts_after_calls() == counts_after_calls()
