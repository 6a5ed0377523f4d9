"""PyTorch's side of asarray, rearrange and contiguous. Imported only once a tensor has arrived."""

from collections.abc import Callable

import torch

from ._autograd import Map, Tensors, _with_memory, record

# From the extension: runs its copies at some positions of the list, on the tensors given for them.
Moves = Callable[[list[int], Tensors], Tensors]


def hold(tensor: torch.Tensor) -> torch.Tensor:
    """An alias that keeps the memory after `tensor.data = ...`, and shares the version counter."""
    if tensor.device.type == "cpu":
        # Lending a storage to NumPy is the one way to make it refuse resize_(), which moves it.
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage()).numpy()
    return tensor.detach()


def _as_map(moves: Moves, tracked: list[int]) -> Map:
    def apply(xs: Tensors) -> Tensors:
        live = {i: _with_memory(x) for i, x in zip(tracked, xs, strict=True) if x is not None}
        ys = dict(zip(live, moves(list(live), list(live.values())), strict=True))
        return [ys.get(i) for i in tracked]

    return apply


def record_each(xs: Tensors, ys: Tensors, tracked: list[int], there: Moves, back: Moves) -> Tensors:
    """Puts ys = there(xs), which has run, into the graph at the positions `tracked`."""
    inputs, outputs = [xs[i] for i in tracked], [ys[i] for i in tracked]
    recorded = record(_as_map(there, tracked), _as_map(back, tracked), inputs, lambda _: outputs)
    for i, y in zip(tracked, recorded, strict=True):
        ys[i] = y
    return ys


def record_stacked(
    xs: Tensors, y: torch.Tensor, tracked: list[int], there: Moves, back: Moves
) -> torch.Tensor:
    """The same for y = there(stack(xs))."""
    shape, stack_dtype, device = (len(xs), *xs[0].shape), y.dtype, y.device
    dtypes = [xs[i].dtype for i in tracked]

    def converted(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return (x.real if x.is_complex() and not dtype.is_complex else x).to(dtype)

    # Only second derivatives and tangents come this way.
    def forward(parts: Tensors) -> Tensors:
        stack = torch.zeros(shape, dtype=stack_dtype, device=device)
        for i, part in zip(tracked, parts, strict=True):
            if part is not None:
                stack[i] = converted(_with_memory(part), stack_dtype)
        return there([0], [stack])

    def adjoint(grads: Tensors) -> Tensors:
        (stack,) = back([0], [_with_memory(grads[0])])
        return [converted(stack[i], dtype) for i, dtype in zip(tracked, dtypes, strict=True)]

    result: torch.Tensor = record(forward, adjoint, [xs[i] for i in tracked], lambda _: [y])[0]
    return result
