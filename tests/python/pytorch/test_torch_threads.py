"""Sharing the cores with PyTorch, each case in a new interpreter."""

import os
import subprocess
import sys
import textwrap

import pytest

START = """
import os, torch
x = torch.rand(1500, 1400)
x.exp()
def transposes():
    import restride
    return (restride.permute_copy(x.numpy(), (1, 0)) == x.numpy().T).all()
def threads():
    return len(os.listdir("/proc/self/task"))
"""


def check(code, **environment):
    """The time limit only ends a hang."""
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", START + textwrap.dedent(code)]
    done = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("binding", ["false", "true"])
def test_calls_run_on_pytorchs_threads(binding):
    code = """
    import restride as rs
    before = threads()
    assert rs.get_num_threads() == 2 and transposes() and threads() == before
    """
    check(code, OMP_NUM_THREADS="2", OMP_PROC_BIND=binding)


def test_the_number_follows_pytorchs_until_it_is_set():
    code = """
    import restride as rs
    torch.set_num_threads(1)
    assert rs.get_num_threads() == 1
    rs.set_num_threads(3)
    assert rs.get_num_threads() == 3 and transposes() and torch.get_num_threads() == 1
    """
    check(code, OMP_NUM_THREADS="2")


def test_a_worker_of_a_dataloader_takes_one_core():
    code = """
    import restride as rs
    assert transposes()
    def collate(_):
        return rs.get_num_threads(), transposes()
    loader = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=collate)
    assert list(loader) == [(1, True)]
    """
    check(code, OMP_NUM_THREADS="2")


@pytest.mark.parametrize("before", ["assert transposes()", "pass"])
def test_a_forked_child_does_not_wait_for_its_parents_threads(before):
    code = f"""
    {before}
    if os.fork() == 0:
        os._exit(0 if transposes() and threads() > 1 else 1)
    assert os.wait()[1] == 0
    """
    check(code, OMP_NUM_THREADS="2", RESTRIDE_NUM_THREADS="2")
