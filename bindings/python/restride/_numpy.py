"""The rare questions that the extension has about NumPy's dtypes."""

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
