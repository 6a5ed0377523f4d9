"""Gradients through the copies and plans, against finite differences and PyTorch's own."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import restride as rs

PERMS = [(2, 0, -2), (1, 0), ()]


def leaves(dtype):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()
        for shape in [(2, 1, 3), (2, 2), ()]
    ]


def one(xs, dtype, alpha, conj):
    return [rs.permute_copy(xs[0], PERMS[0], dtype=dtype, alpha=alpha, conj=conj)]


def batched(xs, dtype, alpha, conj):
    return rs.batched_permute(xs, PERMS, dtype=dtype, alpha=[alpha, 1, -alpha], conj=conj)


def planned(xs, dtype, alpha, conj):
    return rs.Plan(xs, PERMS, dtype=dtype)(xs, alpha=alpha, conj=conj)


def rearranged(xs, dtype, alpha, conj):
    return rs.batched_rearrange(xs[:2], "a ... b -> (b ...) a", dtype=dtype, alpha=alpha, conj=conj)


def stacked(xs, dtype, alpha, conj):
    parts = [xs[0], torch.ones_like(xs[0]), 2 * xs[0]]
    return [
        rs.rearrange(parts, "n a b c -> c (a n) b", dtype=dtype, alpha=[alpha, 1, 3], conj=conj)
    ]


def blocks(xs, dtype, alpha, conj):
    layout = [rs.Block((2, 2), 0, 3, None, (3, 1)), rs.Block((1,), 4, 0)]
    plan = rs.Plan.from_blocks(layout, [(-1, 0), (0,)], xs[0].dtype, dtype=dtype)
    return [plan(xs[0], alpha=[alpha, 2], conj=conj)]


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("call", [one, batched, planned, rearranged, stacked, blocks])
@pytest.mark.parametrize(
    ("src_dtype", "dtype", "alpha", "conj"),
    [
        (torch.float64, None, 1, False),
        (torch.float64, None, -2.5, False),
        (torch.complex128, None, 1, True),
        (torch.complex128, None, 2 - 3j, False),
        (torch.complex128, None, 2 - 3j, True),
        (torch.float64, torch.complex128, 2 - 3j, False),
        (torch.complex128, torch.float64, 2 - 3j, True),
    ],
)
def test_first_and_second_derivatives(call, src_dtype, dtype, alpha, conj):
    def function(*xs):
        return tuple(call(list(xs), dtype, alpha, conj))

    xs = leaves(src_dtype)[
        : 1 if call in (one, stacked, blocks) else 2 if call is rearranged else 3
    ]
    assert gradcheck(function, xs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, xs, check_batched_grad=True)


def test_a_batch_is_one_node_and_its_backward_one_pass():
    dtypes = [torch.float32, torch.bfloat16, torch.float64]
    xs = [torch.ones(2, 3, dtype=dtype, requires_grad=True) for dtype in dtypes]
    with rs.profile() as forward:
        ys = rs.batched_permute(xs, (1, 0), dtype="complex64", alpha=[1, 2, 3])
    assert len({y.grad_fn for y in ys}) == 1
    weights = torch.arange(6.0).reshape(3, 2)
    with rs.profile() as backward:
        sum((y.real * weights).sum() for y in ys).backward()
    assert (forward.copies, backward.copies) == (1, 1)
    for alpha, x in enumerate(xs, 1):
        assert torch.equal(x.grad, (alpha * weights.T).to(x.dtype))


def test_other_sources_stay_out_of_the_node():
    used, unused = (torch.ones(2, 3, requires_grad=True) for _ in range(2))
    xs = [np.ones((2, 3)), torch.ones(2, 3, dtype=torch.int8), used, torch.ones(2, 3), unused]
    ys = rs.batched_permute(xs, (1, 0))
    assert [getattr(y, "requires_grad", None) for y in ys] == [None, False, True, False, True]
    ys[2].mul_(2).sum().backward()
    assert used.grad.eq(2).all() and unused.grad is None


def test_a_sparse_gradient_flows_back():
    table = torch.ones(2, 3, requires_grad=True)
    rows = rs.permute_copy(table, (1, 0))
    torch.nn.functional.embedding(torch.tensor([1]), rows, sparse=True).sum().backward()
    assert table.grad.tolist() == [[0, 1, 0]] * 2


def test_nothing_detaches_silently():
    x = torch.ones(2, requires_grad=True)
    overlapping = rs.Plan.from_blocks([rs.Block([2], 0, 0), rs.Block([2], 0, 2)], [0], x.dtype)
    to_integers = rs.Plan.from_blocks([rs.Block([2], 0, 0)], [0], x.dtype, dtype="int32")
    for call in (
        lambda: rs.permute_copy(x, [0], dtype="int32"),
        lambda: rs.permute_copy(x, [0], out=np.zeros(2)),
        lambda: rs.permute_copy(np.ones(2), [0], alpha=x[0]),
        lambda: rs.batched_permute([np.ones(2)] * 2, [0], alpha=x),
        lambda: rs.batched_permute([np.ones(2)] * 2, [0], alpha=[1, x[0]]),
        lambda: overlapping(x),
        lambda: to_integers(x),
    ):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            call()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_tangent_is_not_dropped_by_a_write():
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="requires a gradient"):
        rs.foreach_copy([torch.zeros(2)], [forward_ad.make_dual(torch.ones(2), torch.ones(2))])


def test_errors_keep_their_type_under_autograd():
    x = torch.ones(2, 3, requires_grad=True)
    with pytest.raises(IndexError):
        rs.permute_copy(x, (0, 2))
    with pytest.raises(ValueError, match="batched_permute: alpha"):
        rs.batched_permute([x], (1, 0), alpha=[1, 2])
    with pytest.raises(ValueError, match=r"Plan: xs\[0\] has shape"):
        rs.Plan([x.T], (1, 0))([x])
