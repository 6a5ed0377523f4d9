"""Faults that users of other libraries have met, each with a small input and its right result."""

import ml_dtypes
import numpy as np
import pytest

import restride as rs


@pytest.mark.slow
def test_indices_beyond_32_bits():
    n = 46341
    ramp = (np.arange(4 * n) % 251).astype(np.uint8)
    x = np.empty((n, n), np.uint8)
    for i in range(n):
        x[i] = ramp[3 * i : 3 * i + n]
    y = rs.permute_copy(x, (1, 0))
    for j in range(n):
        assert np.array_equal(y[j], ramp[j : j + 3 * n : 3])


def test_an_empty_item_does_not_end_the_batch():
    dsts = [np.zeros(0), np.zeros(3), np.zeros(0)]
    rs.foreach_copy(dsts, [np.array([]), np.array([1, 2, 3]), np.array([])])
    assert dsts[1].tolist() == [1, 2, 3]


def test_an_empty_list_does_nothing():
    rs.foreach_copy([], [])
    assert rs.batched_permute([], (1, 0)) == rs.batched_permute([], []) == []
    assert rs.Plan([], (1, 0))([]) == rs.Plan([], (1, 0)).bind([], [])() == []


def test_an_extent_of_1_leaves_nothing_unwritten():
    y = rs.permute_copy(np.arange(6).reshape(2, 1, 3), (2, 1, 0))
    assert y.ravel().tolist() == [0, 3, 1, 4, 2, 5]


def test_rank_0():
    y = rs.permute_copy(np.array(7), ())
    assert (y.shape, y.item()) == ((), 7)


def test_overlap_in_a_view():
    a = np.arange(8).reshape(2, 4)
    rs.foreach_copy([a[:, 1:]], [a[:, :3]])
    assert a.tolist() == [[0, 0, 1, 2], [4, 4, 5, 6]]


def test_two_tensors_swap():
    a, b = np.zeros(3), np.ones(3)
    rs.foreach_copy([a, b], [b, a])
    assert (a.tolist(), b.tolist()) == ([1] * 3, [0] * 3)


def test_a_broadcast_source_is_not_dense():
    y = rs.permute_copy(np.broadcast_to([7, 8], (3, 2)), (1, 0))
    assert y.ravel().tolist() == [7, 7, 7, 8, 8, 8]


def test_a_large_reversal_into_memory_8_bytes_past_a_cache_line():
    x = np.arange(200 * 192 * 208, dtype=np.float64).reshape(200, 192, 208)
    memory = np.empty(x.size + 8)
    out = memory[(8 - memory.ctypes.data) % 64 // 8 :][: x.size].reshape(x.T.shape)
    assert out.ctypes.data % 64 == 8
    assert np.array_equal(rs.permute_copy(x, (2, 1, 0), out=out), x.T)


def test_byte_order():
    y = rs.permute_copy(np.array([[1, 2], [3, 4]], ">i2"), (1, 0), dtype="float32")
    assert y.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("shape", [(5, 1), (8, 8), (64, 64)])
def test_no_shortcut_forgets_conjugation(shape):
    assert (rs.permute_copy(np.full(shape, 1 + 2j), (1, 0), conj=True) == 1 - 2j).all()


def test_a_beta_of_0_does_not_read_the_destination():
    out = np.full((17, 19), np.nan, np.float32)
    assert (rs.permute_copy(np.ones((19, 17), np.float32), (1, 0), out=out, alpha=2) == 2).all()


def test_each_item_has_its_own_dtype():
    dsts = [np.zeros(1, dtype) for dtype in (np.float32, ml_dtypes.bfloat16, np.int64)]
    rs.foreach_copy(dsts, [np.float32([1.5])] * 3)
    assert [float(dst[0]) for dst in dsts] == [1.5, 1.5, 1]


def test_rounding_happens_once():
    assert rs.permute_copy(np.array([65519.999]), [0], dtype="float16") == 65504
    y = rs.permute_copy(np.int32([2**25 + 2**17 + 1]), [0], dtype="bfloat16")
    assert y.view(np.uint16) == 0x4C01


def test_the_vector_body_and_the_tail_agree():
    for length in range(1, 140):
        x = np.resize(np.float32([-1.5, 300.7, np.nan]), length)
        y = rs.permute_copy(x, [0], dtype="uint8")
        assert np.array_equal(y, np.resize([0, 255, 0], length))


@pytest.mark.parametrize(
    ("perm", "error"), [((0, 1), ValueError), ((0, 0, 1), ValueError), ((0, 1, 3), IndexError)]
)
def test_a_bad_permutation_writes_nothing(perm, error):
    out = np.zeros((2, 2, 2))
    with pytest.raises(error):
        rs.permute_copy(np.ones((2, 2, 2)), perm, out=out)
    assert not out.any()
