"""Every call under each of PyTorch's tracers and transforms, against the same call run eagerly."""

import copy
import functools
import io

import ml_dtypes
import numpy as np
import pytest
import torch
from interpreter import python
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import restride as rs
import restride.torch_ops

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*torch.jit.(trace|script)", "ignore::torch.jit.TracerWarning", "ignore::FutureWarning"
)


def sample(*batch, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-9, 9, (*batch, 2, 3, 4), generator=generator).float()


PLAN = rs.Plan([sample()], (2, 0, 1), dtype="float64")
BLOCKS = rs.Plan.from_blocks([rs.Block((2, 3), 0, 9), rs.Block((4, 2), 10, 0)], (1, 0), "float32")
GROUPS = rs.Plan.from_groups(
    [rs.Group((2, 3), [0, 6, 14], [7, 0], [[1, 2, 0], [-1, 3, 4]])], (1, 0), "float32", gaps="zero"
)
SCALED = rs.Plan(sample(), (0, 2, 1), scale=-3, shift=1)


def cells(x):
    return torch.arange(2.0, 6.0, device=x.device).view(2, 2)


FRESH = {
    "scale": lambda x: rs.permute_copy(
        x, (2, 0, 1), scale=cells(x), scale_block=(1, 1, 2), alpha=2
    ),
    "scales": lambda x: torch.cat(
        rs.batched_permute([x[0], x[1]], (1, 0), scale=[0.5, None], shift=cells(x).view(4, 1))
    ),
    "scaled rearrange": lambda x: rs.rearrange(
        x, "a b (c d) -> (c a) 1 (d b)", d=2, scale=cells(x)[:, None, :, None], saturate=True
    ),
    "scaled stack": lambda x: rs.rearrange(
        [x[0], x[1], x[0]], "n b c -> b (n c)", scale=cells(x), scale_block=(1, 2, 3)
    ),
    "scaled plan": lambda x: SCALED(x, alpha=2),
    "permute_copy": lambda x: rs.permute_copy(x, (2, 0, -2), dtype="float64", alpha=2),
    "batched_permute": lambda x: torch.cat(
        rs.batched_permute([x[0], x.sum(2)], [None, (1, 0)], alpha=[1, -3]), 1
    ),
    "rearrange": lambda x: rs.rearrange(x, "a ... (c alpha) -> (alpha ...) 1 c a", alpha=2),
    "stack": lambda x: rs.rearrange([x, x + 1], "n a b c -> (c n) b a", alpha=[2, 1]),
    "batched_rearrange": lambda x: rs.batched_rearrange([x, x[0]], "... c -> c (...)")[0],
    "contiguous": lambda x: rs.contiguous(x, layout="fortran", dtype=torch.float64),
    "plan": lambda x: PLAN([x], alpha=3)[0],
    "blocks": lambda x: BLOCKS(x, alpha=[2, -1]),
    "groups": lambda x: GROUPS(x, alpha=2),
    "sum": lambda x: rs.permute_sum(
        [(2, x[:, :2], None), (-1, x[:, 1:].double(), (1, 0, 2)), (0, x[:, 1:], None)]
    ),
}


def writing(write, shape):
    def call(x):
        out = x.new_ones(shape) + x[0, 0, 0]
        write(x, out)
        return out

    return call


WRITES = {
    "scale": writing(
        lambda x, y: rs.foreach_copy(
            [y], [x[0, :2, :2]], scale=cells(x), shift=x[1, 0, :2], beta=2
        ),
        (2, 2),
    ),
    "scaled stack": writing(
        lambda x, y: rs.rearrange([x[0], x[1]], "a b c -> (c b) a", out=y, shift=cells(x)[0]),
        (12, 2),
    ),
    "permute_copy": writing(lambda x, y: rs.permute_copy(x, (2, 1, 0), out=y, beta=2), (4, 3, 2)),
    "rows": writing(lambda x, y: rs.batched_permute([x[1], x[0]], (1, 0), out=y), (2, 4, 3)),
    "foreach_copy": writing(
        lambda x, y: rs.foreach_copy([y[0], y[2]], [x[0], x[1, :1]]), (3, 3, 4)
    ),
    "rearrange": writing(lambda x, y: rs.rearrange(x, "a b c -> (c a) b", out=y, beta=1), (8, 3)),
    "stack": writing(lambda x, y: rs.rearrange([x[0], x[1]], "a b c -> (c a) b", out=y), (8, 3)),
    "blocks": writing(lambda x, y: BLOCKS(x, out=y, beta=[1, 0]), (16,)),
    "groups": writing(lambda x, y: GROUPS(x, out=y, beta=1), (16,)),
    "sum": writing(
        lambda x, y: rs.permute_sum([(2, x[0, :, :3], None), (3, y, (1, 0))], out=y, beta=1), (3, 3)
    ),
}

fresh_calls = pytest.mark.parametrize("call", FRESH.values(), ids=FRESH)
all_calls = pytest.mark.parametrize(
    "call", [*FRESH.values(), *WRITES.values()], ids=[*FRESH, *(f"{name}-out" for name in WRITES)]
)


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x)


def compiled(call, x=None, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(call, fullgraph=True, backend=backend, **options)


def exported(call, x, strict=False):
    return torch.export.export(Module(call), (x,), strict=strict).module()


def saved(call, x):
    file = io.BytesIO()
    torch.export.save(torch.export.export(Module(call), (x,)), file)
    return torch.export.load(file).module()


TRACERS = {
    "compile": compiled,
    "dynamic": functools.partial(compiled, dynamic=True),
    "export": saved,
    "strict": functools.partial(exported, strict=True),
    "make_fx": lambda call, x: make_fx(call)(x),
    "pre_dispatch": lambda call, x: make_fx(call, pre_dispatch=True)(x),
}


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, check_stride=True)


@all_calls
@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_trace_replays_on_new_values(trace, call):
    replay = trace(call, sample())
    for seed in (1, 2):
        with rs.profile() as p:
            found = replay(sample(seed=seed))
        assert p.copies > 0
        assert_same(found, call(sample(seed=seed)))


@fresh_calls
def test_functionalize_and_jit_trace_take_fresh_results(call):
    for replay in (torch.func.functionalize(call), torch.jit.trace(call, sample(seed=1))):
        assert_same(replay(sample()), call(sample()))


def test_jit_trace_drops_no_write():
    with pytest.raises(TypeError, match="cannot record a write"):
        torch.jit.trace(WRITES["foreach_copy"], sample())
    assert_same(
        torch.jit.trace(WRITES["blocks"], sample(seed=1))(sample()), WRITES["blocks"](sample())
    )


def test_inductor_runs_them_all():
    def everything(x):
        return [call(x) for call in (*FRESH.values(), *WRITES.values())]

    assert_same(compiled(everything, backend="inductor")(sample()), everything(sample()))


@all_calls
def test_tensors_without_memory_get_the_right_layout(call):
    expected = call(sample())
    with FakeTensorMode():
        fake = call(torch.empty(2, 3, 4))
    for y in (fake, call(sample().to("meta"))):
        assert (y.shape, y.stride(), y.dtype) == (expected.shape, expected.stride(), expected.dtype)


@all_calls
@pytest.mark.parametrize("axis", [0, 2])
def test_vmap_equals_a_loop(call, axis):
    xs = sample(5)
    found = torch.vmap(call, axis)(xs.movedim(0, axis))
    assert torch.equal(found, torch.stack([call(x) for x in xs]))


@fresh_calls
def test_every_way_to_differentiate_agrees(call):
    x = sample()
    expected = torch.autograd.functional.jacobian(call, x)
    for found in (
        torch.autograd.functional.jacobian(call, x, vectorize=True),
        torch.autograd.functional.jacobian(compiled(call), x),
        torch.autograd.functional.jacobian(exported(call, x), x),
        torch.func.jacrev(call)(x),
        torch.func.jacfwd(call)(x).float(),
    ):
        assert torch.equal(found, expected)

    def loss(x):
        return call(x).square().sum()

    assert torch.equal(torch.func.hessian(loss)(x), torch.autograd.functional.hessian(loss, x))
    xs = sample(3)
    each = torch.stack([torch.autograd.functional.jacobian(loss, x) for x in xs])
    assert torch.equal(torch.vmap(torch.func.grad(loss))(xs), each)
    assert torch.equal(compiled(torch.func.grad(loss))(xs[0]), each[0])


def test_a_parameter_from_outside_a_transform_keeps_its_gradient():
    w = torch.ones(2, 3, requires_grad=True)
    torch.vmap(lambda x: (x * rs.permute_copy(w, (1, 0))).sum())(
        torch.ones(4, 3, 2)
    ).sum().backward()
    assert w.grad.eq(4).all()
    slopes = torch.vmap(torch.func.grad(lambda x: (x * rs.permute_copy(w, (1, 0))).sum()))
    slopes(torch.ones(4, 3, 2)).sum().backward()
    assert w.grad.eq(8).all()


def test_opcheck():
    ops, x, z = torch.ops.restride, sample(), torch.tensor([1j, 2])
    moves = ([2, 0, 1, 0], "float64,complex64", [2.0, 0.0, 0.0, 1.0], [0, 1])
    tracked = [x.clone().requires_grad_(), z.clone().requires_grad_()]
    out = [torch.ones(4, 2, 3).double(), z.clone()]
    plan, one = BLOCKS._planned.text, [1.0, 0.0]
    for op, arguments in (
        (ops.permute, ([x, z], *moves)),
        (ops.permute, (tracked, *moves)),
        (ops.permute_into, (out, [x, z], one * 2, *moves)),
        (ops.blocks, (tracked[0], plan, False, [15], one, False)),
        (ops.blocks, (tracked[0], plan, True, [18], one, False)),
        (ops.blocks_into, (torch.ones(16), x, plan, one, one, False)),
    ):
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_one_graph_serves_every_batch_size():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def heads(x):
        return rs.rearrange(x, "b t (h d) -> (b h) t d", h=2, t=x.shape[1])

    run = compiled(heads, backend=backend, dynamic=True)
    for b, t in [(3, 5), (4, 7), (9, 6)]:
        x = torch.rand(b, t, 8)
        assert_same(run(x), heads(x))
    assert len(graphs) == 1


def test_another_plan_is_compiled_anew():
    run, x = compiled(lambda plan, x: plan(x)), torch.arange(4.0).reshape(2, 2)
    for perm in [(0, 1), (1, 0)]:
        assert torch.equal(run(rs.Plan(x, perm), x), x.permute(perm))


def test_a_bound_plan_and_a_models_parameters_go_into_a_graph():
    model, x, y = torch.nn.Linear(2, 3), sample(), torch.zeros(4, 3, 2)
    shadows = [torch.zeros_like(p, dtype=torch.bfloat16) for p in model.parameters()]
    bound = rs.Plan(x, (2, 1, 0)).bind(x, y)

    @compiled
    @torch.no_grad()
    def step():
        rs.foreach_copy(shadows, model.parameters())
        bound(2)

    step()
    assert torch.equal(shadows[0], model.weight.bfloat16()) and torch.equal(
        y, 2 * x.permute(2, 1, 0)
    )


def test_what_no_graph_can_hold_runs_eagerly():
    @torch.compile(backend="aot_eager")
    def mixed(x, alpha):
        return rs.permute_copy(x, (1, 0), alpha=alpha), rs.permute_copy(np.ones((2, 3)), (1, 0))

    y, array = mixed(torch.ones(2, 3), torch.tensor(2.0))
    assert y.eq(2).all() and array.shape == y.shape == (3, 2)


def test_a_plan_can_be_made_before_its_tensors_have_memory():
    x = sample().mT
    plan = rs.Plan(torch.empty_like(x, device="meta"), (1, 2, 0), dtype="int8")
    assert torch.equal(plan(x), x.permute(1, 2, 0).char())


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: rs.permute_copy(x, (0, 1, 3)), IndexError),
        (lambda x: rs.permute_copy(x, (0, 1, 1)), ValueError),
        (lambda x: rs.permute_copy(x, beta=1), ValueError),
        (lambda x: rs.permute_copy(x.int(), alpha=2), TypeError),
        (lambda x: rs.permute_copy(x, (2, 1, 0), out=x.clone()), ValueError),
        (lambda x: rs.permute_copy(x.requires_grad_(), dtype="int8"), RuntimeError),
        (lambda x: rs.foreach_copy([x.clone()], [x.requires_grad_()]), RuntimeError),
        (lambda x: rs.foreach_copy([x], [x.mT]), ValueError),
        (lambda x: rs.rearrange(x, "a b (c d) -> a b c d", d=3), ValueError),
        (lambda x: rs.rearrange(x, "a b -> b a"), ValueError),
        (lambda x: PLAN([x[:1]]), ValueError),
        (lambda x: BLOCKS(x.double()), ValueError),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_an_operator_refuses_what_an_eager_call_does(call, error, device):
    with pytest.raises(error):
        call(sample().to(device))


def test_a_trace_cannot_write_an_array():
    with pytest.raises(TypeError, match="PyTorch's tensors only"):
        make_fx(lambda x: rs.foreach_copy([np.zeros(2)], [x]))(torch.ones(2))


def test_an_exported_program_loads_in_another_process(tmp_path):
    path = tmp_path / "program.pt2"
    torch.export.save(torch.export.export(Module(FRESH["blocks"]), (sample(),)), path)
    code = f"""
import restride.torch_ops, torch
print(torch.export.load("{path}").module()(torch.ones(2, 3, 4)).tolist())
"""
    assert python(code) == str(FRESH["blocks"](torch.ones(2, 3, 4)).tolist())


def test_a_module_that_holds_a_plan_is_copied():
    assert_same(copy.deepcopy(Module(BLOCKS))(sample()), BLOCKS(sample()))


def test_a_spawned_loader_collates_with_a_partial():
    collate = functools.partial(rs.rearrange, pattern="n h w c -> n c h w", dtype="float16")
    loader = torch.utils.data.DataLoader(
        list(sample(4)), 2, collate_fn=collate, num_workers=1, multiprocessing_context="spawn"
    )
    assert torch.equal(torch.cat(list(loader)), sample(4).permute(0, 3, 1, 2).half())


def test_rounding_and_saturation_reach_a_graph():
    def call(x):
        rounded = rs.permute_copy(x, dtype=torch.int8, scale=0.3, alpha=2, rounding="nearest")
        return rounded, rs.permute_copy(x * 1e4, dtype=torch.float16, saturate=True)

    x = sample()
    rounded, saturated = torch.compile(call, backend="aot_eager", fullgraph=True)(x)
    assert torch.equal(rounded, (x * 0.3 * 2).round().to(torch.int8))
    assert torch.equal(saturated, (x * 1e4).clamp(-65504, 65504).half())


def test_a_scale_takes_no_gradient_and_must_not_change_before_the_backward_pass():
    x, scale = sample().requires_grad_(), torch.full((4,), 2.0)
    with pytest.raises(RuntimeError, match="scale requires a gradient"):
        rs.permute_copy(x, scale=scale.clone().requires_grad_())
    rs.permute_copy(x, scale=scale.numpy()).sum().backward()
    assert torch.equal(x.grad, scale.expand_as(x))
    y = rs.permute_copy(x, scale=scale)
    scale += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_vmap_hides_no_gradient_of_a_scale():
    x, scales = sample(), torch.ones(2, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match="scale for source 0 requires a gradient"):
        torch.vmap(lambda scale: rs.permute_copy(x, scale=scale))(scales)


@pytest.mark.parametrize("dtype", ["f4", ">f8", ml_dtypes.bfloat16])
def test_a_recorded_call_takes_any_array_as_its_scale(dtype):
    x, scale = sample().requires_grad_(), np.arange(4).astype(dtype)[::-1]
    with torch.device("meta"):
        (y,) = rs.batched_permute([x], scale=scale, scale_block=[np.ones(3, int)])
    assert torch.equal(y, x * torch.tensor([3, 2, 1, 0]))


def test_a_tensor_on_meta_among_real_ones_is_refused():
    x, meta = sample(), sample().to("meta")
    for call in (
        lambda: rs.permute_copy(x, scale=meta),
        lambda: rs.permute_copy(x, out=torch.empty_like(x), shift=meta),
        lambda: rs.permute_copy(meta, out=x),
        lambda: rs.batched_permute([x, meta]),
    ):
        with pytest.raises(ValueError, match="is on meta"):
            call()


def test_plans_follow_a_scale_that_moves():
    x, out, scale = sample(), torch.empty(2, 3, 4), torch.ones(4)
    plan = rs.Plan(x, scale=scale)
    bound, compiled = plan.bind(x, out), torch.compile(plan, backend="aot_eager", fullgraph=True)
    for factor in 2.0, 3.0:
        scale.data = torch.full((4,), factor)
        assert all(torch.equal(y, factor * x) for y in (plan(x), bound(), compiled(x)))
