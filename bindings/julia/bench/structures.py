"""Prints the benchmark's block structures for blocks.jl, in Julia's order of axes.

A structure is a line with its name, its two lengths and its permutation, and a line for each block:
its size, its two offsets, and its strides on both sides.
"""

import sys
from pathlib import Path

import numpy as np

for path in sorted(Path(sys.argv[1]).glob("*.npz")):
    with np.load(path) as file:
        perm = len(file["perm"]) - file["perm"][::-1]
        print(path.stem, file["src_size"], file["dst_size"], *perm)
        offsets = np.stack([file["src_offset"], file["dst_offset"]], axis=1)
        shape, *strides = (file[name][:, ::-1] for name in ("shape", "src_strides", "dst_strides"))
        np.savetxt(sys.stdout, np.hstack([shape, offsets, *strides]), "%d")
