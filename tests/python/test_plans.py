"""Plans over tensors, bound plans, and plans over blocks."""

import gc
import weakref

import numpy as np
import pytest
from arrays import assert_same, perms_for, shapes
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import restride as rs


def batch(seed):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in [(2, 3), (40, 50), (0, 4)]]


def assert_transposed(ys, xs, dtype=np.float32):
    for x, y in zip(xs, ys, strict=True):
        assert_same(y, x.T.astype(dtype))


@pytest.mark.parametrize("strategy", ["auto", "elementwise", "threadtile", "grouptile"])
def test_a_plan_runs_on_any_tensors_that_match(strategy):
    plan = rs.Plan(batch(0), (1, 0), dtype="float16", strategy=strategy)
    ys = plan(batch(1))
    assert_transposed(ys, batch(1), np.float16)
    assert plan(batch(2), out=ys) is ys
    assert_transposed(ys, batch(2), np.float16)


def test_a_plan_for_one_tensor_takes_and_gives_one():
    x = batch(0)[1]
    plan = rs.Plan(x, (1, 0))
    y = plan(x, alpha=2)
    assert plan.bind(x, y)(beta=1) is y
    assert_same(y, 2 * x.T + x.T)


def test_a_plan_holds_no_tensor():
    xs = batch(0)
    watch = weakref.ref(xs[0])
    plan = rs.Plan(xs, (1, 0))
    del xs
    assert watch() is None
    assert_transposed(plan(batch(1)), batch(1))


def test_fresh_results_are_contiguous_whatever_out_the_plan_saw():
    xs = batch(0)
    out = [np.zeros(x.shape, np.float64).T for x in xs]
    plan = rs.Plan(xs, (1, 0), out=out)
    assert_transposed(plan(xs, out=out), xs, np.float64)
    ys = plan(xs)
    assert_transposed(ys, xs, np.float64)
    assert all(y.flags.c_contiguous for y in ys)


@pytest.mark.parametrize(
    "other", [np.ones((3, 2)), np.ones((3, 2)).T, np.ones((2, 3), "i8"), np.ones((2, 3), "V8")]
)
@pytest.mark.parametrize("dtype", ["f8", "V4"])
def test_other_tensors_are_refused(other, dtype):
    x = np.ones((2, 3), dtype)
    plan = rs.Plan([x, x], (1, 0))
    out = [np.zeros((3, 2), dtype), np.zeros((3, 2), dtype)]
    for call in (plan, lambda xs: plan(xs, out=out), lambda xs: plan.bind(xs, out)):
        with pytest.raises(ValueError, match=r"xs\[1\]"):
            call([x, other])
        for wrong_length in ([x], [x] * 3):
            with pytest.raises(ValueError, match="2"):
                call(wrong_length)
    assert out[0].tobytes() == bytes(out[0].nbytes)


def test_a_plan_for_records_does_not_reinterpret_them():
    seconds, days = np.zeros(2, "M8[s]"), np.zeros(2, "M8[D]")
    with pytest.raises(TypeError, match="cannot be converted"):
        rs.Plan([seconds], [0], out=[days])
    with pytest.raises(TypeError, match="cannot be converted"):
        rs.Plan([seconds], [0])([seconds], out=[days])
    blocks = rs.Plan.from_blocks([rs.Block([2], 0, 0)], [0], seconds.dtype)
    assert blocks(seconds).dtype == seconds.dtype
    with pytest.raises(ValueError, match="dtype"):
        blocks(days)


def test_a_bad_strategy_is_refused():
    with pytest.raises(ValueError, match="grouptile"):
        rs.Plan([], [], strategy="fast")


def test_explain_names_the_method_threads_and_bytes():
    text = rs.Plan([np.ones((300, 400), np.float32)], (1, 0)).explain()
    assert all(word in text for word in ("1 item: ", "cached stores", "thread", "480000", "cpu"))


def test_a_tuned_plan_is_a_new_plan_with_the_same_results():
    xs = [np.random.default_rng(0).random(shape) for shape in [(300, 200), (5, 7)]]
    out = [np.zeros(x.T.shape, np.float32) for x in xs]
    plan = rs.Plan(xs, (1, 0), out=out)
    fast = plan.tuned(xs, out, seconds=0.01)
    for results in out, fast(xs), fast(xs, out=[np.zeros_like(y) for y in out]):
        assert all(np.array_equal(y, x.T.astype("f4")) for x, y in zip(xs, results, strict=True))
    assert "as untuned" in fast.explain() and "tuned" not in plan.explain()
    assert fast.tuned(xs, out, seconds=0.01).explain().count("tuned: ") == 1


def test_a_block_plan_is_tuned_on_its_two_buffers():
    plan = rs.Plan.from_blocks([rs.Block((2, 2), 0, 3), rs.Block((1, 2), 4, 0)], (1, 0), "int64")
    x, out = np.arange(1, 7), np.full(7, -1)
    fast = plan.tuned(x, out, seconds=0.01)
    assert out.tolist() == [5, 6, -1, 1, 3, 2, 4]
    assert fast(x).tolist() == [5, 6, 0, 1, 3, 2, 4]


def test_tuning_refuses_bad_input_before_it_writes():
    x, out = np.arange(4.0).reshape(2, 2), np.zeros((2, 2))
    plan = rs.Plan(x, (1, 0))
    with pytest.raises(ValueError, match="overlaps a destination"):
        plan.tuned(x, x)
    with pytest.raises(ValueError, match="seconds is -1"):
        plan.tuned(x, out, seconds=-1)
    with pytest.raises(TypeError, match="seconds must be a number"):
        plan.tuned(x, out, seconds="long")
    assert x.ravel().tolist() == [0, 1, 2, 3] and not out.any()


def test_a_bound_plan_keeps_its_tensors_alive_and_in_place():
    xs, out = batch(0), [np.zeros(x.T.shape, np.float32) for x in batch(0)]
    run = rs.Plan(xs, (1, 0)).bind(xs, out)
    with pytest.raises(ValueError, match="resize"):
        xs[1].resize(1, refcheck=False)
    xs[1][...] = batch(1)[1]
    watch = weakref.ref(xs[1])
    xs.clear()
    gc.collect()
    assert run() is out
    assert_same(out[1], batch(1)[1].T)
    del run
    assert watch() is None


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
@pytest.mark.parametrize("hold", [rs.asarray, lambda x: rs.Plan(x, (1, 0)).bind(x, x)])
def test_the_array_behind_a_held_view_stays_in_place(hold, kind):
    owner = np.zeros(4)
    holder = hold(owner.reshape(2, 2).view(kind))
    with pytest.raises(ValueError, match="resize"):
        owner.resize(1000, refcheck=False)
    del holder
    owner.resize(1000, refcheck=False)


def test_a_bound_plan_may_transpose_in_place():
    x = np.arange(9.0).reshape(3, 3)
    run = rs.Plan([x], (1, 0)).bind([x], [x])
    run(alpha=[1], beta=[-1])
    assert x.tolist() == [[0, 2, 4], [-2, 0, 2], [-4, -2, 0]]


def padded_strides(shape, padding):
    """Fortran order, with a gap after each axis."""
    return [int(np.prod([n + padding for n in shape[:axis]])) for axis in range(len(shape))]


def block_view(buffer, shape, offset, strides):
    if strides is None:
        return buffer[offset : offset + int(np.prod(shape))].reshape(shape)
    return as_strided(buffer[offset:], shape, [stride * buffer.itemsize for stride in strides])


@given(st.data(), st.lists(shapes, max_size=5))
def test_blocks_match_numpy(data, block_shapes):
    blocks, perms, size = [], [], 0
    for shape in block_shapes:
        perms.append(data.draw(perms_for(len(shape))))
        src_strides, dst_strides = (
            padded_strides(side, 1) if data.draw(st.booleans()) else None
            for side in (shape, [shape[axis] for axis in perms[-1]])
        )
        blocks.append(rs.Block(shape, size + 1, size + 2, src_strides, dst_strides))
        size += int(np.prod([n + 1 for n in shape])) + 2
    src = np.arange(1, size + 2, dtype=np.float32)
    alpha = range(2, len(blocks) + 2)

    expected = np.zeros(size + 1)
    for block, perm, scalar in zip(blocks, perms, alpha, strict=True):
        values = block_view(src, block.shape, block.src_offset, block.src_strides).transpose(perm)
        block_view(expected, values.shape, block.dst_offset, block.dst_strides)[...] = (
            values.astype(np.float64) * scalar
        )

    plan = rs.Plan.from_blocks(blocks, perms, np.float32, dtype="float64")
    fresh = plan(src, alpha=alpha)
    assert_same(fresh, expected[: fresh.size])
    assert not expected[fresh.size :].any()
    out = np.ones_like(expected)
    assert plan(src, out=out, alpha=alpha, beta=1) is out
    plan.bind(src, out)(alpha=alpha, beta=1)
    assert_same(out, 2 * expected + 1)


def test_a_million_blocks_come_as_arrays():
    count = 1_000_000
    rows = np.random.default_rng(0).integers(1, 3, count, dtype=np.int32)
    shape = np.stack([rows, np.full(count, 2, np.int32)], axis=1)
    offsets = 4 * np.arange(count, dtype=np.uint64)
    block = rs.Block(shape, offsets, offsets[::-1], src_strides=(2, 1), dst_strides=(2, 1))
    src = np.arange(4 * count, dtype=np.int32).reshape(count, 2, 2)
    dst = rs.Plan.from_blocks(block, (1, 0), "int32")(src, out=np.zeros_like(src))
    src[rows == 1, 1] = 0
    assert_same(dst, src[::-1].transpose(0, 2, 1))


def test_one_block_needs_no_list():
    plan = rs.Plan.from_blocks(rs.Block((2, 2), 1, 0), (1, 0), "int64")
    assert plan(np.arange(5)).tolist() == [1, 3, 2, 4]


GOOD = rs.Block((2, 2), 0, 0)


@pytest.mark.parametrize(
    ("blocks", "error", "message"),
    [
        ([GOOD, rs.Block((2, 2), 7, 4)], ValueError, r"blocks\[1\].*outside"),
        ([GOOD, rs.Block((2, 2), 4, 7)], ValueError, r"blocks\[1\].*outside"),
        ([GOOD, rs.Block((2, 2), -1, 4)], ValueError, r"blocks\[1\]"),
        ([GOOD, rs.Block((2, 2), 4, 3)], ValueError, r"\[1\].*overlap|overlap.*\[1\]"),
        ([GOOD, rs.Block((2, 2), 2**70, 4)], ValueError, r"blocks\[1\]"),
        ([GOOD, rs.Block((2, -2), 4, 4)], ValueError, r"blocks\[1\]"),
        ([GOOD, rs.Block((2, 2), 4, 4, ())], ValueError, r"blocks\[1\].*src_strides"),
        ([GOOD, rs.Block((2, 2), 4.0, 4)], TypeError, r"blocks\[1\].*src_offset"),
        ([GOOD, ((2, 2), 4, 4)], TypeError, r"blocks\[1\].*Block"),
        (rs.Block((2, 2), [0, 4], [0, 4, 8]), ValueError, "rows"),
        (rs.Block((2, 2), [0.0], [0]), TypeError, "src_offset"),
        (rs.Block((2, 2), [[0]], [0]), ValueError, "src_offset"),
        (rs.Block((2, 2), np.uint64([2**63]), 0), ValueError, "63 bits"),
        (rs.Block((2, 2), 0, 0, None, [[1]]), ValueError, "dst_strides"),
        (rs.Block((1,) * 300, 0, 0), ValueError, "64"),
        (None, TypeError, "iterable"),
    ],
)
def test_bad_blocks_write_nothing(blocks, error, message):
    out = np.zeros(8)
    with pytest.raises(error, match=message):
        rs.Plan.from_blocks(blocks, (1, 0), "float64")(np.ones(8), out=out)
    assert not out.any()
