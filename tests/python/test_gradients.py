"""The gradients of restride.Tensor, against finite differences."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import restride as rs

# Each is a function, and the shapes of its inputs.
FUNCTIONS = {
    "views": (lambda x: x.permute(2, 0, 1).mT.transpose(0, 1).T, [(2, 3, 2)]),
    "copies": (lambda x: rs.contiguous(x.T.contiguous().clone("fortran")).to("cpu"), [(2, 3)]),
    "add": (lambda a, b: 2 + a + b + a, [(2, 1, 3), (2, 1)]),
    "mul": (lambda a, b: a * b * (0.5 - 2j), [(2, 1), (3,)]),
    "sum": (lambda a, b: a.sum() * b, [(3, 1, 2), ()]),
    "empty": (lambda a, b: (a * b).sum() + b, [(0, 2), (2,)]),
    "permute_copy": (lambda x: rs.permute_copy(x, (-1, 0, 1), alpha=3), [(2, 1, 3)]),
    "conj": (
        lambda a, b: rs.batched_permute(
            [a * b, b], [(1, 0), (0,)], dtype="complex128", alpha=[1j, 2], conj=True
        )[0],
        [(2, 3), (3,)],
    ),
    "plan": (lambda x: rs.Plan([x], (1, 0))([x], alpha=-2)[0], [(2, 3)]),
    "rearrange": (lambda x: rs.rearrange(x.T, "(a b) c -> b 1 (c a)", a=2), [(2, 4)]),
    "stack": (
        lambda a, b: rs.rearrange([a, b, a, a.detach() * 0], "(i j) k -> j (k i)", i=2),
        [(3,), (3,)],
    ),
    "matmul": (lambda a, b: a.T @ b, [(3, 2), (3, 2)]),
    "matmul batch": (lambda a, b: a @ b.mT, [(2, 1, 1, 2), (3, 2, 2)]),
    "matmul row": (lambda a, b: a @ b, [(3,), (2, 3, 2)]),
    "matmul column": (lambda a, b: a @ b, [(2, 2, 3), (3,)]),
    "matmul dot": (lambda a, b: a @ b, [(3,), (3,)]),
}


def random(rng, shape, dtype):
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return np.array(values if dtype == "complex128" else values.real)


def check_gradient(function, arrays, device, rng):
    """Compares the gradient with a central difference, along a random direction for each input."""

    def leaves(values):
        return [rs.asarray(rs.asarray(x).to(device), requires_grad=True) for x in values]

    inputs = leaves(arrays)
    output = function(*inputs)
    weights = random(rng, output.shape, output.dtype)
    gradients = rs.grad(output, inputs, rs.asarray(weights).to(output.device))
    step = 1e-6
    for i, (x, gradient) in enumerate(zip(arrays, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype, gradient.device) == (x.shape, x.dtype.name, device)
        direction = random(rng, x.shape, x.dtype.name)
        ahead, behind = (
            function(*leaves([*arrays[:i], x + h * direction, *arrays[i + 1 :]])).numpy()
            for h in (step, -step)
        )
        expected = np.vdot(weights, ahead - behind).real / (2 * step)
        assert_allclose(np.vdot(gradient.numpy(), direction).real, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(
    ("name", "device"),
    [(n, d) for n in FUNCTIONS for d in rs.devices() if d == "cpu" or not n.startswith("matmul")],
)
def test_first_and_second_derivatives(name, device, dtype):
    function, shapes = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    # The last input is real when there are two, so that dtypes mix.
    arrays = [
        random(rng, shape, kind) for shape, kind in zip(shapes, [dtype, "float64"], strict=False)
    ]
    check_gradient(function, arrays, device, rng)

    def slope(*inputs):
        output = function(*inputs)
        first, *others = rs.grad(output * output, inputs, output, create_graph=True)
        return sum((other.sum() for other in others), first)

    check_gradient(slope, arrays, device, rng)


def leaf(*shape, **options):
    t = rs.empty(shape, requires_grad=True, **options)
    t.numpy()[...] = np.arange(np.prod(shape)).reshape(shape)
    return t


def test_nodes_have_names():
    x = leaf(2, 2)
    assert x.is_leaf and x.grad_fn is None and x.grad is None
    named = {
        "permute": [x.permute(1, 0), x.transpose(0, 1), x.T, x.mT],
        "contiguous": [x.contiguous("fortran"), rs.contiguous(x, dtype="float16")],
        "to": [x.to("float64")],
        "clone": [x.clone()],
        "add": [x + x, 1 + x],
        "mul": [x * x, x * 2],
        "matmul": [x @ x],
        "sum": [x.sum()],
        "rearrange": [rs.rearrange(x, "a b -> (b a)")],
        "permute_copy": [rs.permute_copy(x, (1, 0))],
    }
    for name, results in named.items():
        for y in results:
            assert (y.grad_fn.name, y.requires_grad, y.is_leaf) == (name, True, False)
    assert not x.T.detach().requires_grad


def test_the_backward_of_a_permute_is_a_view_in_the_same_dtype():
    x = leaf(2, 3, 4, dtype="float16")
    seed = np.ones((4, 2, 3), np.float16)
    with rs.profile() as p:
        (gradient,) = rs.grad([x.permute(2, 0, 1)], [x], [seed])
    assert p.copies == 0 and gradient.dtype == "float16"
    assert np.shares_memory(gradient.numpy(), seed)


def test_leaves_accumulate_in_their_own_layouts_in_one_pass():
    a, b = leaf(2, 3, 1, 4, layout="channels_last"), leaf(2, 3, 1, 4, layout="fortran")
    y, seed = (a + b).T, np.arange(24, dtype=np.float32).reshape(4, 1, 3, 2)
    for times in (1, 2):
        with rs.profile() as p:
            y.backward(seed)
        assert p.copies == 1
        for x in (a, b):
            assert x.grad.strides == x.strides and not x.grad.requires_grad
            assert_array_equal(x.grad.numpy(), times * seed.T)
    a.grad = None
    y.backward(seed)
    assert_array_equal(a.grad.numpy(), np.arange(24).reshape(4, 1, 3, 2).T)


def test_backward_with_create_graph_accumulates_a_differentiable_gradient():
    x = leaf(2, 3, layout="fortran")
    for _ in range(2):
        (x * x * x).sum().backward(create_graph=True)
    assert x.grad.strides == x.strides
    assert_array_equal(rs.grad(x.grad.sum(), x)[0].numpy(), 12 * x.numpy())


WRITES = {
    "out": lambda t, x, ones: rs.permute_copy(ones, (1, 0), out=t),
    "a view": lambda t, x, ones: rs.foreach_copy([t.T], [ones]),
    "a bound plan": lambda t, x, ones: rs.Plan([ones], (0, 1)).bind([ones], [t])(),
    "the array behind it": lambda t, x, ones: rs.foreach_copy([x[1:, ::-1]], [ones[0]]),
    "an export": lambda t, x, ones: rs.permute_copy(ones, (0, 1), out=np.from_dlpack(t)),
    "itself": lambda t, x, ones: rs.permute_copy(t, (1, 0), out=t),
    "a block": lambda t, x, ones: rs.Plan.from_blocks([rs.Block((1,), 0, 3)], (0,), "float32")(
        ones.ravel(), out=x.ravel()
    ),
}


@pytest.mark.parametrize(
    "operation", [lambda a, b: a * b, lambda a, b: a @ b], ids=["mul", "matmul"]
)
@pytest.mark.parametrize("way", WRITES)
def test_a_write_into_what_backward_needs_is_an_error(way, operation):
    x = np.zeros((2, 2), np.float32)
    w, t = leaf(2, 2), rs.asarray(x)
    y = operation(w, t).sum() + w.sum()
    WRITES[way](t, x, np.ones_like(x))
    with pytest.raises(RuntimeError, match="written into since"):
        y.backward()
    assert w.grad is None


def test_a_write_into_a_tracked_tensor_needs_no_grad():
    w = leaf(2)
    (w * w).sum().backward()
    for write in (lambda: rs.foreach_copy([w], [w.grad]), lambda: rs.foreach_copy([w.grad], [w])):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            write()
    with rs.no_grad():
        rs.permute_copy(w.grad, (0,), out=w, alpha=-0.25, beta=1)
    assert w.numpy().tolist() == [0, 0.5]


def test_no_grad_nests_decorates_and_belongs_to_one_thread():
    x, seen = leaf(2), []

    @rs.no_grad()
    def untracked():
        with rs.no_grad():
            pass
        thread = threading.Thread(target=lambda: seen.append(x.T.requires_grad))
        thread.start()
        thread.join()
        return x.T

    assert not untracked().requires_grad and seen == [True] and x.T.requires_grad


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.T.backward(), RuntimeError, "one real element"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "requires no gradient"),
        (lambda x: x.T.backward(rs.zeros((2, 3))), ValueError, r"gradient has shape \(2, 3\)"),
        (lambda x: rs.grad(x.sum(), [x, x.detach()]), RuntimeError, r"inputs\[1\]"),
        (lambda x: rs.grad(x.sum(), [x.numpy()]), TypeError, r"inputs\[0\]"),
        (lambda x: rs.grad(x.sum(), x, [None, None]), ValueError, "2 grad_outputs"),
        (lambda x: rs.grad(x.sum(), x, [1.0]), TypeError, r"grad_outputs\[0\]"),
        (lambda x: x.sum().backward(np.array(1j)), TypeError, "imaginary part"),
        (lambda x: np.multiply(x, 2), RuntimeError, "NumPy would lose"),
        (lambda x: x.to("int32"), RuntimeError, "detach"),
        (lambda x: rs.permute_copy(x, (1, 0), dtype="int32"), RuntimeError, "detach"),
        (lambda x: rs.rearrange(x, "a b -> b a", dtype="bool"), RuntimeError, "detach"),
        (lambda x: rs.rearrange([x.numpy(), x], "n a b -> a b n"), RuntimeError, r"x\[1\]"),
        (lambda x: setattr(x, "grad", rs.zeros(2)), ValueError, r"float32 \(2,\)"),
    ],
)
def test_no_gradient_is_lost_silently(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(2, 3))


def test_grad_takes_inner_tensors_and_gives_zeros_for_unused_ones():
    x, unused = leaf(2), leaf(3)
    inner = x * 3
    found = rs.grad([(inner * inner).sum(), x], [inner, x, unused], [None, np.ones(2)])
    assert [g.numpy().tolist() for g in found] == [[0, 6], [1, 19], [0, 0, 0]]
    assert x.grad is None


@pytest.mark.parametrize(
    "step", [lambda y, one: y.T, lambda y, one: y * one], ids=["permute", "mul"]
)
def test_a_chain_of_100_000_nodes_neither_overflows_nor_leaks(step):
    values = np.ones((2, 2))
    alive = weakref.ref(values)
    y = x = rs.asarray(values, requires_grad=True)
    one = rs.asarray(np.ones(()))
    for _ in range(100_000):
        y = step(y, one)
    (y * y).sum().backward(create_graph=True)
    assert_array_equal(x.grad.numpy(), 2 * values)
    assert rs.graph_dot(y).count("->") == 100_000
    del values, x, y
    gc.collect()
    assert alive() is None


def test_backward_does_not_write_into_another_librarys_array_that_was_set_as_grad():
    w, start = rs.zeros((2, 3), requires_grad=True), np.ones((2, 3), np.float32)
    w.grad = start
    w.sum().backward()
    assert (w.grad.numpy() == 2).all()
    assert (start == 1).all()
