"""permute_sum, groups, and the options of block plans. The C++ tests search the shapes."""

import sys

import numpy as np
import pytest
from interpreter import python

import restride as rs

rng = np.random.default_rng(16)


def same(a, b):
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_are_rounded_and_added_in_order(dtype):
    t, u = rng.standard_normal((2, 5, 5, 70, 70)).astype(dtype)
    terms = [(0.1, t, None), (-1, t, (0, 1, 3, 2)), (1e4, u, (1, 0, -1, -2))]
    expected = 0.1 * t - t.transpose(0, 1, 3, 2) + 1e4 * u.transpose(1, 0, 3, 2)
    assert same(rs.permute_sum(iter(terms)), expected)
    expected = expected + 0.3 * t
    assert rs.permute_sum(terms, out=t, beta=0.3) is t and same(t, expected)


def test_a_coefficient_of_0_skips_its_term():
    nan, x = np.full(3, np.nan), np.array([-0.0, 1, np.inf])
    assert same(rs.permute_sum([(0, nan, None), (1, x, None)]), x)
    assert same(rs.permute_sum([(0, nan, None)]), np.zeros(3))


def test_the_result_holds_every_term():
    half, single, whole = np.ones(2, "f2"), np.ones(2, "f4"), np.ones(2, "i1")
    assert same(rs.permute_sum([(1, half, None), (2, single, None)]), 3 * single)
    assert same(rs.permute_sum([(1j, single, None), (1, whole, None)]), np.full(2, 1 + 1j, "c8"))
    assert same(rs.permute_sum([(0.5, whole, None)], dtype="float64"), np.full(2, 0.5))
    with pytest.warns(np.exceptions.ComplexWarning):
        assert same(rs.permute_sum([(1j, single * 1j, None)], dtype="float32"), -single)


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("term", "error", "words"),
    [
        ((1, X, (1, 0)), ValueError, r"terms\[1\] with shape \(2, 3\) and perm \(1, 0\)"),
        ((1, X, (0, 2)), IndexError, r"terms\[1\]"),
        ((1, X), TypeError, r"terms\[1\] must be"),
        ((1, X, 0), TypeError, r"terms\[1\] must be"),
        (("a", X, None), TypeError, r"coefficient of terms\[1\]"),
        ((1j, X, None), TypeError, r"terms\[1\] has a complex coefficient"),
        ((1, X.astype("M8[s]"), None), TypeError, r"terms\[1\] holds"),
        ((1, object(), None), TypeError, r"terms\[1\]"),
        ((1, rs.zeros((2, 3), requires_grad=True), None), RuntimeError, r"terms\[1\] requires"),
    ],
)
def test_a_bad_term_is_named_and_nothing_is_written(term, error, words):
    out = np.zeros((2, 3))
    with pytest.raises(error, match=words):
        rs.permute_sum([(1, X, None), term], out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("terms", "keywords", "words"),
    [
        ([], {}, "one term at least"),
        ([(2, X.astype(int), None)], {}, "dtype="),
        ([(1, X, None), (2, X.astype("M8[s]"), None)], {}, r"terms\[1\].*cannot be added"),
        ([(2, X, None)], {"beta": 1}, "no `out`"),
        ([(2, X, None)], {"out": X.copy(), "dtype": "float32"}, "dtype"),
    ],
)
def test_a_bad_sum_is_refused(terms, keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rs.permute_sum(terms, **keywords)


IN_PLACE = r"""
import re
import numpy as np
import restride as rs

def peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])

rs.set_num_threads(2)
t = np.arange(20 * 20 * 158 * 158.0).reshape(20, 20, 158, 158)
before, corner = peak(), t[0, 1, 2, 3] + t[1, 0, 3, 2]
rs.permute_sum([(1, t, None), (1, t, (1, 0, 3, 2))], out=t)
assert t[1, 0, 3, 2] == corner
print((peak() - before) / t.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak of memory from /proc")
def test_symmetrising_in_place_takes_a_few_tiles():
    assert float(python(IN_PLACE)) < 0.05


def test_groups_take_rectangular_complex_matrices_and_strides_for_each_block():
    src = rng.integers(-9, 9, 40) + 1j * rng.integers(-9, 9, 40)
    matrix = np.array([[1, 2j, 0], [0.5, -1, 3]])
    groups = [
        rs.Group((2, 3), [0, 6, 20], [0, 2], matrix, [(3, 1), (1, 2), (4, 1)], (4, 1)),
        rs.Group((1, 2), 38, 13, 7),
    ]
    plan = rs.Plan.from_groups(groups, (1, 0), "complex128", dst_size=16)
    assert (plan.src_size, plan.dst_size) == (40, 16) and "2 groups" in repr(plan)
    assert "6 terms of 4 sources" in plan.explain()
    blocks = [src[:6].reshape(2, 3).T, src[6:12].reshape(3, 2), src[20:28].reshape(2, 4)[:, :3].T]
    expected = np.zeros(16, complex)
    expected[:12] = np.hstack(np.tensordot(matrix, blocks, 1)).ravel()
    expected[13:15] = 7 * src[38:]
    assert np.array_equal(plan(src), expected)
    out = np.ones(16, complex)
    plan.bind(src, out)(alpha=[2, 1], beta=[0, 1])
    assert np.array_equal(out, [*2 * expected[:12], 1, *expected[13:15] + 1, 1])


@pytest.mark.parametrize(
    "group",
    [
        rs.Group((2,), [0, 2], [4], [[1], [2]]),
        rs.Group((2,), [0], [4], [["a"]]),
        rs.Group((2,), [[0]], [4], [[1]]),
        rs.Group((2,), [0.5], [4], [[1]]),
        rs.Group((2,), [-1], [4], [[1]]),
        rs.Group((2,), [0], [1], [[1]]),
        rs.Group((-2,), [0], [4], [[1]]),
        rs.Group((2, 2), [0], [4], [[1]]),
        rs.Group((2,) * 70, [0], [4], [[1]]),
        rs.Group((2,), [0], [4], [[1j]]),
        rs.Group((2,), [0], [4], [[1]], [(1,), (1,)]),
        rs.Group((2,), [0], [4], [[1]], (1, 1)),
        rs.Group((2,), [0], [4], [[1]], None, ()),
        rs.Group((2,), [0], [4], [[1]], None, (0,)),
        rs.Group((2,), [0, 2], [4, 6], [[1], [1, 2]]),
        rs.Block((2,), 0, 4),
    ],
)
def test_a_bad_group_is_named(group):
    with pytest.raises((TypeError, ValueError), match=r"Plan.from_groups: .*groups\[1\]"):
        rs.Plan.from_groups([rs.Group((2,), [0], [0], [[1]]), group], (0,), "float64")


def test_the_inverse_of_groups_inverts_their_matrices():
    matrix, src = rng.standard_normal((3, 3)), rng.standard_normal(18)
    group = rs.Group((2, 3), [0, 6, 12], [14, 7, 0], matrix)
    plan = rs.Plan.from_groups(group, (1, 0), "float64")
    assert np.allclose(plan.inverse()(plan(src)), src)


@pytest.mark.parametrize(
    "matrix", [[[49, 1], [49, 1]], np.arange(1, 10).reshape(3, 3), [[1e-310]], [[np.nan]]]
)
def test_a_singular_matrix_has_no_inverse(matrix):
    offsets = range(len(matrix))
    with pytest.raises(ValueError, match=r"groups\[0\] has a singular matrix"):
        rs.Plan.from_groups(rs.Group((), offsets, offsets, matrix), None, "float64").inverse()


def test_a_matrix_of_uneven_scales_has_an_inverse():
    plan = rs.Plan.from_groups(
        rs.Group((), [0, 1], [0, 1], [[1, 2.0**-80], [1, 2.0**-79]]), None, "f8"
    )
    assert plan.inverse()(np.array([2.0, 3])).tolist() == [1, 2.0**80]


BLOCKS = [rs.Block((2, 2), 0, 1, None, (3, 1)), rs.Block((1, 1), 4, 7)]


@pytest.mark.parametrize("dtype", ["int8", "float64", "complex128", "S3"])
def test_gaps_are_kept_or_cleared(dtype):
    src = np.arange(1, 6).astype(dtype)
    moved = np.zeros(9, dtype)
    moved[[1, 4, 2, 5, 7]] = src
    for gaps in "keep", "zero":
        plan = rs.Plan.from_blocks(BLOCKS, (1, 0), dtype, dst_size=9, gaps=gaps)
        assert same(plan(src), moved)
        for length in 8, 9, 12:
            out = np.full(length, 9).astype(dtype)
            expected = out.copy() if gaps == "keep" else np.zeros_like(out)
            expected[[1, 4, 2, 5, 7]] = src
            assert same(plan(src, out=out), expected)


def test_a_fresh_result_has_only_its_gaps_cleared():
    plan = rs.Plan.from_blocks(BLOCKS, (1, 0), "float64")
    with rs.profile() as profile:
        plan(np.ones(5))
    assert profile.bytes == 2 * 5 * 8 + 2 * 3 * 8
    sparse = rs.Plan.from_blocks(BLOCKS, (1, 0), "int8", dst_size=1 << 20)(np.ones(5, "i1"))
    assert (len(sparse), sparse.sum()) == (1 << 20, 5)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"dst_size": 7}, r"blocks\[1\] ends at element 8, past the dst_size of 7"),
        ({"dst_size": -1}, "dst_size is -1"),
        ({"dst_size": 1 << 62}, "overflows"),
        ({"gaps": "zeros"}, "gaps must be"),
    ],
)
def test_bad_options_of_blocks_are_refused(keywords, words):
    with pytest.raises(ValueError, match=words):
        rs.Plan.from_blocks(BLOCKS, (1, 0), "float64", **keywords)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("perm", [((3, 2), (0, 1, 4)), ((-1, 0, 1, 2, 3), ()), ((4, 3, 2, 1, 0),)])
def test_grouped_axes_make_each_block_a_matrix(count, perm):
    blocks = np.arange(count * 120.0).reshape(count, 2, 3, 4, 5, 1)
    shape = [np.prod([blocks.shape[1:][k] for k in group], dtype=int) for group in perm]
    moved = [block.transpose(sum(perm, ())).reshape(shape) for block in blocks]
    expected = np.concatenate(moved, axis=-1)
    starts, strides = np.arange(count), np.array(expected.strides) // 8
    given = rs.Block(blocks.shape[1:], 120 * starts, shape[-1] * starts, None, strides)
    for each in perm, [perm] * count:
        plan = rs.Plan.from_blocks(given, each, "float64")
        assert same(plan(blocks), expected.ravel()) and same(
            plan.inverse()(expected), blocks.ravel()
        )
    groups = [rs.Group(given.shape, 120 * i, shape[-1] * i, 1, None, strides) for i in starts]
    assert same(rs.Plan.from_groups(groups, perm, "float64")(blocks), expected.ravel())


def test_any_blocks_of_a_list_may_have_grouped_axes():
    assert rs.Plan.from_blocks([], ((1,), (0,)), "int64").dst_size == 0
    blocks = [rs.Block((2, 2), 0, 0), rs.Block((2, 2), 4, 4, None, (1,))]
    plan = rs.Plan.from_blocks(blocks, [None, ((1, 0),)], "int64")
    assert plan(np.arange(8)).tolist() == [0, 1, 2, 3, 4, 6, 5, 7]


def test_a_permutation_for_each_block_is_no_grouping():
    plan = rs.Plan.from_blocks([rs.Block((2,), 0, 2), rs.Block((2,), 2, 0)], [(-1,), (0,)], "int64")
    assert plan(np.arange(4)).tolist() == [2, 3, 0, 1]


def test_only_blocks_that_are_apart_have_an_inverse():
    twice = rs.Plan.from_blocks([rs.Block((2,), 0, 0), rs.Block((2,), 1, 2)], None, "int64")
    with pytest.raises(ValueError, match=r"inverse.*blocks\[1\] overlaps"):
        twice.inverse()
    with pytest.raises(TypeError, match="only a plan over blocks"):
        rs.Plan(X).inverse()
    assert not hasattr(rs.Plan(X), "dst_size")
