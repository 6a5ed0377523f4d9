"""Stand-ins for other libraries' tensors: DLPack producers over NumPy's memory."""

import ctypes

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# Where the fields of a versioned export lie, and their types.
FIELDS = {
    "major": (0, ctypes.c_uint32),
    "flags": (24, ctypes.c_uint64),
    "data": (32, ctypes.c_uint64),
    "device_type": (40, ctypes.c_int32),
    "device_index": (44, ctypes.c_int32),
    "rank": (48, ctypes.c_int32),
    "code": (52, ctypes.c_uint8),
    "bits": (53, ctypes.c_uint8),
    "lanes": (54, ctypes.c_uint16),
    "strides": (64, ctypes.c_uint64),
    "byte_offset": (72, ctypes.c_uint64),
}

# No machine has this many GPUs, so a call fails before it touches the stand-in's memory.
ABSENT = 999


class Producer:
    """Exports an array with some fields replaced, and notes the streams that it is asked for."""

    def __init__(self, array, **fields):
        self.array, self.fields, self.streams = array, fields, []

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version, copy=copy)
        export = _pointer_in(capsule, b"dltensor_versioned")
        for name, value in self.fields.items():
            offset, ctype = FIELDS[name]
            ctype.from_address(export + offset).value = value
        return capsule


class LegacyProducer:
    """From before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()
