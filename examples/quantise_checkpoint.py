"""Converts all matrices of a float32 checkpoint to transposed, block-scaled float8, and back.

GPT-2 stores its matrices as (in, out), and float8 kernels want (out, in), with a scale for each
128 x 128 block. Each way is one call. Needs `pip install safetensors ml_dtypes`.

    python examples/quantise_checkpoint.py model.safetensors
"""

import argparse
import sys
import timeit
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

import restride as rs

Array = NDArray[Any]
SIDE = 128
BLOCK = (SIDE, SIDE)
LARGEST = 448  # Of float8_e4m3fn.


def steps_of(matrix: Array) -> Array:
    """For each block, what a float8 of 1 stands for. Blocks at the far edges may be smaller."""
    largest = np.abs(matrix)
    for axis, extent in enumerate(matrix.shape):
        largest = np.maximum.reduceat(largest, range(0, extent, SIDE), axis)
    return np.where(largest > 0, largest / LARGEST, 1).astype(np.float32)


def spread(cells: Array, like: Array) -> Array:
    return cells.repeat(SIDE, 0).repeat(SIDE, 1)[: like.shape[0], : like.shape[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path, help="a .safetensors file, such as GPT-2's")
    checkpoint = parser.parse_args().checkpoint
    try:
        tensors = safetensors.numpy.load_file(checkpoint)
    except (OSError, safetensors.SafetensorError) as error:
        sys.exit(f"cannot read {checkpoint}: {error}")
    weights = [w for w in tensors.values() if w.ndim == 2 and w.size and w.dtype == np.float32]
    if not weights:
        sys.exit(f"{checkpoint} has no float32 matrices")

    # A scale goes with the result, which on the way there is transposed.
    steps = [steps_of(w) for w in weights]
    inverses = [1 / step.T for step in steps]
    there = rs.Plan(weights, (1, 0), dtype="float8_e4m3fn", scale=inverses, scale_block=BLOCK)
    small = there(weights)
    back = rs.Plan(small, (1, 0), dtype="float32", scale=steps, scale_block=BLOCK)
    restored = back(small)

    def there_with_numpy() -> list[Array]:
        pairs = zip(weights, inverses, strict=True)
        return [(w.T * spread(s, w.T)).astype(ml_dtypes.float8_e4m3fn, order="C") for w, s in pairs]

    def back_with_numpy() -> list[Array]:
        pairs = zip(small, steps, strict=True)
        return [q.T.astype(np.float32, order="C") * spread(s, q.T) for q, s in pairs]

    count = sum(w.size for w in weights)
    threads = rs.get_num_threads()
    print(f"{len(weights)} matrices, {count / 1e6:.1f} million weights, {threads} thread(s).")
    for title, run, found, with_numpy in (
        ("To float8", there.bind(weights, small), small, there_with_numpy),
        ("And back", back.bind(small, restored), restored, back_with_numpy),
    ):
        start = timeit.default_timer()
        expected = with_numpy()
        slow = timeit.default_timer() - start
        if any(a.tobytes() != b.tobytes() for a, b in zip(found, expected, strict=True)):
            sys.exit("the results differ from NumPy's")
        fast = min(timeit.repeat(run, number=1, repeat=7))
        print(f"{title}: {fast * 1e3:.1f} ms; NumPy gives the same bits in {slow * 1e3:.0f} ms.")
    errors = [
        np.linalg.norm(a - w) / np.linalg.norm(w)
        for a, w in zip(restored, weights, strict=True)
        if w.any()
    ]
    print(f"The relative error of a matrix is {max(errors, default=0):.1%} at most.")


if __name__ == "__main__":
    main()
