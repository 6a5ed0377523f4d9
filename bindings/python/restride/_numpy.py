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
    """Whether the gaps in these records are fields of the array that they are a view of."""
    base = records.base
    return (
        isinstance(base, np.ndarray)
        and base.dtype.names is not None
        and base.dtype.itemsize == records.dtype.itemsize
        and _bytes_in_fields(base.dtype) > _bytes_in_fields(records.dtype)
    )
