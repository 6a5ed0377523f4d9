"""scale, shift, scale_block, rounding and saturate, in each call that takes them."""

import gc
import tracemalloc
import warnings
import weakref

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_same, shapes, strided
from hypothesis import given
from hypothesis import strategies as st

import restride as rs

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


def spread(cells, blocks, shape):
    cells = np.broadcast_to(cells, [-(-n // size) for n, size in zip(shape, blocks, strict=True)])
    return cells[np.ix_(*(np.arange(n) // size for n, size in zip(shape, blocks, strict=True)))]


@given(shapes, st.integers(0, 2**32))
def test_any_strides_and_blocks_give_numpys_values(shape, seed):
    rng = np.random.default_rng(seed)
    perm, blocks = rng.permutation(len(shape)), rng.integers(1, 5, len(shape))
    x = strided(rng, shape, np.dtype("u1"), source=True)
    result = x.transpose(perm).shape
    out = strided(rng, result, np.dtype("f4"), source=False)
    operands = []
    for dtype in "f8", ">f2":
        cells = [
            -(-n // size) if rng.integers(3) else 1 for n, size in zip(result, blocks, strict=True)
        ]
        operands.append(strided(rng, cells[rng.integers(2) :], np.dtype(dtype), source=False))
        operands[-1][...] = rng.normal(size=operands[-1].shape)
    rs.permute_copy(x, perm, out=out, scale=operands[0], shift=operands[1], scale_block=blocks)
    scale, shift = (spread(each.astype("f4"), blocks, result) for each in operands)
    assert_same(out, np.asarray(x.transpose(perm) * scale + shift))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_every_grey_level_survives_normalising_and_the_way_back(dtype):
    images = [
        np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)[:, ::step] for step in (1, -1)
    ]
    batch = np.empty((2, 3, 16, 16), dtype)
    scale, shift = (1 / STD)[:, None, None], (-MEAN / STD)[:, None, None]
    rs.batched_permute(images, (2, 0, 1), out=batch, scale=scale, shift=shift)
    back = rs.permute_copy(
        batch, (0, 2, 3, 1), dtype="uint8", scale=STD, shift=MEAN, rounding="nearest"
    )
    assert_same(back, np.stack(images))


def test_a_list_has_one_for_each_tensor():
    big = np.int64([2**60 + 1])
    ys = rs.batched_permute([X, X, big], scale=[2, X[0], None], shift=(None, np.float16(1), None))
    assert np.array_equal(ys[0], 2 * X) and np.array_equal(ys[1], X * X[0] + 1) and ys[2] == big
    dsts = [np.ones(4, np.int8), np.ones((2, 4), np.float16)]
    rs.foreach_copy(
        dsts, [X[0, 0], X[0, 1]], scale=np.array([1, -1]), scale_block=[(2,), (9, 3)], beta=1
    )
    assert [y.tolist() for y in dsts] == [[1, 2, -1, -2], [[5, 6, 7, -6]] * 2]


def test_in_rearrange_they_go_with_the_axes_before_those_are_merged():
    scale = np.float32([1, 10]).reshape(2, 1, 1, 1, 1)
    expected = X.reshape(2, 3, 2, 2).transpose(3, 0, 1, 2)[:, None] * scale + X[0, :, :1]
    pattern, keywords = "a b (c d) -> d 1 (a b c)", {"d": 2, "scale": scale, "shift": X[0, :, :1]}
    for x in X, list(X):
        assert_same(rs.rearrange(x, pattern, **keywords), expected.reshape(2, 1, 12))
        out = np.zeros((2, 1, 24), np.float32)[..., ::-2]
        assert_same(rs.rearrange(x, pattern, out=out, **keywords), expected.reshape(2, 1, 12))
    assert_same(rs.batched_rearrange([X], pattern, **keywords)[0], expected.reshape(2, 1, 12))
    assert rs.rearrange(X, "a b (scale c) -> scale a b c", scale=2, shift=1)[1, 0, 0, 0] == 3
    assert rs.rearrange(X[:0], "a b c -> (c a) b", scale=np.ones((4, 1, 3))).shape == (0, 3)


def test_the_sources_of_a_stack_find_their_own_cells():
    rows, scale = list(X.reshape(6, 4)), np.float32([[[1, 2]], [[3, 4]]])
    found = rs.rearrange(rows, "(m n) c -> m (c n)", m=2, scale=scale, scale_block=(1, 4, 2))
    assert_same(found, (X.transpose(0, 2, 1) * scale[..., [0, 0, 1]]).reshape(2, 12))
    assert_same(
        rs.rearrange(rows[:2], "n c -> c n", scale=[2, X[0, 0, :, None]]),
        np.stack([2 * rows[0], rows[0] * rows[1]], 1),
    )


def test_a_plan_holds_its_tensors_and_reads_them_at_each_run():
    scale, out = np.ones(2), np.empty((4, 3, 2), np.int16)
    plan = rs.Plan(
        X, (2, 1, 0), out=out, scale=scale, shift=np.full((3, 1), 0.75), rounding="nearest"
    )
    fast = plan.tuned(X, out, seconds=0.01)
    runs = [
        lambda: plan(X),
        lambda: fast(X, out=out),
        plan.bind(X, out),
        fast.bind(X, out, fixed=True),
    ]
    gc.collect()
    for step, run in enumerate(runs):
        scale[1] = step
        assert np.array_equal(run(), X.T * scale + 1)
    assert np.array_equal(runs[2](conj=[True]), X.T * scale + 1)
    assert "1 item" in plan.explain()


def test_a_plan_keeps_its_own_blocks_and_is_collected_with_its_scale():
    scale, sizes = np.float32([[1, 2]]).view(type("Held", (np.ndarray,), {})), np.array([1, 2])
    scale.plan = rs.Plan([X[0]] * 2, scale=[None, scale], scale_block=[None, sizes])
    sizes[1] = 3
    assert_same(scale.plan([X[0]] * 2)[1], X[0] * np.float32([1, 1, 2, 2]))
    alive = weakref.ref(scale)
    del scale
    gc.collect()
    assert alive() is None


def test_a_rule_that_does_not_apply_changes_no_plan():
    plain = rs.Plan(X, (2, 1, 0), dtype="float16")
    idle = rs.Plan(X, (2, 1, 0), dtype="float16", rounding="nearest", saturate=False)
    assert idle.explain() == plain.explain()
    assert_same(idle(X * 1e4), plain(X * 1e4))


def test_there_is_one_pass_and_no_temporary():
    x, out = np.ones((1024, 1024), np.float32), np.empty((1024, 1024), ml_dtypes.float8_e4m3fn)
    scale = np.ones((1024, 32), ml_dtypes.float8_e8m0fnu)
    tracemalloc.start()
    with rs.profile() as counts:
        rs.permute_copy(x, (1, 0), out=out, scale=scale, scale_block=(1, 32))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (counts.copies, counts.bytes) == (1, x.nbytes + out.nbytes) and peak < 10_000


@pytest.mark.parametrize("call", ["permute", "rearrange", "stack"])
def test_a_tensors_gradient_is_scaled_as_its_values_were(call):
    x, scale = rs.asarray(X[0].copy(), requires_grad=True), np.float32([[1, 2], [3, 4]])
    keywords = {"scale": scale, "shift": 5, "alpha": 2, "dtype": "float64"}
    if call == "permute":
        y = rs.permute_copy(x, (1, 0), scale_block=(2, 2), **keywords)
    elif call == "rearrange":
        y = rs.rearrange(x, "a b -> (b a)", scale_block=(2, 2), **keywords)
    else:
        y = rs.rearrange([x], "n a b -> (n b) a", scale_block=(1, 2, 2), **keywords)
    factor = 2 * spread(scale, (2, 2), (4, 3)).T
    scale[...] = 0
    (slope,) = rs.grad((y * y).sum(), x, create_graph=True)
    assert_same(slope.numpy(), 2 * (factor * X[0] + 10) * factor)
    assert_same(rs.grad(slope.sum(), x)[0].numpy(), 2 * factor**2)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"scale": np.ones(2)}, ValueError, r"scale for xs\[1\] has shape \(2,\).* shape \(4, 3\)"),
        (
            {"shift": [0, np.ones(3, complex)]},
            TypeError,
            r"xs\[1\] has shape \(3,\).*complex128.*\(4, 3\)",
        ),
        ({"scale": [1, 2, 3]}, ValueError, "a list of 3.*has 2.*an array"),
        ({"scale": [1, "2"]}, TypeError, r"scale\[1\] must be a real number"),
        ({"scale": 1j}, TypeError, "scale must be a real number"),
        ({"scale": np.ones(1), "shift": [1, np.array([None])]}, TypeError, r"shift\[1\]"),
        ({"scale": rs.zeros(1, requires_grad=True)}, RuntimeError, "scale requires a gradient"),
        ({"scale_block": (2,)}, ValueError, r"scale_block is \(2,\).*xs\[0\]"),
        ({"scale_block": 2}, TypeError, "scale_block must be a sequence"),
        ({"rounding": "floor"}, ValueError, "trunc, nearest, up"),
        ({"rounding": None}, TypeError, "rounding must be a name"),
        ({"saturate": "yes"}, TypeError, "saturate must be True or False"),
    ],
)
def test_bad_ones_are_refused_before_any_write(keywords, error, words):
    xs, out = [X[0, :2], X[1]], [np.zeros((4, 2)), np.zeros((4, 3))]
    for call in rs.batched_permute, rs.Plan:
        with pytest.raises(error, match=words):
            call(xs, (1, 0), out=out, **keywords)
    assert not any(y.any() for y in out)


def test_a_call_on_one_tensor_takes_no_list():
    for call in rs.permute_copy, rs.Plan, lambda x, **rest: rs.rearrange(x, "... -> ...", **rest):
        with pytest.raises(ValueError, match=r"one for each tensor.*np\.array"):
            call(X, scale=[1.0])


def test_onnx_cast_cases_pass():
    onnx = pytest.importorskip("onnx")
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases("Cast")
    passed = []
    for case in cases:
        (node, *others), (((x,), (y,)),) = case.model.graph.node, case.data_sets
        x, y = (a if isinstance(a, np.ndarray) else onnx.numpy_helper.to_array(a) for a in (x, y))
        if others or any(
            a.dtype.name.startswith(("int2", "uint2", "int4", "uint4", "float4", "float6_"))
            for a in (x, y)
        ):
            continue
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        # ONNX's switch is for the float8s alone.
        saturate = bool(given.get("saturate", 1)) if y.itemsize == 1 else None
        rounding = given.get("round_mode", b"up").decode() if "e8m0" in y.dtype.name else "trunc"
        found = rs.permute_copy(x, dtype=y.dtype, saturate=saturate, rounding=rounding)
        numbers = ~np.isnan(y.astype(np.float64))
        assert np.isnan(found[~numbers].astype(np.float64)).all(), case.name
        assert found[numbers].tobytes() == y[numbers].tobytes(), case.name
        passed.append(case.name)
    assert len(passed) >= 36 and sum("no_saturate" in name for name in passed) >= 8
