"""Random arrays with every kind of stride, and a plain reference for what a copy should give."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(name) for name in ("float16", "float32", "float64", "complex64", "complex128")]
EXTENSIONS = [
    np.dtype(getattr(ml_dtypes, name))
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
]
NUMBERS = [np.dtype(bool), *INTEGERS, *FLOATS, *EXTENSIONS]
SWAPPED = [dtype.newbyteorder() for dtype in INTEGERS + FLOATS if dtype.itemsize > 1]
RECORDS = [
    np.dtype(spec)
    for spec in ("S3", "U2", ">U2", "V40", "M8[ms]", "m8[s]", np.longdouble, "i1,f4,c16")
] + [np.dtype(ml_dtypes.float8_e3m4), np.dtype(ml_dtypes.int4)]

shapes = st.lists(st.sampled_from([0, 1, 1, 2, 2, 3, 3, 5, 8, 17]), max_size=4).map(tuple)


def perms_for(rank):
    """A permutation, some of whose axes count from the end."""
    wraps = st.lists(st.booleans(), min_size=rank, max_size=rank)
    return st.builds(
        lambda axes, wraps: tuple(a - rank * w for a, w in zip(axes, wraps, strict=True)),
        st.permutations(range(rank)),
        wraps,
    )


def strided(rng, shape, dtype, *, source):
    """Random bytes, in any axis order, with gaps, odd and negative strides, at any address."""
    strides, offset, reach = [0] * len(shape), int(rng.integers(4)), dtype.itemsize
    for axis in rng.permutation(len(shape)):
        if source and rng.random() < 0.1:
            continue
        stride = reach + int(rng.choice([0, 0, 0, 1, dtype.itemsize]))
        span = stride * max(shape[axis] - 1, 0)
        strides[axis] = -stride if rng.random() < 0.25 else stride
        offset += span if strides[axis] < 0 else 0
        reach += span
    memory = rng.integers(256, size=reach + 4, dtype=np.uint8)
    return np.ndarray(shape, dtype, memory, offset, strides)


def fill_with_small_numbers(rng, array):
    """0 to 7, which every dtype but bool holds exactly, so that NumPy's casts are a reference."""
    array[...] = rng.integers(8, size=array.shape).astype(np.float32).astype(array.dtype)
    return array


def bits(array):
    """The bytes of the elements in C order, NaN payloads and all."""
    return array.squeeze().view(f"V{array.itemsize}").tobytes()  # Before 2.4, only up to rank 32.


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert bits(found) == bits(expected)
