"""restride_view_from_dlpack, on DLTensors that a real producer made."""

import ctypes
from ctypes import c_char_p, c_int32, c_int64, c_void_p

import numpy as np
import pytest
from outside import BUILD

library = ctypes.CDLL(str(BUILD / "librestride.so"))
library.restride_last_error.restype = c_char_p
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# Where DLTensor's fields are, and the view's as 32-bit words.
DEVICE_TYPE, DEVICE_ID, CODE, BITS, LANES, BYTE_OFFSET = 8, 12, 20, 21, 22, 40
DTYPE, DEVICE_KIND, DEVICE_INDEX = 2, 8, 9
OK, ERROR_VALUE, ERROR_TYPE = 0, 2, 3


def view_of(array, changes=None):
    """The status and the view for `array`, after `changes` to the bytes of its DLTensor."""
    capsule = array.__dlpack__()
    tensor = ctypes.create_string_buffer(48)
    ctypes.memmove(tensor, capsule_pointer(capsule, b"dltensor"), 48)
    for offset, byte in (changes or {}).items():
        tensor[offset] = byte
    view = (c_int32 * 12)()
    view.owner = capsule
    return library.restride_view_from_dlpack(tensor, view), view


def copied(src, changes=None):
    dst = np.zeros(src.shape, np.complex128)
    (_, source), (_, destination) = view_of(src, changes), view_of(dst)
    status = library.restride_batched_copy(c_int64(1), source, destination, None)
    assert status == OK, library.restride_last_error()
    return dst


@pytest.mark.parametrize("dtype", "?bhiqBHIQefdFD")
def test_reads_each_dtype_with_its_strides(dtype):
    x = np.arange(-12, 12).astype(dtype).reshape(4, 6)[::-1, 1::2].T
    assert np.array_equal(copied(x), x.astype(np.complex128))


def test_adds_the_byte_offset():
    assert copied(np.arange(4, dtype=np.int32)[:2], {BYTE_OFFSET: 8}).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("code", "bits", "dtype"), [(10, 8, 10), (12, 8, 11), (4, 16, 13), (5, 32, 16)]
)
def test_knows_the_dtypes_that_numpy_lacks(code, bits, dtype):
    status, view = view_of(np.zeros(1), {CODE: code, BITS: bits})
    assert (status, view[DTYPE]) == (OK, dtype)


@pytest.mark.parametrize(
    ("device_type", "device"), [(2, (1, 5)), (13, (1, 5)), (10, (2, 5)), (3, (0, 0)), (11, (0, 0))]
)
def test_knows_devices_and_takes_pinned_memory_as_the_cpus(device_type, device):
    status, view = view_of(np.zeros(1), {DEVICE_TYPE: device_type, DEVICE_ID: 5})
    assert (status, (view[DEVICE_KIND], view[DEVICE_INDEX])) == (OK, device)


@pytest.mark.parametrize(
    ("changes", "status"),
    [({LANES: 4}, ERROR_TYPE), ({BITS: 4}, ERROR_TYPE), ({DEVICE_TYPE: 4}, ERROR_VALUE)],
)
def test_refuses_what_it_cannot_address(changes, status):
    assert view_of(np.zeros(1), changes)[0] == status
    assert b"DLPack" in library.restride_last_error()
