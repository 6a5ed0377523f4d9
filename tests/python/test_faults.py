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


def test_tied_weights_are_copied_once():
    a, b = np.ones(3), np.arange(3.0)
    with rs.profile() as p:
        rs.foreach_copy([a, a], [b, b], alpha=2)
    assert (a.tolist(), p.copies) == ([0, 2, 4], 1)
    for keywords in ({"alpha": [1, 2]}, {"beta": 1}, {"conj": [False, True]}):
        z = a.astype(complex)
        with pytest.raises(ValueError, match="overlaps"):
            rs.foreach_copy([z, z], [b + 1j] * 2, **keywords)


def test_thousands_of_interleaved_slices_are_apart():
    src, dst = np.arange(100 * 10007, dtype=np.int32).reshape(100, -1), np.zeros((100, 10007))
    rs.foreach_copy(*([a[:, j::3000] for j in range(3000)] for a in (dst, src)))
    assert np.array_equal(dst, src)
    with pytest.raises(ValueError, match=r"dsts\[(7|3000)\] overlaps dsts\[(7|3000)\]"):
        rs.foreach_copy([dst[:, j::3000] for j in [*range(3000), 3007]], [np.array(0)] * 3001)


def test_the_rows_and_columns_of_two_triangles_are_apart():
    n = 4000
    src = np.add.outer(np.arange(n, dtype=np.int16), 3 * np.arange(n, dtype=np.int16))
    dst = np.zeros_like(src)
    rs.foreach_copy(*([x for k in range(n) for x in (a[k:, k], a[k, k + 1 :])] for a in (dst, src)))
    assert np.array_equal(dst, src)


def test_writing_one_column_spoils_the_gradient_of_no_other():
    memory = np.zeros((4, 300))
    w, products = rs.asarray(np.ones(4), requires_grad=True), []
    for t in range(300):
        rs.foreach_copy([memory[:, t]], [np.array(t)])
        products.append((w * memory[:, t]).sum())
    rs.foreach_copy([memory[2, 7:9]], [np.array(0)])
    for t, product in enumerate(products):
        if t in (7, 8):
            with pytest.raises(RuntimeError, match="written"):
                rs.grad(product, w)
        else:
            assert rs.grad(product, w)[0].numpy().tolist() == [t] * 4
