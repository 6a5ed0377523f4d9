"""Reads and allocates PyTorch's tensors for the extension. Imported only once one has arrived."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from ._description import Description

CPU = torch.device("cpu")


def _device_name(device: torch.device) -> str:
    if device.type == "cpu":
        return "cpu"
    if device.type == "cuda":
        return f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"
    raise ValueError(f"is on the device {device}, which restride cannot address")


def describe(tensor: torch.Tensor) -> Description:
    """Reads a tensor by PyTorch's methods, and refuses those that are not plain strided memory."""
    if tensor.layout is not torch.strided:
        raise TypeError(f"has the layout {tensor.layout}; expected a dense tensor")
    if tensor.is_nested or tensor.is_quantized:
        raise TypeError(
            f"is {'nested' if tensor.is_nested else 'quantized'}; expected plain values"
        )
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"is a {type(tensor).__name__}, whose values restride cannot address")
    device = _device_name(tensor.device)
    try:
        address, capacity = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError as error:
        raise TypeError(f"has no memory of its own, as under torch.func: {error}") from None

    size, shape, strides = tensor.element_size(), tensor.shape, tensor.stride()
    last = tensor.storage_offset() + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))
    if tensor.numel() and (address == 0 or (last + 1) * size > capacity):
        raise ValueError(
            f"needs {(last + 1) * size} bytes, but its storage has {capacity if address else 0}"
        )
    byte_strides = [stride * size for stride in strides]
    return Description(
        address, shape, byte_strides, tensor.dtype, device, tensor.is_conj(), tensor.is_neg()
    )


def current_stream(index: int) -> int:
    # The first is what PyTorch's own compiler calls, and builds no Stream object.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(index) if raw else torch.cuda.current_stream(index).cuda_stream)


def is_tracing() -> bool:
    """Whether a tracer is recording, which would see a result allocated but never filled."""
    if torch._C._is_tracing():
        return True
    if torch._C._len_torch_dispatch_stack() == 0:
        return False
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def allocate(
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: torch.dtype,
    device: torch.device,
    stream: int,
    zeroed: bool,
) -> torch.Tensor:
    """A dense tensor. PyTorch reuses memory in the order of the stream that it was taken on."""
    on_stream: Any = nullcontext()
    if device.type == "cuda" and current_stream(device.index) != stream:
        cuda = torch.cuda
        chosen = cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
        on_stream = cuda.stream(chosen)
    with on_stream:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
        if zeroed:
            tensor.untyped_storage().fill_(0)
    return tensor


def _increment_each(tensors: Sequence[torch.Tensor]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


# From PyTorch 2.5 one call takes them all, and skips inference tensors, which have no version.
increment_versions: Callable[[Sequence[torch.Tensor]], None] = (
    torch._C._increment_version if torch.__version__ >= "2.5" else _increment_each
)
