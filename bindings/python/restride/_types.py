"""The types in the public signatures. A tensor is Any, since PyTorch and CuPy are optional."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsComplex, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

Axes: TypeAlias = Sequence[SupportsIndex] | np.ndarray[Any, Any]
Perms: TypeAlias = Axes | Sequence[Axes | None] | None
BlockPerms: TypeAlias = Perms | Sequence[Sequence[Axes]]
Gaps: TypeAlias = Literal["keep", "zero"]
Layout: TypeAlias = Axes | str | None
Shape: TypeAlias = SupportsIndex | Axes
Scalar: TypeAlias = complex | SupportsFloat | SupportsComplex
Scalars: TypeAlias = Scalar | Sequence[Scalar] | np.ndarray[Any, Any]
Flags: TypeAlias = bool | Sequence[bool]
Operand: TypeAlias = Any  # None, a real number or a tensor.
Operands: TypeAlias = Operand | Sequence[Operand]
Rounding: TypeAlias = Literal["trunc", "nearest", "up"]
