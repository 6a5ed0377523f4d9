"""The native handles of the frameworks' stream objects."""

import sys
from contextlib import suppress
from functools import cache
from typing import Any

from . import _core

# The SYCL queues that have been seen, by their handles. They are never let go, since a tensor
# remembers the handle of its last one. Nor does dpnp let go of those that it has used.
queues: dict[int, Any] = {}


def handle_of(stream: Any) -> Any:
    """The CUstream, hipStream_t or sycl::queue* as an integer; None if this is no stream."""
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return (protocol() if callable(protocol) else protocol)[1]
    # PyTorch's name, and CuPy's.
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return getattr(stream, name)
    if _is_instance(stream, "dpctl", "SyclQueue"):
        return handle_of_queue(stream)
    if _is_instance(stream, "torch.xpu", "Stream"):
        queues[stream.sycl_queue] = stream
        return stream.sycl_queue
    return stream.__index__() if hasattr(stream, "__index__") else None


def _is_instance(stream: object, module: str, name: str) -> bool:
    return isinstance(stream, getattr(sys.modules.get(module), name, ()))


@cache
def handle_of_queue(queue: Any) -> int:
    """One handle for all the dpctl.SyclQueue objects that are equal."""
    handle: int = queue.addressof_ref()
    queues[handle] = queue
    return handle


@cache
def name_of_torchs_xpu(index: int) -> str:
    """PyTorch counts only the devices that it can use, and DLPack and restride count all."""
    return _core.device_of_queue(sys.modules["torch"]._C._xpu_getCurrentRawStream(index))


def wait_for_producer(tensor: Any, index: int) -> None:
    """Waits for the work on a oneAPI tensor that is known only by DLPack.

    dpctl's producers order a queue that they are given. PyTorch's order nothing, but work on its
    current stream. Any other was asked for the default stream, and must have finished by itself.
    """
    torch, dpctl = sys.modules.get("torch"), sys.modules.get("dpctl")
    if torch is not None and torch.xpu.is_initialized():
        for its_index in range(torch.xpu.device_count()):
            if name_of_torchs_xpu(its_index) == f"xpu:{index}":
                torch.xpu.current_stream(its_index).synchronize()
    if dpctl is None or index >= dpctl.get_num_devices():
        return
    queue = _waiting_queue(index)
    for keywords in {"max_version": (1, 0)}, {}:
        with suppress(TypeError):
            tensor.__dlpack__(stream=queue, **keywords)
            break
    queue.wait()


@cache
def _waiting_queue(index: int) -> Any:
    dpctl = sys.modules["dpctl"]
    return dpctl.SyclQueue(dpctl.get_devices()[index], property="in_order")
