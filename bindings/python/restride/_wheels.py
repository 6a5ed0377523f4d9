"""Tells the library where the wheels of the GPUs' vendors may be."""

import os
import sys

from ._core import add_wheel_root


def roots() -> list[bytes]:
    """The folders that Python imports from, but not the current one, which may be anybody's."""
    own = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folders = (entry for entry in (*sys.path, own) if isinstance(entry, str))
    return [os.fsencode(folder) for folder in dict.fromkeys(folders) if os.path.isabs(folder)]


def announce() -> None:
    for root in roots():
        add_wheel_root(root)
