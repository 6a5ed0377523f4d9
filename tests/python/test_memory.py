"""What calls keep in memory, each measured in a process of its own."""

import gc
import weakref

import numpy as np
from interpreter import python

import restride as rs


def megabytes_kept(setup, work):
    return float(
        python(f"""
import ctypes, numpy as np, restride as rs
def resident():
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/smaps_rollup") as rollup:
        return next(int(line.split()[1]) for line in rollup if line.startswith("Anonymous:")) / 1024
{setup}
before = resident()
{work}
print(resident() - before)
""")
    )


def test_padding_is_not_resident():
    setup = "x = np.ones((725, 725), np.float32); rs.permute_copy(x, (1, 0))"
    kept = megabytes_kept(setup, "ys = [rs.permute_copy(x, (1, 0)) for _ in range(40)]")
    assert kept < 1.1 * 40 * 725 * 725 * 4 / 2**20


def test_the_plan_cache_keeps_to_its_bound():
    setup = """
rng = np.random.default_rng(0)
xs = [np.ones((2,) * 8, np.float32)] * 10_000
perms = [[tuple(rng.permutation(8).tolist()) for _ in xs] for _ in range(8)]
"""
    assert megabytes_kept(setup, "for each in perms: rs.batched_permute(xs, each)") < 64


def test_zeros_take_no_memory_until_they_are_written():
    assert megabytes_kept("", "t = rs.zeros(25_000_000)") < 10


def test_a_cycle_through_a_bound_plan_is_collected():
    class Array(np.ndarray):
        pass

    x = np.ones(3).view(Array)
    x.refresh = rs.Plan(x).bind(x, np.empty(3))
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
