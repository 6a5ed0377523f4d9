"""How callers describe the blocks and groups of block-sparse data."""

from collections.abc import Iterable, Sequence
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


class Group(NamedTuple):
    """Blocks of one shape, where `dst[i]` is the sum of `coefficients[i, j] * permute(src[j])`.

    The matrix has a row for each destination, and may be complex. The other fields are as in
    `Block`. Strides are one row for all the group's blocks, or one for each.

    >>> group = rs.Group((2,), [0, 2], [0, 2], [[1, 1], [1, -1]])
    >>> rs.Plan.from_groups([group], None, "float64")(np.array([1.0, 2, 10, 20])).tolist()
    [11.0, 22.0, -9.0, -18.0]
    """

    shape: ArrayLike
    src_offsets: ArrayLike
    dst_offsets: ArrayLike
    coefficients: ArrayLike
    src_strides: ArrayLike | None = None
    dst_strides: ArrayLike | None = None


def _integers(name: str, field: Any) -> NDArray[np.int64]:
    array = np.asarray(() if field is None and name.endswith("strides") else field)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} takes integers only; found {array.dtype}")
    if array.size and array.dtype.kind == "u" and array.max() > np.iinfo(np.int64).max:
        raise ValueError(f"{name} holds {array.max()}, which overflows 63 bits")
    return array if array.dtype == np.int64 and array.flags.aligned else array.astype(np.int64)


def _matrix(name: str, field: Any) -> NDArray[np.int64]:
    """A field as an int64 matrix, with one row if it serves every block."""
    array = _integers(f"Plan.from_blocks: {name}", field)
    if name.endswith("offset"):
        array = array[..., np.newaxis]
    if array.ndim not in (1, 2):
        raise ValueError(
            f"Plan.from_blocks: {name} has shape {np.shape(field)}; "
            "expected the value of one block, or a row for each"
        )
    return array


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
        axes = fields[name].shape[-1]
        may_be_fused = name == "dst_strides" and 0 < axes <= _MAX_RANK
        if getattr(block, name) is not None and axes != rank and not may_be_fused:
            raise ValueError(f"Plan.from_blocks: {name} has {axes} axes, but shape has {rank}")
    count = next(iter(counts.values()), 1)
    return [
        field if field.ndim == 2 else np.broadcast_to(field, (count, len(field)))
        for field in fields.values()
    ]


def _words_of(group: Group) -> list[bytes]:
    if not isinstance(group, Group):
        raise TypeError(f"expected a restride.Group; found {type(group).__name__}")
    shape, srcs, dsts = (
        np.atleast_1d(_integers(name, getattr(group, name))) for name in Group._fields[:3]
    )
    for name, field in zip(Group._fields, (shape, srcs, dsts), strict=False):
        if field.ndim != 1:
            raise ValueError(f"{name} has shape {field.shape}; expected a list")
    if getattr(group.coefficients, "requires_grad", False):
        raise RuntimeError("coefficients requires a gradient, which is not recorded; detach() it")
    matrix = np.asarray(group.coefficients)
    if matrix.dtype.kind not in "biufc":
        raise TypeError(f"coefficients takes numbers only; found {matrix.dtype}")
    wanted = len(dsts), len(srcs)
    if np.atleast_2d(matrix).shape != wanted and (matrix.size or 0 not in wanted):
        raise ValueError(
            f"coefficients has shape {matrix.shape}, but there are {len(dsts)} destinations and "
            f"{len(srcs)} sources; expected {wanted}"
        )

    def length(count: int) -> bytes:
        return count.to_bytes(8, "little")

    words = []
    for values in shape, srcs, dsts, matrix.astype(np.complex128):
        words += [length(values.size), values.tobytes()]
    for name, count in ("src_strides", len(srcs)), ("dst_strides", len(dsts)):
        given = getattr(group, name)
        rows = np.atleast_2d(_integers(name, given))
        is_short = given is not None and count and shape.size and not rows.size
        if rows.ndim != 2 or len(rows) not in (1, count) or is_short:
            raise ValueError(
                f"{name} has shape {np.shape(given)}; expected one row, or {count}, with a stride "
                "for each axis"
            )
        words.append(length(len(rows)))
        for row in rows:
            words += [length(row.size), row.tobytes()]
    return words


def words_of(groups: Group | Iterable[Group]) -> bytes:
    """Each field in turn, as its length and its values: int64, or complex128 for the matrix.

    Strides are the number of rows, and then each in that way. This is a stored format."""
    words = []
    for i, group in enumerate([groups] if isinstance(groups, Group) else groups):
        try:
            words += _words_of(group)
        except (TypeError, ValueError, RuntimeError) as error:
            kind = next(k for k in (TypeError, ValueError, RuntimeError) if isinstance(error, k))
            raise kind(f"Plan.from_groups: groups[{i}]: {error}") from None
    return b"".join(words)


def _is_nested(perm: Any) -> bool:
    if not isinstance(perm, (tuple, list)) or not perm or type(perm[0]) is int:
        return False
    return np.ndim(perm[0]) == 1


def split_perm(perm: Any, count: int, ranks: Sequence[tuple[int, int]]) -> tuple[Any, Any]:
    """For a `perm` of sequences: its plain permutations, and how many axes are fused, or None.

    `ranks` has the lengths of shape and dst_strides for the first few of `count` blocks."""

    def split(groups: Any) -> tuple[Any, Any]:
        if not _is_nested(groups):
            return groups, None
        return [axis for group in groups for axis in group], [len(group) for group in groups]

    if any(map(_is_nested, perm)):
        perms, fused = zip(*map(split, perm), strict=True)
        return perms, fused
    if len(perm) > _MAX_RANK or any(np.ndim(each) != 1 for each in perm):
        return perm, None
    is_one_for_each = len(perm) == count and all(
        len(each) == rank and strides in (0, rank)
        for each, (rank, strides) in zip(perm, ranks, strict=True)
    )
    if is_one_for_each or (ranks and sum(map(len, perm)) != ranks[0][0]):
        return perm, None
    return split(list(perm))
