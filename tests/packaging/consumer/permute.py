"""Permutes a batch with the installed package, checks it, and prints what was loaded as JSON."""

import json
from pathlib import Path

import numpy as np

import restride as rs

xs = [np.arange(n * 67 * 45, dtype=np.float32).reshape(n, 67, 45) for n in (1, 3)]
for x, y in zip(xs, rs.batched_permute(xs, (2, 0, 1)), strict=True):
    assert np.array_equal(y, x.transpose(2, 0, 1))

mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
highway = sorted(path for path in mapped if "libhwy" in path)
print(json.dumps({"package": rs.__file__, "highway": highway, **rs.build_info()}))
