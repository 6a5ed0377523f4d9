"""A 3-D FFT over a grid of ranks, checked against numpy.fft.

    mpirun -n 4 python examples/mpi/fft3d.py

Each rank holds a pencil: all of the last axis, and a part of the other two. It transforms that
axis on its own, and a distributed permute then brings the next axis into last place.
"""

from __future__ import annotations

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from restride import mpi

Complex = NDArray[np.complex128]


class PencilFFT:
    """Transforms a field with axes (x, y, z) into a spectrum with axes (y, z, x), and back."""

    def __init__(self, shape: tuple[int, int, int], comm: MPI.Intracomm) -> None:
        nx, ny, nz = shape
        grid = (*MPI.Compute_dims(comm.size, 2), 1)

        def plan(shape: tuple[int, ...], perm: tuple[int, ...]) -> mpi.Plan:
            return mpi.Plan(shape, perm, "complex128", src_grid=grid, dst_grid=grid, comm=comm)

        # The first exchanges within the grid's rows, and the second within its columns.
        self.steps = [plan((nx, ny, nz), (0, 2, 1)), plan((nx, nz, ny), (2, 1, 0))]
        self.steps_back = [step.inverse() for step in reversed(self.steps)]
        self.field_box = self.steps[0].src_box
        self.spectrum_box = self.steps[-1].dst_box

    def forward(self, pencil: Complex) -> Complex:
        for step in self.steps:
            pencil = step(np.fft.fft(pencil))
        return np.fft.fft(pencil)

    def backward(self, pencil: Complex) -> Complex:
        for step in self.steps_back:
            pencil = step(np.fft.ifft(pencil))
        return np.fft.ifft(pencil)

    def close(self) -> None:
        for step in self.steps + self.steps_back:
            step.close()


def main() -> None:
    comm = MPI.COMM_WORLD
    shape = (45, 64, 50)
    # Only for the check does every rank hold the whole field.
    random = np.random.default_rng(0)
    field = random.standard_normal(shape) + 1j * random.standard_normal(shape)

    fft = PencilFFT(shape, comm)
    spectrum = fft.forward(field[fft.field_box])
    restored = fft.backward(spectrum)
    fft.close()

    expected = np.fft.fftn(field).transpose(1, 2, 0)
    np.testing.assert_allclose(spectrum, expected[fft.spectrum_box], rtol=0, atol=1e-10)
    np.testing.assert_allclose(restored, field[fft.field_box], rtol=0, atol=1e-13)
    comm.Barrier()
    if comm.rank == 0:
        print(f"The FFT of {shape} on {comm.size} ranks equals numpy.fft.fftn.")


if __name__ == "__main__":
    main()
