"""What the extension needs to know of a tensor that it cannot read by itself."""

from collections.abc import Sequence
from typing import NamedTuple


class Description(NamedTuple):
    """The extension reads the fields by their position."""

    address: int
    shape: Sequence[int]
    byte_strides: Sequence[int]
    dtype: object
    device: str
    conjugated: bool = False
    negated: bool = False
    writable: bool = True
    queue: int = 0
