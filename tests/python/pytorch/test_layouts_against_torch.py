"""Layouts and gradients against PyTorch's, and rearrange and contiguous on its tensors."""

import itertools
import operator
import random

import einops
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import restride as rs


def test_strides_equal_those_of_empty_permuted():
    for rank in range(5):
        for shape in itertools.product([0, 1, 3], repeat=rank):
            for layout in itertools.permutations(range(rank)):
                ours, theirs = rs.empty_permuted(shape, layout), torch.empty_permuted(shape, layout)
                assert (ours.strides, ours.is_contiguous()) == (
                    theirs.stride(),
                    theirs.is_contiguous(),
                )


def test_dtypes_promote_alike():
    names = [
        "bool",
        "uint8",
        "int8",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
    ]
    for a in names:
        ours, theirs = rs.zeros(1, dtype=a), torch.zeros(1, dtype=getattr(torch, a))
        for b in names:
            expected = torch.promote_types(theirs.dtype, getattr(torch, b))
            assert f"torch.{(ours + rs.zeros(1, dtype=b)).dtype}" == str(expected)
        for number in (2, 0.5, 1j):
            assert f"torch.{(ours * number).dtype}" == str(torch.result_type(theirs, number))


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_have_the_same_gradients(seed):
    steps = [
        lambda a, b: a.permute(2, 0, 1),
        lambda a, b: a.mT.contiguous(),
        lambda a, b: a.transpose(0, 2).clone(),
        lambda a, b: a * 0.5 + b.sum() * 0.01,
        operator.add,
        operator.mul,
        operator.matmul,
    ]
    generator = torch.Generator().manual_seed(seed)
    dtype = torch.complex128 if seed % 2 else torch.float64
    values = [torch.randn(3, 3, 3, dtype=dtype, generator=generator).mT for _ in range(3)]

    def gradients(leaves):
        chance, made = random.Random(seed), list(leaves)
        for _ in range(8):
            made.append(chance.choice(steps)(chance.choice(made[-3:]), chance.choice(made)))
        sum(made[1:], made[0]).backward(values[0])
        return [x.grad for x in leaves]

    ours = gradients([rs.asarray(x, requires_grad=True) for x in values])
    theirs = gradients([x.clone().requires_grad_() for x in values])
    for found, expected in zip(ours, theirs, strict=True):
        assert_close(torch.from_dlpack(found), expected, check_stride=True)


CALLS = {
    "rearrange": lambda a, b: rs.rearrange(a.T, "(h w) c -> w (c h)", h=2),
    "batched": lambda a, b: tuple(rs.batched_rearrange([a, b], "c (h w) -> (w c) h", h=2)),
    "stack": lambda a, b: rs.rearrange([a, torch.ones_like(b), b], "n c w -> w (c n)"),
    "contiguous": lambda a, b: rs.contiguous(b, layout="fortran", dtype=a.dtype),
}


# PyTorch's forward mode warns about its own use of torch.jit.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(name, dtype):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 4, dtype=kind, requires_grad=True) for kind in (dtype, torch.float64)]
    assert gradcheck(CALLS[name], inputs, check_forward_ad=True)
    assert gradgradcheck(CALLS[name], inputs)


def test_a_batch_is_one_node_whose_backward_is_one_pass():
    xs = [
        torch.ones(2, n, dtype=dtype)
        for n, dtype in [(3, torch.half), (4, torch.float), (5, torch.float)]
    ]
    tracked = [x.requires_grad_() for x in xs[:2]]
    ys = rs.batched_rearrange(xs, "a b -> (b a)", dtype=torch.bfloat16)
    assert ys[0].grad_fn is ys[1].grad_fn and not ys[2].requires_grad
    assert [
        node.variable is x
        for (node, _), x in zip(ys[0].grad_fn.next_functions, tracked, strict=True)
    ] == [True] * 2
    seeds = [torch.arange(y.numel(), dtype=y.dtype) for y in ys[:2]]
    with rs.profile() as p:
        torch.autograd.backward(ys[:2], seeds)
    assert p.copies == 1
    for x, seed in zip(tracked, seeds, strict=True):
        assert_close(x.grad, einops.rearrange(seed, "(b a) -> a b", a=2).to(x.dtype))


def test_contiguous_gives_pytorch_s_own_memory_formats():
    x = torch.randn(2, 3, 4, 5, dtype=torch.complex64).conj()
    y = rs.contiguous(x, layout=torch.channels_last)
    assert_close(y, x.contiguous(memory_format=torch.channels_last), check_stride=True)
    assert y._base is None and rs.contiguous(y, layout="channels_last") is y


def test_a_shared_tensor_outlives_what_pytorch_does_to_it():
    x = torch.arange(4.0)
    t = rs.asarray(x)
    with pytest.raises(RuntimeError, match="not resizable"):
        x.resize_(1000)
    x.data = torch.zeros(4)
    assert t.numpy().tolist() == [0, 1, 2, 3]


def test_lazy_bits_are_resolved_on_the_way_out():
    t = rs.asarray(torch.tensor([1 + 2j]).conj())
    assert t.numpy().tolist() == torch.from_dlpack(t).tolist() == [1 - 2j]


def test_neither_graph_misses_a_write_through_the_other_s_tensor():
    x = torch.ones(2)
    t = rs.asarray(x)
    theirs = (torch.ones(2, requires_grad=True) * x).sum()
    rs.foreach_copy([t], [np.zeros(2)])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        theirs.backward()

    w = rs.zeros(2, requires_grad=True)
    ours = (w * t).sum()
    rs.foreach_copy([x], [np.ones(2)])
    with pytest.raises(RuntimeError, match="written into since"):
        ours.backward()


def test_asarray_never_detaches():
    with pytest.raises(RuntimeError, match="detach"):
        rs.asarray(torch.ones(2, requires_grad=True))
