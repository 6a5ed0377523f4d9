"""Pickles and copies, and the pickles that earlier releases stored."""

import copy
import functools
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import restride as rs

X = np.arange(6, dtype=np.float32).reshape(2, 3)
DATES = X.astype(">M8[s]")


def samples():
    """stored/version_1.pickle holds these."""
    weight = rs.asarray(X.T.copy("F"), requires_grad=True)
    (weight * weight).sum().backward()
    out = np.zeros((3, 2), np.float16)
    return {
        "function": functools.partial(rs.permute_copy, perm=(1, 0)),
        "block": rs.Block((2, 2), 0, 3, None, (3, 1)),
        "tensors": rs.Plan([X[:, ::-1], DATES], [(1, 0), None], dtype=["int8", None]),
        "blocks": rs.Plan.from_blocks(
            [rs.Block((2, 2), 0, 3, None, (3, 1)), rs.Block((1,), 5, 0)],
            [(1, 0), (0,)],
            "float32",
            dtype="int16",
            strategy="elementwise",
        ),
        "bound": rs.Plan(X, (1, 0), out=out).bind(X, out),
        "tensor": weight,
    }


def check(loaded):
    assert loaded["function"].func is rs.permute_copy
    assert type(loaded["block"]) is rs.Block and loaded["block"] == ((2, 2), 0, 3, None, (3, 1))
    flipped, dates = loaded["tensors"]([X[:, ::-1], DATES])
    assert flipped.dtype == np.int8 and np.array_equal(flipped, X[:, ::-1].T)
    assert dates.dtype == DATES.dtype and np.array_equal(dates, DATES)
    with pytest.raises(ValueError, match="strides"):
        loaded["tensors"]([X, DATES])
    moved = loaded["blocks"](X)
    assert (moved.dtype, moved.tolist()) == (np.int16, [5, 0, 0, 0, 2, 0, 1, 3])
    assert np.array_equal(loaded["bound"](2), 2 * X.T)
    weight = loaded["tensor"]
    assert (weight.dtype, weight.dim_order(), weight.requires_grad) == ("float32", (1, 0), True)
    assert np.array_equal(weight.numpy(), X.T) and np.array_equal(weight.grad.numpy(), 2 * X.T)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_loads(protocol):
    check(pickle.loads(pickle.dumps(samples(), protocol)))


def test_version_1_loads():
    check(pickle.loads((Path(__file__).parent / "stored/version_1.pickle").read_bytes()))


def scaled_sample():
    """stored/version_2.pickle holds this."""
    scale = np.float32([[10], [100]])
    plan = rs.Plan(
        [X], (1, 0), dtype="int8", scale=[scale], shift=0.75, scale_block=(2, 2), rounding="nearest"
    )
    return plan, scale


@pytest.mark.parametrize("is_stored", [False, True])
def test_version_2_keeps_a_plans_scale(is_stored):
    stored = Path(__file__).parent / "stored/version_2.pickle"
    plan, scale = pickle.loads(stored.read_bytes() if is_stored else pickle.dumps(scaled_sample()))
    assert plan([X])[0].tolist() == [[1, 31], [11, 41], [127, 127]]
    scale[1] = -1
    assert plan([X])[0].tolist() == [[1, 31], [11, 41], [-1, -4]]


def sparse_samples():
    """stored/version_3.pickle holds these."""
    group = rs.Group((1, 2), [0, 2], [1, 2], [[0, 2j], [4, 0]], (2, 1), [(2,), (3,)])
    plan = rs.Plan.from_groups([group], ((1, 0),), "complex64", dst_size=7, gaps="zero")
    blocks = rs.Plan.from_blocks([rs.Block((2, 2), 0, 1)], (1, 0), "int8", dtype="float32")
    return group, plan, plan.inverse(), blocks.inverse()


@pytest.mark.parametrize("is_stored", [False, True])
def test_version_3_keeps_groups_gaps_and_inverses(is_stored):
    stored = Path(__file__).parent / "stored/version_3.pickle"
    data = stored.read_bytes() if is_stored else pickle.dumps(sparse_samples())
    group, plan, inverse, blocks = pickle.loads(data)
    assert type(group) is rs.Group and group == sparse_samples()[0]
    y = plan(np.complex64([1, 2, 3, 4]), out=np.ones(7, "c8"))
    assert y.tolist() == [0, 6j, 4, 8j, 0, 8, 0] and plan.dst_size == 7
    assert inverse(y).tolist() == [1, 2, 3, 4]
    moved = blocks(np.float32([0, 1, 2, 3, 4]))
    assert (moved.dtype, moved.tolist()) == (np.int8, [1, 3, 2, 4])


@pytest.mark.parametrize("keep", [slice(-8), slice(-1), slice(8, None)])
def test_damaged_groups_are_refused(keep):
    load, (version, cls, arguments), _ = sparse_samples()[1].__reduce__()
    with pytest.raises(ValueError):
        load(version, cls, arguments | {"groups": arguments["groups"][keep]})


def test_a_dtype_that_version_1_only_moved_is_known_now():
    x = X.astype(ml_dtypes.float8_e4m3fnuz)
    load, (version, cls, arguments), _ = rs.Plan(x, (1, 0)).__reduce__()
    opaque = ("opaque", 1, False, False, False, x.dtype)
    for side in "srcs", "dsts":
        arguments[side] = [(opaque, *layout[1:]) for layout in arguments[side]]
    assert version == 1 and np.array_equal(load(1, cls, arguments)(x), x.T)


def test_copies_work_and_share_no_values():
    original = samples()
    check({name: copy.copy(each) for name, each in original.items()})
    deep = copy.deepcopy(original)
    check(deep)
    assert not np.shares_memory(deep["tensor"].numpy(), original["tensor"].numpy())


@pytest.mark.parametrize("name", rs.__all__)
def test_a_public_name_is_pickled_as_itself(name):
    public = getattr(rs, name)
    assert pickle.dumps(public, 0).startswith(f"crestride\n{name}\n".encode())
    assert pickle.loads(pickle.dumps(public)) is copy.deepcopy(public) is public


@pytest.mark.parametrize("x", [np.zeros((0, 3)), np.array(2j), X[::-1, ::2].astype(">i2"), X > 2])
def test_a_view_is_stored_as_its_values(x):
    loaded = pickle.loads(pickle.dumps(rs.asarray(x)))
    assert loaded.shape == x.shape and np.array_equal(loaded.numpy(), x)


class Named(rs.Plan):
    pass


def test_a_subclass_keeps_its_attributes():
    plan = Named(X, (1, 0))
    plan.name = "transpose"
    loaded = pickle.loads(pickle.dumps(plan))
    assert (type(loaded), loaded.name, loaded(X).shape) == (Named, "transpose", (3, 2))


def test_a_graph_is_not_dropped_in_silence():
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(rs.zeros(2, requires_grad=True) * 2)


@pytest.mark.parametrize("name", ["tensors", "bound", "tensor"])
def test_a_later_version_is_refused(name):
    load, (_, *arguments) = samples()[name].__reduce__()[:2]
    with pytest.raises(ValueError, match=r"version 4.*upgrade"):
        load(4, *arguments)


@pytest.mark.parametrize("keep", [slice(-8), slice(-1), slice(8, None)])
def test_damaged_blocks_are_refused(keep):
    load, (version, cls, arguments), _ = samples()["blocks"].__reduce__()
    with pytest.raises(ValueError):
        load(version, cls, arguments | {"blocks": arguments["blocks"][keep]})
