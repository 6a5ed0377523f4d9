"""Compiles kernels for Intel's Arc and Ponte Vecchio GPUs, and fails if one spills its registers.

ocloc.py GPU_DUMP
"""

import subprocess
import sys
import tempfile

from counts import dump

from restride.bench._cases import Case

# Between them they have each kind of method, and conversions.
CASES = [
    Case("", "", ((256, 256), (8, 8)), (1, 0)),
    Case("", "", ((100_001,), (9,)), (0,), "float32", "bfloat16"),
    Case("", "", ((301, 259),), (1, 0), "int64", "float16"),
    Case("", "", ((50_000, 3),), (1, 0), "uint8", "float32"),
    Case("", "", ((100_001,),), (0,), "int64", "int32"),
    Case("", "", ((256, 256),), (1, 0), "float64", "float32"),
]

# The host defines NO_FLOAT64 for Arc.
for device, options in ("dg2", "-DNO_FLOAT64"), ("pvc", "-w"):
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            dump(sys.argv[1], case, folder)
            command = [
                "ocloc",
                "compile",
                "-file",
                "kernel.cl",
                "-device",
                device,
                "-options",
                options,
            ]
            done = subprocess.run(
                command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        if done.returncode != 0 or "Build succeeded" not in done.stdout or "spill" in done.stdout:
            sys.exit(done.stdout)
        print(f"ok     {device}:{case.name}")
