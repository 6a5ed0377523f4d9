"""Runs code in a process of its own."""

import os
import subprocess
import sys


def python(code, timeout=600, **environment):
    """What a new interpreter prints. The time limit only ends a hang."""
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
