"""A part of more than 2 GiB, which MPI's int cannot count, goes from one rank to the other."""

import numpy as np
from mpi4py import MPI

from restride import mpi


def test_a_part_that_travels_from_tensor_to_tensor():
    assert MPI.COMM_WORLD.size == 2
    # Rank 0 has the one row, and keeps half of it. A period of 251 shows any misplaced piece.
    length = 2 * (2**31 + 12345)
    period = np.tile(np.arange(251, dtype=np.uint8), 1 << 16)

    def chunks(array):
        return (array[at : at + len(period)] for at in range(0, len(array), len(period)))

    with mpi.Plan((1, length), (1, 0), "uint8", src_grid=(2, 1), dst_grid=(2, 1)) as plan:
        x = np.empty((1 - MPI.COMM_WORLD.rank, length), np.uint8)
        for chunk in chunks(x.reshape(-1)):
            chunk[:] = period[: len(chunk)]
        y = plan(x)
        assert y.shape == (length // 2, 1)
        expected = np.roll(period, -plan.dst_box[0].start)
        assert all(np.array_equal(chunk, expected[: len(chunk)]) for chunk in chunks(y[:, 0]))


def test_a_part_that_is_packed_and_unpacked():
    # Neither a broadcast source nor a destination with padded rows lies as the wire does.
    rows, row = 2**31 // 251 + 99, np.arange(251, dtype=np.uint8)
    shape = (1, 2 * rows, 251)
    with mpi.Plan(shape, (1, 0, 2), "uint8", src_grid=(2, 1, 1), dst_grid=(2, 1, 1)) as plan:
        padded = np.zeros((rows, 1, 252), np.uint8)
        plan(np.broadcast_to(row, shape)[plan.src_box], out=padded[..., :251])
    expected = np.append(row, np.uint8(0))
    assert all((chunk == expected).all() for chunk in np.array_split(padded, 100))
