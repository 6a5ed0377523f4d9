"""Importing this defines the operators in `torch.ops.restride`.

A call that needs them defines them by itself. Import this before you load an exported program.
"""

from ._torch import operators, scaled, sums  # noqa: F401

__all__: list[str] = []
