"""The gradients of sums and groups. test_operators.py has them under tracers and transforms."""

import pytest
import torch

import restride as rs

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

DTYPES = [torch.float64, torch.complex128]


def leaf(*shape, dtype):
    return torch.randn(
        *shape, dtype=dtype, generator=torch.Generator().manual_seed(0)
    ).requires_grad_()


def check(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sum_has_gradients(dtype):
    whole = torch.ones(3, 3, 2, dtype=torch.int8)

    def add(t, u):
        terms = [(2, t, None), (1j, t.conj(), (1, 0, 2)), (0.5, u, (2, 0, 1)), (3, whole, None)]
        return rs.permute_sum(terms)

    check(add, leaf(3, 3, 2, dtype=dtype), leaf(3, 2, 3, dtype=torch.float64))


def test_a_skipped_term_has_a_gradient_of_zero():
    t, u = leaf(2, dtype=torch.float32), leaf(2, dtype=torch.float32)
    rs.permute_sum([(0, t, None), (2, u, None)]).backward(torch.tensor([torch.inf, 1]))
    assert t.grad.tolist() == [0, 0] and u.grad.tolist() == [torch.inf, 2]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_an_operator_has_the_same_rules_for_dtypes(device):
    x = torch.ones(2, device=device)
    assert rs.permute_sum([(1, x.to(torch.float8_e5m2), None), (1, x, None)]).dtype == x.dtype
    with pytest.raises(TypeError, match="complex coefficient"):
        rs.permute_sum([(1j, x, None)], dtype=x.dtype)


def test_a_hermitian_part_is_taken_in_place():
    t = leaf(50, 50, dtype=torch.complex64).detach()
    expected, version = 0.5 * t + 0.5 * t.mH, t._version
    with rs.profile() as profile:
        rs.permute_sum([(0.5, t, None), (0.5, t.conj(), (1, 0))], out=t)
    assert torch.equal(t, expected) and profile.copies == 1 and t._version > version


@pytest.mark.parametrize("conj", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_groups_have_the_gradient_of_their_adjoint(dtype, conj):
    groups = [
        rs.Group((2, 3), [0, 7, 13], [6, 0], [[1, 2j, 0], [1 - 1j, 3, 4]]),
        rs.Group((1, 2), 20, 13, 2),
    ]
    plan = rs.Plan.from_groups(groups, (1, 0), dtype, dtype=torch.complex128, gaps="zero")
    check(lambda x: plan(x, alpha=[2 + 1j, -1], conj=conj), leaf(23, dtype=dtype))


def test_an_inverse_has_gradients():
    plan = rs.Plan.from_blocks([rs.Block((2, 3, 1), 1, 0, None, (4, 1))], ((1,), (0, 2)), "float64")
    check(plan.inverse(), leaf(10, dtype=torch.float64))
