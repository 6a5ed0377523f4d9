"""rearrange and batched_rearrange, against einops."""

import einops
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import restride as rs


@st.composite
def cases(draw):
    """A pattern, its sizes, and an array with any strides that it fits."""
    extents = draw(st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 3)))

    def grouped(names):
        groups = []
        for name in draw(st.permutations(names)):
            if not groups or draw(st.booleans()):
                groups.append([])
            groups[-1].append(name)
        return groups

    def spelled(groups):
        return " ".join(
            g[0] if len(g) == 1 and draw(st.booleans()) else f"({' '.join(g)})" for g in groups
        )

    left = grouped([*extents, *["1"] * draw(st.integers(0, 1))])
    shape = [int(np.prod([extents.get(name, 1) for name in group])) for group in left]
    sizes = {name: extents[name] for group in left for name in group[1:] if name != "1"}
    names = [*extents, *["1"] * draw(st.integers(0, 2))]
    source = spelled(left)
    if draw(st.booleans()):
        at = draw(st.integers(0, len(left)))
        shape[at:at] = draw(st.lists(st.integers(0, 3), max_size=2))
        source = f"{spelled(left[:at])} ... {spelled(left[at:])}"
        names.append("...")

    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, -1, 2])) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    x = np.arange(np.prod(stored, dtype=int), dtype=np.int32).reshape(stored)
    x = x.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    return f"{source} -> {spelled(grouped(names))}", sizes, x


@given(cases())
def test_any_pattern_and_strides_take_one_pass(case):
    pattern, sizes, x = case
    expected = einops.rearrange(x, pattern, **sizes)
    for source in [x, list(x)] if x.ndim and len(x) else [x]:
        with rs.profile() as p:
            y = rs.rearrange(source, pattern, dtype="float64", **sizes)
        assert_array_equal(y, expected.astype(float), strict=True)
        assert y.flags.c_contiguous and not np.shares_memory(x, y)
        assert p.copies <= 1 and p.bytes == x.nbytes + y.nbytes


@given(st.text(" ()ab1_.->", max_size=6), st.text(" ()ab12.", max_size=6), st.integers(0, 2))
def test_what_einops_takes_we_take_and_the_rest_is_a_value_error(left, right, rank):
    x, pattern = np.ones((1,) * rank), f"{left}->{right}"
    try:
        found = rs.rearrange(x, pattern).shape
    except ValueError as error:
        assert str(error).endswith("^")
        with pytest.raises((einops.EinopsError, ValueError)):
            einops.rearrange(x, pattern)
    else:
        assert found == einops.rearrange(x, pattern.replace("...", " ... ")).shape


@pytest.mark.parametrize("device", rs.devices())
def test_a_ragged_batch_of_mixed_dtypes_takes_one_pass(device):
    shapes = {"int8": (5, 6), "float32": (2, 3, 4), ">i2": (1, 2), "complex64": (0, 8)}
    xs = [np.arange(np.prod(s)).astype(dtype).reshape(s) for dtype, s in shapes.items()]
    tensors = [rs.asarray(x).to(device) for x in xs]
    pattern = "... t (h d) -> h (... d) t"
    with rs.profile() as p:
        ys = rs.batched_rearrange(tensors, pattern, h=2)
    assert (p.copies, p.launches) == (1, int(device != "cpu"))
    for x, y in zip(xs, ys, strict=True):
        assert y.device == device
        assert_array_equal(y.numpy(), einops.rearrange(x, pattern, h=2), strict=True)
    assert rs.batched_rearrange([], pattern, h=2) == []


def test_a_stack_promotes_its_dtypes_and_moves_records_as_they_are():
    y = rs.rearrange((np.array([1], np.uint8), np.array([-1], np.int8)), "n 1 -> n")
    assert_array_equal(y, np.array([1, -1], np.int16), strict=True)
    words = [np.array(["ab", "cd"]), np.array(["ef", "gh"])]
    assert rs.rearrange(words, "n i -> (i n)").tolist() == ["ab", "ef", "cd", "gh"]


@pytest.mark.parametrize("other", [np.float16, np.float32, np.complex64, np.uint64])
def test_a_stack_of_arrays_promotes_as_numpy_does(other):
    xs = [np.array([2**24 + 1], np.int32), np.array([1], other)]
    assert_array_equal(rs.rearrange(xs, "n i -> n i"), np.stack(xs), strict=True)


def test_an_axis_may_have_the_name_of_an_argument():
    x = np.arange(6)
    assert rs.rearrange(x, "(x pattern) -> pattern x", x=2, pattern=3).shape == (3, 2)
    assert rs.rearrange(x, "(stream dtype) -> dtype stream", stream=2, dtype=3).shape == (3, 2)
    assert rs.rearrange(x, "dtype -> dtype", dtype="int8").dtype == np.int8
    assert rs.rearrange(x=x, pattern="(a b) -> b a", a=np.int64(2)).shape == (3, 2)


def test_a_pasted_pattern_works():
    pattern = "\ufeffb\u00a0\u2026\tc\r\n\u2192 \uff08c \u2026\uff09 b\u200b"
    assert rs.rearrange(np.zeros((2, 3, 5)), pattern).shape == (15, 2)


def test_an_error_names_the_tensor_and_points_at_the_place():
    with pytest.raises(ValueError) as caught:
        rs.batched_rearrange([np.zeros((2, 8)), np.zeros((2, 6))], "t (h d) -> h t d", h=4)
    assert str(caught.value).splitlines() == [
        "batched_rearrange: xs[1] has shape (2, 6), whose extent 6 here is not a multiple of 4",
        "    t (h d) -> h t d",
        "      ^^^^^",
    ]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: rs.rearrange(x), TypeError, "needs x and pattern"),
        (lambda x: rs.rearrange(x, b"a -> a"), TypeError, "must be a str"),
        (lambda x: rs.rearrange(x, "a -> a\0"), ValueError, "U[+]0000"),
        (lambda x: rs.rearrange(x, "a -> a", a=2.0), TypeError, "size of axis a"),
        (lambda x: rs.rearrange(x, "(a b) -> a b", a=2**70), ValueError, "not a multiple"),
        (lambda x: rs.rearrange(x, "a -> a" + " 1" * 64), ValueError, "rank 65"),
        (lambda x: rs.rearrange([], "a -> a"), ValueError, "empty list"),
        (lambda x: rs.rearrange([x, x[1:]], "n a -> a n"), ValueError, r"x\[1\] has shape \(1,\)"),
        (lambda x: rs.rearrange([x, x], "a -> a"), ValueError, "the stacked list has shape"),
        (lambda x: rs.rearrange([x, x.view("M8[s]")], "n a -> a n"), TypeError, "opaque"),
        (lambda x: rs.batched_rearrange([x, None], "a -> a"), TypeError, r"xs\[1\]"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(np.zeros(2))
