"""Reads Python's filters of warnings for the extension."""

import sys
from collections.abc import Iterable
from typing import Any


def is_always_ignored(filters: Iterable[Any], category: type[Warning], message: str) -> bool:
    """Whether these of `warnings.filters` ignore the warning, wherever it comes from."""
    if getattr(sys.flags, "context_aware_warnings", False):
        return False  # The filters in force may be others.
    for action, pattern, base, module, line in filters:
        if not issubclass(category, base) or (pattern and not pattern.match(message)):
            continue
        if action != "ignore":
            return False
        if module is None and line == 0:
            return True
    return False
