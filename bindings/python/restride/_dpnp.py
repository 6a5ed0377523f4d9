"""Reads and allocates dpnp's arrays for the extension. Imported only once one has arrived."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import dpctl
import numpy as np

from . import _core
from ._description import Description
from ._streams import handle_of_queue, queues


def _usm_array(array: Any) -> Any:
    return array.get_array() if hasattr(array, "get_array") else array


@cache
def _place_of(queue: Any) -> tuple[str, int]:
    """The device's name, and the queue's handle."""
    handle = handle_of_queue(queue)
    return _core.device_of_queue(handle), handle


def describe(array: Any) -> Description:
    # Its __sycl_usm_array_interface__ would wait for the queue.
    usm = _usm_array(array)
    device, queue = _place_of(usm.sycl_queue)
    byte_strides = [stride * usm.itemsize for stride in usm.strides]
    writable = bool(usm.flags.writable)
    return Description(
        usm._pointer, usm.shape, byte_strides, usm.dtype, device, writable=writable, queue=queue
    )


@cache
def _dtype_on(queue: Any, name: str) -> np.dtype[Any] | None:
    device = queue.sycl_device
    names = ["bool", "float32", "complex64"]
    names += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    names += ["float16"] * device.has_aspect_fp16 + [
        "float64",
        "complex128",
    ] * device.has_aspect_fp64
    return np.dtype(name) if name in names else None


def allocate(
    like: Any,
    shape: Sequence[int],
    byte_strides: Sequence[int],
    dtype_name: str,
    stream: int,
    zeroed: bool,
) -> tuple[Any, int] | None:
    """A dense array of the class and kind of memory of `like`, and its address.

    It is on the call's queue, if that is one of dpctl's. None if there is no such dtype there.
    """
    source = _usm_array(like)
    queue = queues.get(stream)
    if not isinstance(queue, dpctl.SyclQueue):
        queue = source.sycl_queue
    dtype = _dtype_on(queue, dtype_name)
    if dtype is None:
        return None
    strides = tuple(stride // dtype.itemsize for stride in byte_strides)
    try:
        memory = source.usm_type
        if zeroed:  # dpctl's memset() would wait with the GIL, which the queue's work may need.
            zeros = source.__array_namespace__().zeros(
                max(math.prod(shape), 1), dtype=dtype, usm_type=memory, sycl_queue=queue
            )
            memory = _usm_array(zeros)
        usm = type(source)(shape, dtype, strides, memory, buffer_ctor_kwargs={"queue": queue})
    except dpctl.memory.USMAllocationError as error:
        raise MemoryError(f"no memory for a result of shape {shape}: {error}") from None
    if zeroed and handle_of_queue(queue) != stream:
        queue.wait()
    return usm if source is like else like._create_from_usm_ndarray(usm), usm._pointer
