"""Reads and allocates PyTorch's tensors for the extension."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .. import _core
from .._description import Description
from .._streams import name_of_torchs_xpu, queues

# The releases whose structs the tests have read.
_TESTED = ("2.13",)

CPU = torch.device("cpu")


def may_read_structs() -> bool:
    setting = os.environ.get("RESTRIDE_TORCH_SHORTCUT", "")
    if setting not in ("", "0", "1"):
        raise ValueError(f"RESTRIDE_TORCH_SHORTCUT is {setting!r}; expected 0 or 1")
    # A nightly has the number of the release that it leads to.
    version = str(torch.__version__).partition("+")[0]
    release, _, patch = version.rpartition(".")
    return setting == "1" if setting else release in _TESTED and patch.isdigit()


def _device_name(device: torch.device) -> str:
    if device.type == "cpu":
        return "cpu"
    if device.type == "cuda":
        return f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"
    if device.type == "xpu":
        return name_of_torchs_xpu(device.index)
    raise ValueError(f"is on the device {device}, which restride cannot address")


def _lack_of_memory(tensor: torch.Tensor) -> str | None:
    """Why only an operator can take this tensor."""
    if isinstance(tensor, (FakeTensor, FunctionalTensor)) or torch._is_functional_tensor(tensor):
        return "is being traced"
    functorch = torch._C._functorch
    if functorch.is_functorch_wrapped_tensor(tensor) or functorch.is_legacy_batchedtensor(tensor):
        return "is inside torch.func or a vectorised backward"
    return "is on the device meta" if tensor.is_meta else None


def needs_operator(tensor: torch.Tensor) -> bool:
    return _lack_of_memory(tensor) is not None or is_tracing()


def describe(tensor: torch.Tensor) -> Description | str:
    """Reads a tensor by PyTorch's methods. A string says why it is for an operator."""
    # No code of the user's may run between the reading of one address and the next.
    with torch._C.DisableTorchFunction():
        reason = _lack_of_memory(tensor)
        return f"{reason}, and has no memory for this call" if reason else _describe(tensor)


def _describe(tensor: torch.Tensor) -> Description:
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
        raise TypeError(f"has no memory of its own: {error}") from None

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


def current_queue(index: int) -> int:
    """The current stream of an xpu device, as a sycl::queue*."""
    return int(torch._C._xpu_getCurrentRawStream(index))


def current_queue_for(tensor: torch.Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return current_queue(tensor.device.index)


# While all of these are false, the extension need not ask is_tracing().
MODE_TESTS = (
    torch._C._is_tracing,
    torch._C._are_functorch_transforms_active,
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
)


def is_tracing() -> bool:
    """Whether a tracer or a transform is at work, which would miss what the extension does."""
    if torch._C._is_tracing() or torch._C._are_functorch_transforms_active():
        return True
    keys = torch._C._TorchDispatchModeKey
    return torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY) is not None or any(
        torch._C._get_dispatch_mode(key) is not None
        for key in (keys.PROXY, keys.FAKE, keys.FUNCTIONAL)
    )


def as_subclass(result: torch.Tensor, source: torch.Tensor) -> Any:
    """What the source's class makes of the result of a function that it does not know."""

    def restride(x: torch.Tensor) -> torch.Tensor:
        return result

    cls = type(source)
    if not torch.overrides.has_torch_function_unary(source):
        return result
    wrapped = cls.__torch_function__(restride, (cls,), (source,), {})
    return result if wrapped is NotImplemented else wrapped


def hold(tensor: torch.Tensor) -> torch.Tensor:
    """An alias that keeps the memory after `tensor.data = ...`, and shares the version counter."""
    with torch._C.DisableTorchFunction():
        if tensor.is_cpu:
            # Lending a storage to NumPy is the one way to make it refuse resize_(), which moves it.
            torch.empty(0, dtype=torch.uint8, device=CPU).set_(tensor.untyped_storage()).numpy()
        return tensor.detach()


def move_blocks(
    planned: _core.Planned,
    back: bool,
    x: torch.Tensor,
    out: torch.Tensor,
    alpha: Sequence[complex],
    beta: Sequence[complex],
    conj: bool,
) -> None:
    """Runs a block plan, or its reverse, on a buffer that may have any strides."""
    buffer = x.resolve_conj().resolve_neg().contiguous()
    # The way back of `conj` takes a group's matrix unconjugated, so the result is conjugated.
    conjugates_last = back and conj and _core.outline_of(planned, 0)[0] == "group"
    if conjugates_last:
        alpha, conj = [each.conjugate() for each in alpha], False
    scalars = [each[0] if len(each) == 1 else each for each in (alpha, beta)]
    plan = _core.reverse_of(planned) if back else planned
    _core.run_blocks_quietly(plan, buffer, out, scalars[0], scalars[1], conj)
    if conjugates_last:
        out.conj_physical_()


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
    if device.type == "xpu" and stream not in (0, current_queue(device.index)):
        if not getattr(queues.get(stream), "is_in_order", True):
            raise ValueError(
                "stream is a SYCL queue that is out of order, on which PyTorch makes no tensor; "
                "pass a queue that is in order, or out="
            )
        on_stream = torch.xpu.stream(torch.xpu.get_stream_from_external(stream, device))
    with on_stream:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
        if zeroed:
            tensor.untyped_storage().fill_(0)
    if device.type == "xpu" and stream == 0:  # PyTorch cannot name restride's own queue.
        torch.xpu.current_stream(device).synchronize()
    return tensor


def _increment_each(tensors: Sequence[torch.Tensor]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


# From PyTorch 2.5 one call takes them all, and skips inference tensors, which have no version.
increment_versions: Callable[[Sequence[torch.Tensor]], None] = (
    torch._C._increment_version if torch.__version__ >= "2.5" else _increment_each
)
