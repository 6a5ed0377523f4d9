"""The controls of the pretend machine in mock/, for a process that has its driver on the path."""

import ctypes
import os
from pathlib import Path

import restride as rs

DEVICE = os.environ.get("MOCK_DEVICE")


class Counts(ctypes.Structure):
    NAMES = "calls allocations allocated_bytes frees launches waits bytes_to_device bytes_to_host"
    _fields_ = [(name, ctypes.c_int64) for name in NAMES.split()]


def load():
    library = ctypes.CDLL(Path(rs.__file__).parents[2] / "tests/gpu/libmock_machine.so")
    library.mock_counts.restype = ctypes.POINTER(Counts)
    library.mock_new_stream.restype = library.mock_allocate.restype = ctypes.c_void_p
    library.mock_allocate.argtypes = (ctypes.c_size_t,)
    library.mock_broken_rule.restype = ctypes.c_char_p
    return library
