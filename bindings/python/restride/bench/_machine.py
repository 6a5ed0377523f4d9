"""Facts about the machine: for sizing the sweep, and so that a result names its hardware."""

import platform
import re
from functools import cache
from pathlib import Path

_USUAL_CACHE = 32 << 20  # Where the system does not say.


@cache
def cache_bytes() -> int:
    """The size of the last cache that one core can use."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [re.fullmatch(r"(\d+)K\s*", file.read_text()) for file in files]
    return max((int(size[1]) << 10 for size in sizes if size), default=_USUAL_CACHE)


def cpu_name() -> str:
    file = Path("/proc/cpuinfo")
    name = re.search(r"^model name\s*: (.+)", file.read_text() if file.exists() else "", re.M)
    return name[1] if name else platform.processor() or platform.machine()
