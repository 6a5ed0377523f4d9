"""Converts all convolution weights of a safetensors checkpoint from OIHW to HWIO, in one call.

OIHW is PyTorch's order, and HWIO that of TensorFlow and JAX. Needs `pip install safetensors`.

    python examples/oihw_to_hwio.py model.safetensors
"""

import argparse
import math
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

import restride as rs

OIHW_TO_HWIO = (2, 3, 1, 0)


def convolution_weights(checkpoint: Path) -> list[NDArray[Any]]:
    """A permute only moves bits, so unsigned integers of the same width stand for every dtype.
    That covers those that NumPy lacks, such as bfloat16 and float8."""
    tensors = safetensors.deserialize(checkpoint.read_bytes())  # type: ignore[no-untyped-call]
    weights = []
    for name, tensor in tensors:
        shape, data = tensor["shape"], tensor["data"]
        if len(shape) == 4 and name.endswith("weight") and data:
            width = len(data) // math.prod(shape)
            if width == 0:
                sys.exit(f"{name} is {tensor['dtype']}, whose elements are smaller than a byte")
            weights.append(np.frombuffer(data, f"u{width}").reshape(shape))
    return weights


def compare(title: str, ours: Callable[[], object], numpy: Callable[[], object]) -> None:
    rounds = [[timeit.timeit(call, number=1) for call in (ours, numpy)] for _ in range(7)]
    fast, slow = np.min(rounds, axis=0) * 1e3
    print(f"{title}: restride {fast:.2f} ms, NumPy {slow:.2f} ms, a ratio of {slow / fast:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path, help="a .safetensors file")
    checkpoint = parser.parse_args().checkpoint
    try:
        oihw = convolution_weights(checkpoint)
    except (OSError, safetensors.SafetensorError) as error:
        sys.exit(f"cannot read {checkpoint}: {error}")
    if not oihw:
        sys.exit(f"{checkpoint} has no convolution weights: no tensor of rank 4 named *weight")

    hwio = rs.batched_permute(oihw, OIHW_TO_HWIO)

    def with_numpy() -> list[NDArray[Any]]:
        return [w.transpose(OIHW_TO_HWIO).copy() for w in oihw]

    def with_numpy_in_place() -> None:
        for out, w in zip(hwio, oihw, strict=True):
            np.copyto(out, w.transpose(OIHW_TO_HWIO))

    if not all(map(np.array_equal, hwio, with_numpy())):
        sys.exit("the results differ from NumPy's")
    size = sum(w.nbytes for w in oihw) / 2**20
    print(f"Converted {len(oihw)} weights, {size:.1f} MiB; every bit equals NumPy's.")
    print(f"Best of 7, with restride on {rs.get_num_threads()} thread(s) and NumPy on one:")
    compare("  into new arrays", lambda: rs.batched_permute(oihw, OIHW_TO_HWIO), with_numpy)
    compare(
        "  into existing arrays",
        lambda: rs.batched_permute(oihw, OIHW_TO_HWIO, out=hwio),
        with_numpy_in_place,
    )


if __name__ == "__main__":
    main()
