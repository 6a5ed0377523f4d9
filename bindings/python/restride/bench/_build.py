"""Another build of restride, timed in the same rounds. It is called through the C interface, which
every release keeps, and has its own threads."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import c_double, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from ._data import Array, Data
from ._structures import StructureData
from ._timing import Timer, timed

# restride_dtype and RESTRIDE_BYTE_STRIDES of c_api.h.
_DTYPES = {
    "int16": 3,
    "int32": 4,
    "int64": 5,
    "uint8": 6,
    "float16": 12,
    "bfloat16": 13,
    "float32": 14,
    "float64": 15,
    "complex64": 17,
    "complex128": 18,
}
_BYTE_STRIDES = 2


class _View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("device", c_int32 * 2),
        ("flags", c_uint32),
        ("opaque_size", c_int32),
    )


class _Perm(ctypes.Structure):
    _fields_ = (("rank", c_int32), ("axes", ctypes.POINTER(c_int64)))


class _Block(ctypes.Structure):
    _fields_ = (
        ("rank", c_int32),
        ("flags", c_uint32),
        ("shape", ctypes.POINTER(c_int64)),
        ("src_offset", c_int64),
        ("dst_offset", c_int64),
        ("src_strides", ctypes.POINTER(c_int64)),
        ("dst_strides", ctypes.POINTER(c_int64)),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("alpha_count", c_size_t),
        ("alpha", ctypes.POINTER(c_double)),
        ("beta_count", c_size_t),
        ("beta", ctypes.POINTER(c_double)),
        ("stream", c_void_p),
        ("flags", c_uint32),
    )


def _integers(values: Sequence[int]) -> Any:
    return (c_int64 * len(values))(*values)


def _views(arrays: Sequence[Array]) -> Any:
    views = (
        _View(
            x.ctypes.data,
            _DTYPES[x.dtype.name],
            x.ndim,
            _integers(x.shape),
            _integers(x.strides),
            flags=_BYTE_STRIDES,
        )
        for x in arrays
    )
    return (_View * len(arrays))(*views)


class Build:
    def __init__(self, library: Path) -> None:
        """Raises OSError or AttributeError unless `library` is a librestride.so."""
        self._lib = ctypes.PyDLL(str(library.resolve()))
        self._lib.restride_last_error.restype = ctypes.c_char_p
        self._lib.restride_simd.restype = ctypes.c_char_p
        self.name = f"{library.name}, SIMD target {self._lib.restride_simd().decode()}"

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._lib, f"restride_{function}")(*arguments) != 0:
            raise RuntimeError(self._lib.restride_last_error().decode())

    def timer(self, data: Data, threads: int) -> Timer:
        """For a bound plan."""
        case = data.case
        self._call("set_num_threads", threads)
        tensors = c_size_t(len(data.srcs)), _views(data.srcs), _views(data.dsts)
        perm = ctypes.byref(_Perm(len(case.perm), _integers(case.perm)))
        plan = c_void_p()
        self._call("plan_permute", *tensors, c_size_t(1), perm, 0, ctypes.byref(plan))
        alpha, beta = ((c_double * 2)(value, 0) for value in (case.alpha, case.beta))
        options = ctypes.byref(_Options(1, alpha, 1, beta)) if case.scales else None
        return self._bound_timer(plan, tensors, options)

    def blocks_timer(self, data: StructureData, threads: int) -> Timer:
        """The same for blocks."""
        self._call("set_num_threads", threads)
        names = "shape", "src_offset", "dst_offset", "src_strides", "dst_strides"
        blocks = [
            _Block(len(shape), 0, _integers(shape), src, dst, *map(_integers, strides))
            for shape, src, dst, *strides in zip(*map(data.fields.__getitem__, names), strict=True)
        ]
        axes, dtype, plan = data.fields["perm"].tolist(), _DTYPES["float64"], c_void_p()
        perm = ctypes.byref(_Perm(len(axes), _integers(axes)))
        listed = c_size_t(len(blocks)), (_Block * len(blocks))(*blocks)
        self._call("plan_blocks", *listed, dtype, dtype, c_size_t(1), perm, 0, ctypes.byref(plan))
        return self._bound_timer(plan, (c_size_t(1), _views([data.src]), _views([data.dst])), None)

    def _bound_timer(self, plan: c_void_p, tensors: Sequence[object], options: object) -> Timer:
        bound = c_void_p()
        self._call("plan_bind", plan, *tensors, ctypes.byref(bound))
        self._lib.restride_plan_destroy(plan)
        timer = timed(partial(self._lib.restride_bound_plan_run, bound, options))
        weakref.finalize(timer, self._lib.restride_bound_plan_destroy, bound)
        return timer
