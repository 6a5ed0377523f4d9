"""How callers describe the blocks of block-sparse data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MAX_RANK = 64


class Block(NamedTuple):
    """One block in a flat buffer, or many if the fields are arrays with a row for each.

    `shape` is the source's. Offsets and strides count elements. `dst_strides` go with the permuted
    shape, and strides that are None mean C order.

    >>> offsets = np.arange(0, 12, 4)
    >>> three = rs.Block((2, 2), offsets, offsets[::-1])
    >>> rs.Plan.from_blocks(three, (1, 0), "int64")(np.arange(12)).tolist()
    [8, 10, 9, 11, 4, 6, 5, 7, 0, 2, 1, 3]
    """

    shape: ArrayLike
    src_offset: ArrayLike
    dst_offset: ArrayLike
    src_strides: ArrayLike | None = None
    dst_strides: ArrayLike | None = None


def _matrix(name: str, field: Any) -> NDArray[np.int64]:
    """A field as an int64 matrix, with one row if it serves every block."""
    array = np.asarray(() if field is None and name.endswith("strides") else field)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"Plan.from_blocks: {name} takes integers only; found {array.dtype}")
    if array.size and array.dtype.kind == "u" and array.max() > np.iinfo(np.int64).max:
        raise ValueError(f"Plan.from_blocks: {name} holds {array.max()}, which overflows 63 bits")
    if name.endswith("offset"):
        array = array[..., np.newaxis]
    if array.ndim not in (1, 2):
        raise ValueError(
            f"Plan.from_blocks: {name} has shape {np.shape(field)}; "
            "expected the value of one block, or a row for each"
        )
    return np.require(array, np.int64, "A")


def columns_of(block: Block) -> list[NDArray[np.int64]]:
    """The fields as matrices with a row for each block. Absent strides have no columns."""
    fields = {name: _matrix(name, field) for name, field in zip(Block._fields, block, strict=True)}
    counts = {name: len(field) for name, field in fields.items() if field.ndim == 2}
    if len(set(counts.values())) > 1:
        raise ValueError(f"Plan.from_blocks: the fields have different numbers of rows: {counts}")
    rank = fields["shape"].shape[-1]
    if rank > _MAX_RANK:
        raise ValueError(f"Plan.from_blocks: the blocks have rank {rank}; the most is {_MAX_RANK}")
    for name in ("src_strides", "dst_strides"):
        if getattr(block, name) is not None and fields[name].shape[-1] != rank:
            raise ValueError(
                f"Plan.from_blocks: {name} has {fields[name].shape[-1]} axes, but shape has {rank}"
            )
    count = next(iter(counts.values()), 1)
    return [np.broadcast_to(field, (count, field.shape[-1])) for field in fields.values()]
