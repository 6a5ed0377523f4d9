"""accelerate() changes no byte and no stride of what PyTorch gives."""

import itertools

import pytest
import torch

import restride as rs
from restride._torch import accelerate

NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"
DTYPES = [getattr(torch, name) for name in NAMES.split()]
CHANNELS_LAST = {"memory_format": torch.channels_last}


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(accelerate, "_LEAST_BYTES", 0)


def passes_of(script):
    """Checks that script() gives the same inside accelerate(), and counts restride's passes."""
    expected = script()
    with rs.profile() as p, rs.accelerate():
        found = script()
    facts = [(type(y), y.dtype, y.shape, y.stride(), y.requires_grad) for y in (found, expected)]
    assert facts[0] == facts[1]
    assert torch.equal(*(y.detach().flatten().clone().view(torch.uint8) for y in (found, expected)))
    return p.copies


def random_bits(dtype, *shape):
    generator = torch.Generator().manual_seed(0)
    raw = torch.randint(256, (*shape, dtype.itemsize), dtype=torch.uint8, generator=generator)
    return (raw % 2 if dtype is torch.bool else raw).view(dtype).squeeze(-1)


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize(("src", "dst"), [*itertools.product(DTYPES, DTYPES)])
def test_a_cast_has_pytorchs_bits(at_any_size, src, dst):
    x = random_bits(src, 300, 301).T
    for values in (x, x.nan_to_num()):
        passes_of(lambda values=values: values.to(dst, memory_format=torch.contiguous_format))


VIEWS = [
    lambda x: x,
    lambda x: x.permute(0, 3, 1, 2),
    lambda x: x.permute(3, 2, 1, 0)[::2],
    lambda x: x[:1, :, :1].expand(3, -1, 2, -1),
    lambda x: x[..., :1].permute(0, 3, 1, 2),
    lambda x: x[:, :1, :1].permute(0, 3, 1, 2),
    lambda x: x[:0],
]
CALLS = [
    lambda x: x.contiguous(),
    lambda x: x.contiguous(**CHANNELS_LAST),
    lambda x: x.clone(),
    lambda x: torch.clone(x, **CHANNELS_LAST),
    lambda x: x.to(**CHANNELS_LAST),
    lambda x: x.to(memory_format=torch.contiguous_format),
    lambda x: x.to("cpu", torch.bfloat16),
    lambda x: x.to(torch.float32, copy=True),
    lambda x: x.to(torch.float32, False, True),
    lambda x: x.to(torch.ones(1, dtype=torch.float64)),
    lambda x: x.half(),
    lambda x: torch.stack([x, x]),
    lambda x: torch.stack((x[..., 0], x[..., 0]), dim=-1),
    lambda x: torch.stack([x, x.half()], 2),
    lambda x: torch.zeros(x.shape).half().copy_(x),
    lambda x: torch.zeros(2, *x.shape).copy_(x),
    lambda x: torch._foreach_copy_([torch.zeros(x.shape)], [x])[0],
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("view", VIEWS)
def test_a_result_has_pytorchs_strides(at_any_size, view, call):
    x = view(torch.arange(360.0).reshape(3, 4, 5, 6))
    passes_of(lambda: call(x))
    with rs.accelerate():
        is_same = call(x) is x
    assert is_same == (call(x) is x)


def test_large_transposes_are_taken_and_all_else_is_left():
    x = torch.rand(600, 500).T
    assert passes_of(x.contiguous) == passes_of(lambda: torch.stack([x, x])) == 1
    assert passes_of(lambda: torch.empty(500, 600).bfloat16().copy_(x)) == 1
    assert passes_of(torch.ones(2000, 2000).bfloat16) == 1
    assert passes_of(x[:9, :9].contiguous) == passes_of(x.clone) == passes_of(x.neg) == 0
    assert passes_of(x.detach().requires_grad_().contiguous) == 0


def test_copies_that_share_memory_keep_pytorchs_order(at_any_size):
    def swap():
        a, b = torch.zeros(3, 3), torch.ones(3, 3).T
        torch._foreach_copy_([a, b], [b, a])
        return a + b

    assert passes_of(swap) == 0


def test_errors_and_versions_stay_pytorchs(at_any_size):
    x, dst = torch.ones(3, 4).T, torch.zeros(4, 3)
    with torch.inference_mode():
        frozen = torch.zeros(4, 3)
    with rs.accelerate():
        dst.copy_(x)
        for bad in (torch.zeros(3, 4), torch.zeros(3).expand(4, 3), frozen):
            with pytest.raises(RuntimeError):
                bad.copy_(x)
        with pytest.raises(IndexError):
            torch.stack([x, x], 3)
    assert dst._version == 1
