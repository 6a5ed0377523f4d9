"""One rank is given a bad argument: every rank raises, and none hangs or writes."""

import warnings

import numpy as np
import pytest
from mpi4py import MPI

from restride import mpi

COMM = MPI.COMM_WORLD
IS_CULPRIT = COMM.rank == COMM.size - 1
ROWS = 12 // COMM.size
GOOD = {
    "shape": (12, 12),
    "perm": (1, 0),
    "src_dtype": "float32",
    "src_grid": (COMM.size, 1),
    "dst_grid": (COMM.size, 1),
}
needs_two = pytest.mark.skipif(COMM.size == 1, reason="one rank cannot disagree")


def spoiled(arguments, changes):
    return arguments | changes if IS_CULPRIT else arguments


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"perm": (0, 2)}, IndexError, "axis 2"),
        ({"perm": (0, 0)}, ValueError, "repeats"),
        ({"perm": None}, TypeError, "perm"),
        ({"shape": (12, -1)}, ValueError, "negative"),
        ({"shape": (12, 1.5)}, TypeError, "shape"),
        ({"shape": (2**40, 2**40)}, ValueError, "overflows"),
        ({"src_dtype": object}, TypeError, "object"),
        ({"src_dtype": None}, TypeError, "src_dtype"),
        ({"dtype": "float17"}, TypeError, "float17"),
        ({"src_dtype": "S4", "dtype": "U1"}, TypeError, "convert"),
        ({"src_grid": (COMM.size,)}, ValueError, "src_grid"),
        ({"dst_grid": (COMM.size, 2)}, ValueError, "number of ranks"),
        ({"max_scratch_bytes": 0}, ValueError, "at least 8"),
        ({"max_scratch_bytes": "much"}, TypeError, "max_scratch_bytes"),
    ],
)
def test_a_bad_plan(changes, error, words):
    with pytest.raises(error, match=words) as raised:
        mpi.Plan(**spoiled(GOOD, changes))
    assert str(raised.value).count("mpi.Plan") == 1
    assert IS_CULPRIT or f"on rank {COMM.size - 1}" in str(raised.value)


@needs_two
@pytest.mark.parametrize(
    "changes",
    [
        {"shape": (12, 13)},
        {"perm": (0, 1)},
        {"src_dtype": "int32"},
        {"dtype": "float64"},
        {"dst_grid": (1, COMM.size)},
        {"max_scratch_bytes": 100},
    ],
)
def test_different_plans(changes):
    with pytest.raises(ValueError, match=f"disagree: rank 0 has .*; rank {COMM.size - 1} has"):
        mpi.Plan(**spoiled(GOOD, changes))


@needs_two
def test_different_records_of_one_size():
    with pytest.raises(ValueError, match="disagree"):
        mpi.Plan(**spoiled(GOOD | {"src_dtype": "M8[s]"}, {"src_dtype": "M8[ms]"}))


@pytest.mark.parametrize("found", ["M8[ms]", "int64"])
def test_a_tensor_of_other_records(found):
    with mpi.Plan(**GOOD | {"src_dtype": "M8[s]"}) as plan:
        x = np.zeros((ROWS, 12), found if IS_CULPRIT else "M8[s]")
        with pytest.raises(ValueError, match="x has dtype"):
            plan(x)


def test_other_spellings_of_one_plan_agree():
    same = {"shape": [12, 12], "perm": (-1, 0), "src_dtype": np.float32, "dtype": "float32"}
    with mpi.Plan(**spoiled(GOOD, same)) as plan:
        assert (plan(np.ones((ROWS, 12), np.float32)) == 1).all()


def expect_all_raise(changes, error, words):
    good = {"x": np.ones((ROWS, 12), np.float32), "out": np.full((ROWS, 12), 7, np.float32)}
    with mpi.Plan(**GOOD) as plan:
        with pytest.raises(error, match=words):
            plan(**spoiled(good, changes))
        assert (good["out"] == 7).all()
        assert (plan(**good) == 1).all()


SQUEEZED = np.lib.stride_tricks.as_strided(np.zeros(99, np.float32), (ROWS, 12), (4, 4))


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"x": np.ones((ROWS, 11), np.float32)}, ValueError, "x has shape"),
        ({"x": np.ones((ROWS, 12))}, ValueError, "x has dtype float64"),
        ({"x": "text"}, TypeError, "x has the type"),
        ({"x": None}, TypeError, "x has the type"),
        ({"x": np.ma.ones((ROWS, 12), np.float32)}, TypeError, "masked"),
        ({"out": np.ones((ROWS + 1, 12), np.float32)}, ValueError, "out has shape"),
        ({"out": np.frombuffer(bytes(ROWS * 48), "f4").reshape(ROWS, 12)}, ValueError, "read-only"),
        ({"out": SQUEEZED}, ValueError, "overlaps itself"),
        ({"out": None, "beta": 1}, ValueError, "beta"),
        ({"alpha": "twice"}, TypeError, "alpha"),
        ({"alpha": [1, 2]}, ValueError, "alpha"),
        ({"alpha": 1j}, TypeError, "complex"),
    ],
)
def test_a_bad_call(changes, error, words):
    expect_all_raise(changes, error, words)


@needs_two
@pytest.mark.parametrize("changes", [{"alpha": 2}, {"beta": 1}])
def test_different_scalars(changes):
    expect_all_raise(changes, ValueError, "disagree")


@needs_two
def test_a_plan_on_one_rank_and_its_inverse_on_another():
    with mpi.Plan(**GOOD, dtype="int32") as plan, pytest.raises(ValueError, match="disagree"):
        if IS_CULPRIT:
            plan.inverse()(np.ones((ROWS, 12), np.int32))
        else:
            plan(np.ones((ROWS, 12), np.float32))


def test_scaling_into_integers():
    with mpi.Plan(**GOOD, dtype="int32") as plan, pytest.raises(TypeError, match="float"):
        plan(np.ones((ROWS, 12), np.float32), alpha=2)


def test_a_warning_that_one_rank_makes_an_error():
    lossy = GOOD | {"src_dtype": "complex64", "dtype": "float32"}
    with mpi.Plan(**lossy) as plan, warnings.catch_warnings():
        warnings.simplefilter("error" if IS_CULPRIT else "ignore")
        with pytest.raises(Warning if IS_CULPRIT else RuntimeError, match="imaginary"):
            plan(np.ones((ROWS, 12), np.complex64))


def test_no_memory_for_the_result():
    # Nothing is read or written, so a broadcast byte can stand for a source of any size.
    extent = 2**57
    grid = (COMM.size,)
    plan = mpi.Plan((extent,), (0,), "int8", src_grid=grid, dst_grid=grid)
    with plan, pytest.raises(MemoryError):
        plan(np.broadcast_to(np.int8(0), extent)[plan.src_box])


def test_a_bad_communicator():
    with pytest.raises(TypeError, match="comm"):
        mpi.Plan(**GOOD, comm=0)
    with pytest.raises(ValueError, match="comm"):
        mpi.Plan(**GOOD, comm=MPI.COMM_NULL)
