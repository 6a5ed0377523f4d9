"""restride.mpi against NumPy. Every rank runs every test, on the same seeds."""

import itertools
import math
import os
import subprocess

import ml_dtypes
import numpy as np
import pytest
from mpi4py import MPI

import restride as rs
from restride import mpi

COMM = MPI.COMM_WORLD
ROWS = {"src_grid": (COMM.size, 1), "dst_grid": (COMM.size, 1)}


def count_threads():
    return len(os.listdir("/proc/self/task"))


THREADS_AT_START = count_threads()


def grids(ndim):
    every = itertools.product(range(1, COMM.size + 1), repeat=ndim)
    return [grid for grid in every if math.prod(grid) == COMM.size]


def part_of(whole, grid):
    for axis, index in enumerate(np.unravel_index(COMM.rank, grid)):
        whole = np.array_split(whole, grid[axis], axis)[index]
    return whole


def assert_same_bits(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


def numbered(*shape, dtype=np.float32):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


@pytest.mark.parametrize("shape", [(7, 10, 5), (2, 1, 3), (4, 0, 3)])
def test_every_permutation_between_all_grids(shape):
    whole = numbered(*shape)
    cases = list(itertools.product(itertools.permutations(range(3)), grids(3), grids(3)))
    for perm, src_grid, dst_grid in cases if min(shape) > 1 else cases[::7]:
        with mpi.Plan(shape, perm, whole.dtype, src_grid=src_grid, dst_grid=dst_grid) as plan:
            x, expected = part_of(whole, src_grid), part_of(whole.transpose(perm), dst_grid)
            assert_same_bits(whole[plan.src_box], x)
            assert_same_bits(whole.transpose(perm)[plan.dst_box], expected)
            y = plan(x.copy())
            assert y.flags.c_contiguous
            assert_same_bits(y, expected)
            assert_same_bits(plan.inverse()(y), x)


DTYPES = [np.int16, np.int64, np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64]


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_random_casts_and_scalings_have_one_machines_bits():
    for seed in range(60):
        random = np.random.default_rng(seed)
        shape = tuple(random.integers(1, 7, random.integers(1, 6)))
        perm = tuple(random.permutation(len(shape)))
        src_grid, dst_grid = random.choice(grids(len(shape)), 2)
        src_dtype, dtype = random.choice(DTYPES), random.choice(DTYPES[2:])
        scalars = {"alpha": random.choice([1, 0.3]), "beta": random.choice([0, 0, 1, -0.7])}
        whole = random.uniform(-99, 99, shape).astype(src_dtype)
        old = random.uniform(-99, 99, whole.transpose(perm).shape).astype(dtype)
        expected = rs.permute_copy(whole, perm, out=old.copy(), **scalars)

        with mpi.Plan(
            shape,
            perm,
            src_dtype,
            src_grid=src_grid,
            dst_grid=dst_grid,
            dtype=dtype,
            max_scratch_bytes=random.choice([None, 64, 1000]),
        ) as plan:
            out = old[plan.dst_box]
            assert plan(whole[plan.src_box], out=out, **scalars) is out
            assert out.tobytes() == expected[plan.dst_box].tobytes(), f"seed {seed}"


def test_a_narrowing_cast_is_rounded_once():
    whole = np.full((6, 8), 65519.999)
    with mpi.Plan((6, 8), (1, 0), "float64", dtype="float16", **ROWS) as plan:
        assert (plan(whole[plan.src_box]) == 65504).all()
        # Were the cast done before the sum, this would be infinite.
        out = np.full((8, 6), -65504, np.float16)[plan.dst_box]
        plan(whole[plan.src_box], out=out, alpha=2, beta=1.5)
        assert (out == np.float16(2 * 65519.999 - 1.5 * 65504)).all()


def test_beta_zero_does_not_read_the_destination():
    with mpi.Plan((17, 19), (1, 0), "float32", **ROWS) as plan:
        out = np.full((19, 17), np.nan, np.float32)[plan.dst_box]
        assert (plan(np.ones((17, 19), np.float32)[plan.src_box], out=out, alpha=2) == 2).all()


@pytest.mark.parametrize("max_scratch_bytes", [None, 1 << 16])
def test_messages_too_large_for_mpi_to_buffer(max_scratch_bytes):
    whole = numbered(601, 403)
    with mpi.Plan(whole.shape, (1, 0), "float32", max_scratch_bytes=max_scratch_bytes, **ROWS) as p:
        assert_same_bits(p(whole[p.src_box]), whole.T[p.dst_box])


def test_any_strides_and_byte_order():
    whole = numbered(9, 11)
    with mpi.Plan(whole.shape, (-1, 0), "float32", **ROWS) as plan:
        x, expected = whole[plan.src_box], whole.T[plan.dst_box]
        for source in (np.asfortranarray(x), x[::-1].copy()[::-1], x.astype(">f4")):
            assert_same_bits(plan(source), expected)
        assert (plan(np.broadcast_to(np.float32(7), x.shape)) == 7).all()

        wide = np.zeros((len(expected), 18), ">f4")
        plan(x, out=wide[:, ::-2])
        assert (wide[:, ::-2] == expected).all()
        assert not wide[:, ::2].any()


@pytest.mark.parametrize("dtype", ["S3", "datetime64[s]", [("a", "i2"), ("b", "f4")], ">i4"])
def test_plain_data_keeps_its_dtype(dtype):
    whole = numbered(5, 6, dtype=dtype)
    with mpi.Plan(whole.shape, (1, 0), whole.dtype, **ROWS) as plan:
        assert_same_bits(plan(whole[plan.src_box]), whole.T[plan.dst_box])


@pytest.mark.parametrize("max_scratch_bytes", [None, 32])
def test_in_place(max_scratch_bytes):
    whole = numbered(10, 10)
    with mpi.Plan(whole.shape, (1, 0), "float32", max_scratch_bytes=max_scratch_bytes, **ROWS) as p:
        x = whole[p.src_box].copy()
        assert_same_bits(p(x, out=x), whole.T[p.dst_box])


def test_a_restride_tensor_gives_one():
    whole = numbered(5, 6)
    with mpi.Plan(whole.shape, (1, 0), "float32", **ROWS) as plan:
        y = plan(rs.asarray(whole[plan.src_box]))
        assert isinstance(y, rs.Tensor)
        assert_same_bits(y.numpy(), whole.T[plan.dst_box])


def test_a_scalar_on_one_rank():
    with mpi.Plan((), (), "int8", src_grid=(), dst_grid=(), comm=MPI.COMM_SELF) as plan:
        assert plan.src_box == plan.dst_box == ()
        assert_same_bits(plan(np.array(7, np.int8)), np.array(7, np.int8))


def test_a_plan_has_its_own_communicator():
    half = COMM.Split(COMM.rank % 2)
    whole = numbered(6, 7 + COMM.rank % 2)
    grid = (half.size, 1)
    plan = mpi.Plan(whole.shape, (1, 0), "float32", src_grid=grid, dst_grid=grid, comm=half)

    received = np.zeros(1)
    pending = half.Irecv(received, MPI.ANY_SOURCE, MPI.ANY_TAG)
    assert_same_bits(plan(whole[plan.src_box]), whole.T[plan.dst_box])
    half.Send(np.ones(1), half.rank)
    pending.Wait()
    assert received == 1

    half.Free()
    assert_same_bits(plan(whole[plan.src_box]), whole.T[plan.dst_box])
    plan.close()


def test_the_duplicate_is_freed_with_the_last_plan_that_shares_it():
    freed = []
    key = MPI.Comm.Create_keyval(lambda *_: "copy", lambda comm, key, value: freed.append(value))
    comm = COMM.Dup()
    comm.Set_attr(key, "original")
    whole = numbered(4, 5)

    with mpi.Plan(whole.shape, (1, 0), "float32", comm=comm, **ROWS) as plan:
        inverse = plan.inverse()
    plan.close()
    with pytest.raises(ValueError, match="closed"):
        plan(whole[plan.src_box])
    assert_same_bits(inverse(whole.T[plan.dst_box]), whole[plan.src_box])
    assert freed == []
    inverse.close()
    assert freed == ["copy"]
    comm.Free()


@pytest.mark.parametrize("comm", [COMM, MPI.COMM_SELF], ids=["together", "each alone"])
def test_ranks_share_the_cores(comm):
    setting = rs.get_num_threads()
    rs.set_num_threads(64)
    grid = (comm.size, 1)
    with mpi.Plan((2048, 2048), (1, 0), "f4", src_grid=grid, dst_grid=grid, comm=comm) as plan:
        plan(np.zeros((2048, 2048), np.float32)[plan.src_box])
    assert rs.get_num_threads() == 64
    rs.set_num_threads(setting)
    # Threads start when a call first needs them, and stay. Only distributed calls were that large.
    threads = COMM.allreduce(1 + count_threads() - THREADS_AT_START)
    assert threads <= max(os.cpu_count(), COMM.size)


def test_the_extension_links_no_mpi():
    libraries = subprocess.check_output(["ldd", rs._core.__file__], text=True)
    assert "libc.so" in libraries
    assert "libmpi" not in libraries
