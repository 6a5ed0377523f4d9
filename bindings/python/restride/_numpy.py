"""The rare questions that the extension has about NumPy's dtypes and arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def extension_dtype(name: str) -> np.dtype[Any] | None:
    """A dtype from ml_dtypes, or None if that is not installed or lacks it."""
    try:
        import ml_dtypes
    except ImportError:
        return None
    return np.dtype(getattr(ml_dtypes, name)) if hasattr(ml_dtypes, name) else None


def _bytes_in_fields(dtype: np.dtype[Any]) -> int:
    return sum(dtype[name].itemsize for name in dtype.names) if dtype.names else dtype.itemsize


def hides_fields(records: NDArray[Any]) -> bool:
    """Whether the gaps in these records may be fields of the array that they are a view of."""
    base, dtype = records.base, records.dtype
    if not isinstance(base, np.ndarray) or _bytes_in_fields(dtype) == dtype.itemsize:
        return False
    if base.dtype.names is not None and base.dtype.itemsize == dtype.itemsize:
        return _bytes_in_fields(base.dtype) > _bytes_in_fields(dtype)
    # The base is raw bytes or larger records, so only the padding of a C struct is taken on trust.
    return dtype != np.dtype([(name, dtype[name]) for name in dtype.names or ()], align=True)


def stacked_dtype(arrays: list[NDArray[Any]]) -> np.dtype[Any] | None:
    """The dtype of numpy.stack(arrays), or None if NumPy has no common one."""
    try:
        return np.result_type(*dict.fromkeys(array.dtype for array in arrays))
    except TypeError:
        return None


def differ_in_byte_order(a: object, b: object) -> bool:
    """For two dtypes that are not equal: whether that is all that sets them apart."""
    if not isinstance(a, np.dtype) or not isinstance(b, np.dtype):
        return False
    return bool(a.newbyteorder("=") == b.newbyteorder("="))


def reorder_bytes(pairs: Iterable[tuple[NDArray[Any], np.dtype[Any]]]) -> None:
    """Converts arrays that hold the bytes of another dtype. One that is named twice, once."""
    distinct = {(x.ctypes.data, x.shape, x.strides): (np.asarray(x), held) for x, held in pairs}
    for array, held in distinct.values():
        array[...] = array.view(held).copy()


def own_meaning(cls: type) -> str | None:
    """What a subclass of ndarray has that a copy of its memory would lose."""
    if cls.__module__.startswith("numpy.ma") or hasattr(cls, "mask"):
        return "with masked values"
    hooks = ("__array_function__", "__array_ufunc__", "__setitem__")
    if any(getattr(cls, hook) is not getattr(np.ndarray, hook) for hook in hooks):
        return "with rules of its own, such as units,"
    return None


def is_array_like(x: object) -> bool:
    names = ("__array__", "__array_interface__", "__array_struct__")
    return not isinstance(x, type) and any(hasattr(type(x), n) or hasattr(x, n) for n in names)


def is_immutable(x: Any, address: int, on_cpu: bool) -> bool:
    """For an array whose DLPack capsule does not say so, as JAX's and Arrow's do not."""
    if type(x).__module__.partition(".")[0] in ("jax", "jaxlib", "tensorflow"):
        return True
    if not on_cpu or hasattr(x, "__setitem__") or not is_array_like(x):
        return False
    try:
        view = np.asarray(x)
    except (RuntimeError, TypeError, ValueError):
        return False
    return view.ctypes.data == address and not view.flags.writeable
