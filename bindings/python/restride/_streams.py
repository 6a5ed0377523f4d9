"""The native handles of the frameworks' stream objects."""

from typing import Any


def handle_of(stream: Any) -> Any:
    """The CUstream, hipStream_t or cl_command_queue as an integer; None if this is no stream."""
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return (protocol() if callable(protocol) else protocol)[1]
    # PyTorch's name, and CuPy's.
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return getattr(stream, name)
    return stream.__index__() if hasattr(stream, "__index__") else None
