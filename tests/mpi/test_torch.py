"""restride.mpi on PyTorch's tensors."""

import pytest
import torch
from mpi4py import MPI

from restride import mpi

COMM = MPI.COMM_WORLD
ROWS = {"src_grid": (COMM.size, 1), "dst_grid": (COMM.size, 1)}
WHOLE = torch.arange(35.0).reshape(5, 7)


def test_a_result_is_a_tensor_and_a_write_raises_the_version():
    with mpi.Plan(WHOLE.shape, (1, 0), torch.float32, dtype=torch.bfloat16, **ROWS) as plan:
        y = plan(WHOLE[plan.src_box])
        assert torch.equal(y, WHOLE.T[plan.dst_box].bfloat16())
        version = y._version
        plan(WHOLE[plan.src_box], out=y, beta=-1)
        assert y._version > version
        assert not y.any()


def test_the_lazy_conjugate_of_one_rank_is_honoured():
    whole = WHOLE * (1 + 2j)
    with mpi.Plan(whole.shape, (1, 0), whole.dtype, **ROWS) as plan:
        x = whole[plan.src_box].conj()
        y = plan(x if COMM.rank == 0 else x.resolve_conj())
        assert torch.equal(y, whole.T[plan.dst_box].conj())


def test_every_rank_raises_if_one_would_lose_a_gradient():
    with mpi.Plan(WHOLE.shape, (1, 0), "float32", **ROWS) as plan:
        x = WHOLE[plan.src_box].clone().requires_grad_(COMM.rank == 0)
        with pytest.raises(RuntimeError, match="gradient"):
            plan(x)
        with torch.no_grad():
            assert torch.equal(plan(x), WHOLE.T[plan.dst_box])
