"""The keywords that all copies share, their signatures, and the messages for bad ones."""

import inspect
import pydoc

import numpy as np
import pytest

import restride as rs

X = np.arange(6.0).reshape(2, 3) + 1j


def test_no_permutation():
    xs = [X, np.arange(4)]
    assert np.array_equal(rs.permute_copy(X, dtype="complex64"), X)
    for ys in (rs.batched_permute(xs), rs.batched_permute(xs, None), rs.Plan(xs)(xs)):
        assert [y.tolist() for y in ys] == [x.tolist() for x in xs]
    assert [y.shape for y in rs.batched_permute([X, X], [None, (1, 0)])] == [(2, 3), (3, 2)]
    plan = rs.Plan.from_blocks([rs.Block((2, 2), 0, 1), rs.Block((1,), 4, 0)], None, "int64")
    assert plan(np.arange(5)).tolist() == [4, 0, 1, 2, 3]


@pytest.mark.parametrize("conj", [[False, False], [True, False], np.array([False, True]), (1, 1)])
def test_each_tensor_has_its_own_conj(conj):
    xs, out = [np.array([1j])] * 2, [np.zeros(1, complex) for _ in range(2)]
    expected = [[-1j if flag else 1j] for flag in conj]
    for call in (
        lambda: rs.batched_permute(xs, (0,), conj=conj),
        lambda: rs.batched_permute(xs, (0,), out=out, conj=conj),
        lambda: rs.Plan(xs)(xs, conj=conj),
        lambda: rs.Plan(xs).bind(xs, out)(conj=conj),
        lambda: rs.batched_rearrange(xs, "a -> a", conj=conj),
        lambda: rs.rearrange(xs, "n a -> n a", conj=conj),
    ):
        assert np.array(call()).tolist() == expected


@pytest.mark.parametrize("flag", ["False", object(), {}, [[True]]])
def test_not_every_object_is_a_flag(flag):
    for call in (
        lambda: rs.permute_copy(X, conj=flag),
        lambda: rs.zeros(2, requires_grad=flag),
        lambda: rs.Plan(X).bind(X, X.copy(), fixed=flag),
    ):
        with pytest.raises(TypeError, match="must be True or False"):
            call()


def test_each_tensor_has_its_own_dtype():
    xs, dtypes = [X.real] * 3, ["int8", None, np.float16]
    for ys in (
        rs.batched_permute(xs, (1, 0), dtype=dtypes),
        rs.Plan(xs, (1, 0), dtype=dtypes)(xs),
        rs.batched_rearrange(xs, "a b -> b a", dtype=dtypes),
    ):
        assert [y.dtype.name for y in ys] == ["int8", "float64", "float16"]
        assert all(np.array_equal(y, X.real.T) for y in ys)
    with pytest.raises(ValueError, match="3 dtypes, for 2 tensors"):
        rs.batched_permute(xs[:2], dtype=dtypes)


def test_one_tensor_holds_a_batch_of_results():
    out = np.zeros((3, 2, 2), complex).transpose(1, 0, 2)
    assert rs.batched_permute([X, 2 * X], (1, 0), out=out) is out
    assert np.array_equal(out, [X.T, 2 * X.T])
    with pytest.raises(ValueError, match="first axis must count the 1 sources"):
        rs.batched_permute([X], (1, 0), out=out)


def test_foreach_copy_scales():
    dsts = [np.ones((2, 3), complex), np.ones(2)]
    rs.foreach_copy(dsts, [X, np.array(4)], alpha=[2, 0.5], beta=[1, -1], conj=True)
    assert np.array_equal(dsts[0], 2 * X.conj() + 1) and dsts[1].tolist() == [1, 1]


def test_rearrange_writes_into_any_strides():
    out = np.ones(12, complex)[::-2]
    assert rs.rearrange(X, "a b -> (b a)", out=out, alpha=2, beta=3, conj=True) is out
    assert np.array_equal(out, 2 * X.conj().T.ravel() + 3)
    rs.rearrange(list(X), "a b -> (b a)", out=out, alpha=[1, -1])
    assert np.array_equal(out, (X.T * [1, -1]).ravel())
    rs.batched_rearrange([X], "a b -> (a b)", out=[out])
    assert np.array_equal(out, X.ravel())


@pytest.mark.parametrize("name", ["x", "pattern", "out", "alpha", "beta", "conj", "stream"])
def test_a_keyword_is_a_size_if_the_pattern_has_that_axis(name):
    y = rs.rearrange(np.arange(6.0), f"({name} b) -> b {name}", **{name: 2})
    assert np.array_equal(y, X.real.T)


def test_scaled_integers_ask_for_a_dtype():
    with pytest.raises(TypeError, match="dtype="):
        rs.permute_copy(np.ones((2, 3), np.uint8), (1, 0), alpha=1 / 255)


def test_an_unknown_keyword_is_named():
    for call in (
        lambda **k: rs.permute_copy(X, **k),
        lambda **k: rs.foreach_copy([], [], **k),
        lambda **k: rs.rearrange(X, "a b -> b a", **k),
        lambda **k: rs.Plan(X, **k),
        lambda **k: rs.Plan(X)(X, **k),
        lambda **k: rs.Plan(X).bind(X, X.copy())(**k),
        lambda **k: rs.zeros(2).clone(**k),
    ):
        with pytest.raises(TypeError, match="unexpected keyword argument 'colour'"):
            call(colour="red")


def test_arguments_go_by_name_or_by_position():
    built = {"".join(["pe", "rm"]): (1, 0)}  # Not interned.
    for y in (rs.permute_copy(perm=(1, 0), x=X), rs.permute_copy(X, **built)):
        assert np.array_equal(y, X.T)
    assert np.array_equal(rs.rearrange(x=X, pattern="a b -> b a"), X.T)
    for bad in (
        lambda: rs.permute_copy(),
        lambda: rs.permute_copy(X, None, None),
        lambda: rs.permute_copy(X, x=X),
    ):
        with pytest.raises(TypeError, match=r"permute_copy\(\)"):
            bad()


class Interrupting:
    def interrupt(self):
        raise KeyboardInterrupt

    __float__ = __index__ = interrupt


def test_an_interrupt_passes_through():
    for call in (
        lambda: rs.permute_copy(X, alpha=Interrupting()),
        lambda: rs.permute_copy(X, (Interrupting(), 0)),
        lambda: rs.rearrange(X, "a b -> b a", a=Interrupting()),
        lambda: rs.set_num_threads(Interrupting()),
    ):
        with pytest.raises(KeyboardInterrupt):
            call()


def test_a_limit_is_named():
    many = np.broadcast_to(np.int64(0), 2**31)
    with pytest.raises(ValueError, match=r"2\^31 - 1"):
        rs.Plan.from_blocks(rs.Block((0,), many, many), None, "int8")
    with pytest.raises(ValueError, match=r"2\^61 - 1"):
        rs.permute_copy(np.broadcast_to(np.int8(0), 2**62))


@pytest.mark.parametrize("name", sorted(set(rs.__all__) - {"Tensor"}))
def test_help_shows_a_real_signature(name):
    public = getattr(rs, name)
    parameters = inspect.signature(public).parameters.values()
    assert all(p.annotation is not p.empty and p.kind is not p.VAR_POSITIONAL for p in parameters)
    text = pydoc.render_doc(public, renderer=pydoc.plaintext)
    assert f"{name}(" in text and all(p.name in text for p in parameters)


def test_a_plan_says_what_it_moves():
    assert repr(rs.Plan([np.ones(2)] * 9)).startswith("<restride.Plan of 9 tensors: float64[2] ->")
    assert repr(rs.Plan([])) == "<restride.Plan of 0 tensors>"
    plan = rs.Plan.from_blocks([rs.Block((2,), 0, 2), rs.Block((1,), 2, 0)], None, "int8")
    assert repr(plan) == "<restride.Plan of 2 blocks: int8[3] -> int8[4]>"
    assert "bound to 1 tensor: complex128[2, 3]" in repr(rs.Plan(X).bind(X, X.copy()))


def test_a_subclass_of_plan_has_its_own_call():
    class Doubling(rs.Plan):
        def __call__(self, xs):
            return super().__call__(xs, alpha=2)

    assert np.array_equal(Doubling(X)(X), 2 * X)


def test_a_mock_can_replace_a_plans_call(monkeypatch):
    plan = rs.Plan(X)
    assert np.array_equal(plan(X), X)
    monkeypatch.setattr(rs.Plan, "__call__", lambda self, xs: "mocked")
    assert plan(X) == "mocked"
