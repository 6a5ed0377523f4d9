"""Reads and allocates CuPy's arrays for the extension. Imported only once one has arrived."""

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import cupy

from ._description import Description


def describe(array: Any) -> Description:
    kind = "hip" if cupy.cuda.runtime.is_hip else "cuda"
    # An empty array may have no memory, and then has no device either.
    index = array.device.id if array.device.id >= 0 else cupy.cuda.Device().id
    return Description(array.data.ptr, array.shape, array.strides, array.dtype, f"{kind}:{index}")


def current_stream(index: int) -> int:
    with cupy.cuda.Device(index):
        return int(cupy.cuda.get_current_stream().ptr)


def _external(stream: int) -> Any:
    if stream == 0:
        return cupy.cuda.Stream.null
    # CuPy 14 deprecates ExternalStream for this.
    if hasattr(cupy.cuda.Stream, "from_external"):
        return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
    return cupy.cuda.ExternalStream(stream)


def allocate(
    shape: tuple[int, ...],
    byte_strides: tuple[int, ...],
    dtype: object,
    index: int,
    stream: int,
    zeroed: bool,
) -> Any:
    """A dense array. CuPy's pool reuses memory in the order of the stream that it was taken on."""
    with cupy.cuda.Device(index):
        is_current = cupy.cuda.get_current_stream().ptr == stream
        with nullcontext() if is_current else _external(stream):
            array = (cupy.zeros if zeroed else cupy.empty)(shape, dtype)
    if array.size == 0 or array.strides == byte_strides:
        return array
    return cupy.ndarray(shape, dtype, array.data, byte_strides)
