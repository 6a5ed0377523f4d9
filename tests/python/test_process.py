"""The library among threads, forks and the interpreter's exit; its settings and its profile."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from interpreter import python

import restride as rs

LARGE = np.arange(1500 * 1400, dtype=np.float32).reshape(1500, 1400)


@pytest.fixture
def four_threads():
    before = rs.get_num_threads()
    rs.set_num_threads(4)
    yield
    rs.set_num_threads(before)


def test_the_number_of_threads_is_checked(four_threads):
    for bad in (0, -1, 2**32 + 1, 10**30):
        with pytest.raises(ValueError, match="set_num_threads"):
            rs.set_num_threads(bad)
    with pytest.raises(TypeError):
        rs.set_num_threads(2.0)
    assert rs.get_num_threads() == 4


def test_the_environment_sets_the_default_number_of_threads():
    code = "import restride; print(restride.get_num_threads())"
    assert python(code, OMP_NUM_THREADS="3") == "3"
    assert python(code, OMP_NUM_THREADS="3", RESTRIDE_NUM_THREADS="5") == "5"


def test_numpy_is_the_only_import():
    code = """
import sys
sys.modules["ml_dtypes"] = None
import numpy as np, restride as rs
try:
    rs.permute_copy(np.ones(2), [0], dtype="bfloat16")
except TypeError as error:
    print("ml_dtypes" in str(error), {"torch", "cupy", "mpi4py"} & set(sys.modules))
"""
    assert python(code) == "True set()"


def test_a_build_without_highway_warns_at_import():
    code = """
import importlib, warnings, restride
restride._core.build_info = lambda: {"version": "0", "simd": "none"}
with warnings.catch_warnings(record=True) as caught:
    importlib.reload(restride)
print(caught[0].message)
"""
    assert "libhwy-dev" in python(code)


def test_the_build_and_its_devices():
    assert rs.build_info()["version"] == rs.__version__
    assert {name.partition(":")[0] for name in rs.devices()} <= set(rs.build_info()["backends"])


def test_a_profile_counts_only_its_own_block():
    x = np.ones((2, 3))
    outer = rs.profile()
    y = rs.permute_copy(x, (1, 0))
    with outer:
        with rs.profile() as inner:
            rs.permute_copy(x, (1, 0), out=y, beta=1)
        rs.permute_copy(x, (1, 0))
    rs.permute_copy(x, (1, 0))
    assert repr(inner) == "profile(copies=1, launches=0, bytes=144)"
    assert (outer.copies, outer.bytes) == (2, 144 + 96)


def test_many_threads_share_a_plan(four_threads):
    plan = rs.Plan([LARGE], (1, 0))

    def is_right(alpha):
        return np.array_equal(plan([LARGE], alpha=alpha)[0].T, LARGE * np.float32(alpha))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1, 13)))


@pytest.mark.parametrize("way", ["fresh", "out", "foreach", "plan", "bound", "blocks"])
def test_a_large_call_lets_other_threads_run(way):
    out = np.empty(LARGE.T.shape, np.float32)
    plan = rs.Plan([LARGE], (1, 0))
    blocks = rs.Plan.from_blocks([rs.Block(LARGE.shape, 0, 0)], (1, 0), LARGE.dtype)
    call = {
        "fresh": lambda: rs.permute_copy(LARGE, (1, 0)),
        "out": lambda: rs.permute_copy(LARGE, (1, 0), out=out),
        "foreach": lambda: rs.foreach_copy([out], [LARGE.T]),
        "plan": lambda: plan([LARGE], out=[out]),
        "bound": plan.bind([LARGE], [out]),
        "blocks": lambda: blocks(LARGE, out=out),
    }[way]
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here on, threads switch only where the GIL is given up.
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if ran.is_set():
                break
            call()
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


BUSY_THREAD = """
import os, threading, numpy as np, restride as rs
rs.set_num_threads(3)
x = np.arange(1500 * 1400.0).reshape(1500, 1400)
started = threading.Event()
def copy_for_ever():
    while True:
        rs.permute_copy(x, (1, 0))
        started.set()
threading.Thread(target=copy_for_ever, daemon=True).start()
started.wait()
"""


def test_a_child_forked_during_a_threaded_call_works():
    code = """
for _ in range(5):
    child = os.fork()
    if child == 0:
        os._exit(0 if np.array_equal(rs.permute_copy(x, (1, 0)), x.T) else 1)
    print(os.waitpid(child, 0)[1], end="", flush=True)
"""
    assert python(BUSY_THREAD + code) == "00000"


def test_a_child_forked_during_backward_can_use_gradients():
    code = """
import os, signal, threading, warnings
import restride as rs
warnings.simplefilter("ignore", DeprecationWarning)
w, v = (rs.zeros((n, n), requires_grad=True) for n in (1024, 2))
def accumulate():
    while True:
        w.sum().backward()
threading.Thread(target=accumulate, daemon=True).start()
for _ in range(10):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        v.sum().backward()
        os._exit(0 if (v.grad.numpy() == 1).all() else 1)
    print(os.waitpid(child, 0)[1], end="", flush=True)
"""
    assert python(code) == "0" * 10


BUSY_IN_A_CALLBACK = """
import threading, restride as rs
t = rs.zeros((300, 300))
started = threading.Event()
def multiply_for_ever():
    while True:
        t @ t
        started.set()
threading.Thread(target=multiply_for_ever, daemon=True).start()
started.wait()
"""


@pytest.mark.parametrize("busy", [BUSY_THREAD, BUSY_IN_A_CALLBACK], ids=["copy", "matmul"])
def test_python_exits_cleanly_while_a_daemon_thread_works(busy):
    # The finaliser gives the thread time to come back for the GIL.
    code = """
import sys, time, types
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
sys.modules["slow"] = types.ModuleType("slow")
sys.modules["slow"].slow = Slow()
print("done")
"""
    assert python(busy + code) == "done"


def test_the_environment_chooses_the_instruction_set():
    code = """try: import restride as rs; print(rs.build_info()['simd'])
except ValueError as error: print(error)"""
    assert python(code, RESTRIDE_SIMD="none") == "none"
    assert python(code, RESTRIDE_SIMD="MMX").startswith("RESTRIDE_SIMD is 'MMX'; expected one of ")
