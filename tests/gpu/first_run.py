"""Builds restride, and tests and measures it on a GPU, in under 8 minutes on 16 cores.

It needs no make, network, Highway or GoogleTest. Each step writes a file as it goes, and has a time
limit. One that fails or runs out of time does not stop the others. docs/gpu.md lists the steps.
"""

import argparse
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
JOBS = len(os.sched_getaffinity(0))
NO_HIGHWAY = "ignore:restride was built without Highway"

PROFILED_CASES = [
    "200x (2,1,0) float32 plain",
    "400x float32 plain",
    "100x float32->bfloat16",
    "(64,224,224,3) uint8->float32",
    "10000x",
]
MAIN_CASES = [
    *PROFILED_CASES,
    "float32 plain",
    "200x (2,1,0) float32 beta",
    "100x float16->bfloat16",
    "100x int64->float16",
    "(0,2,1) float32->bfloat16",
    "(256,224,224,3)",
    "(4001,4001)",
    "hubbard",
    "32x(8,8)",
]
MAIN_SUITES = ["batches", "casts", "shapes", "images", "blocks", "calls"]
VERSIONS = """
import importlib.metadata, platform
print(platform.platform(), "Python", platform.python_version())
names = "numpy", "torch", "cupy", "jax", "nanobind", "nvidia-cuda"
for each in importlib.metadata.distributions():
    if (each.name or "").lower().startswith(names):
        print(each.name, each.version)
"""


class NotRun(Exception):
    pass


@dataclass
class Step:
    name: str
    seconds: int  # Together they are under 8 minutes.
    commands: Callable[[], list[list[object]]]
    side_by_side: bool = False


def steps(args):
    device, python, build = args.device, sys.executable, args.build
    device_test = build / "tests/gpu/gpu_device_test"

    def versions_and_build():
        tools = [["nvidia-smi"], ["rocm-smi", "--showproductname"], ["clinfo", "--list"]]
        tools += [[name, "--version"] for name in ("c++", "cmake", "ncu", "compute-sanitizer")]
        commands = [[python, "-c", VERSIONS], *(each for each in tools if shutil.which(each[0]))]
        configure = ["cmake", "-S", ROOT, "-B", build, "--log-level=ERROR"]
        configure += ["-DRESTRIDE_DEVICE_TEST=ON", "-DRESTRIDE_HIGHWAY=OFF"]
        configure += ["-GNinja"] if shutil.which("ninja") else []
        make = ["cmake", "--build", build, "-j", JOBS, "--target"]
        if not args.built:  # The kernel checks first, which need nothing of Python's.
            commands += [
                [*configure, "-DRESTRIDE_PYTHON=OFF"],
                [*make, "gpu_device_test"],
                [*configure, "-DRESTRIDE_PYTHON=ON", f"-DPython_EXECUTABLE={python}"],
                [*make, "restride_python", "restride_ceilings"],
            ]
        return [
            *commands,
            [python, "-c", "import restride as r; print(r.build_info(), r.devices())"],
        ]

    def main_cases():
        chosen = args.bench or [*MAIN_SUITES, *(f"--case={words}" for words in MAIN_CASES)]
        return [[python, "-m", "restride.bench", "--device", device, "--out", args.out, *chosen]]

    def frameworks():
        if importlib.util.find_spec("pytest") is None:
            raise NotRun("pytest is not installed")
        # Each has a process of its own, since a fault of the device ends all work in one.
        pytest = [
            python,
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "-W",
            NO_HIGHWAY,
            HERE / "test_frameworks.py",
        ]
        return [[*pytest, "-k", name] for name in ("TestPyTorch", "TestCuPy", "test_jax")]

    def kernel_checks():
        names = (
            args.check
            or subprocess.check_output([device_test, "list", args.level], text=True).split()
        )
        return [[device_test, device, args.level, name] for name in names]

    def nvidias(tool):
        if shutil.which(tool) is None:
            raise NotRun(f"{tool} is not installed")
        return tool

    def sanitizer():
        checks = args.check or ["every_strategy", "scaling", "channels"]
        start = [nvidias("compute-sanitizer"), "--error-exitcode=1", "--print-limit=5"]
        tools = "memcheck", "racecheck", "synccheck"
        return [[*start, f"--tool={tool}", device_test, device, "tiny", *checks] for tool in tools]

    def profile():
        sections = (
            "SpeedOfLight",
            "LaunchStats",
            "Occupancy",
            "MemoryWorkloadAnalysis",
            "WarpStateStats",
            "InstructionStats",
        )
        options = ["--clock-control=none", "--kernel-name=restride_move"]
        options += [f"--section={section}" for section in sections]
        launch = [python, HERE / "launch_cases.py", device, *(args.profile or PROFILED_CASES)]
        return [[nvidias("ncu"), *options, *launch]]

    return [
        Step("1-versions-and-build", 120, versions_and_build),
        Step("2-one-transpose", 20, lambda: [[device_test, device, "quick", "one_transpose"]]),
        Step("3-main-cases", 120, main_cases),
        Step("4-frameworks", 50, frameworks, side_by_side=True),
        Step("5-kernel-checks", 80, kernel_checks, side_by_side=True),
        Step("6-sanitizer", 40, sanitizer, side_by_side=True),
        Step("7-profile", 40, profile),
    ]


def run_command(command, log, deadline, environment):
    """Returns what went wrong, or nothing."""
    words = list(map(str, command))
    print("$", shlex.join(words), file=log, flush=True)
    try:
        process = subprocess.Popen(
            words, stdout=log, stderr=log, env=environment, start_new_session=True
        )
    except OSError as error:
        print(error, file=log, flush=True)
        return "failed"
    try:
        status = process.wait(None if deadline is None else deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return "ran out of time"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status != 0:
        print(f"Status {status} from", shlex.join(words), file=log, flush=True)
    return "failed" if status != 0 else None


def run_step(step, log, limit, environment):
    deadline = None if limit is None else time.monotonic() + limit
    try:
        commands = step.commands()
    except NotRun as reason:
        return f"not run: {reason}"
    except (OSError, subprocess.CalledProcessError) as error:
        return f"failed: {error}"
    with ThreadPoolExecutor(JOBS if step.side_by_side else 1) as pool:
        faults = pool.map(
            lambda command: run_command(command, log, deadline, environment), commands
        )
        return " and ".join(sorted(set(filter(None, faults)))) or "ok"


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda:0")
    add("--out", type=Path, default=ROOT / "build/gpu-results", help="the folder for the results")
    add("--level", choices=["quick", "full"], default="quick", help="of the kernel checks")
    add(
        "--patience",
        type=float,
        default=1,
        help="multiplies the time limits; with full there are none",
    )
    add("--step", type=int, action="append", help="only the steps of these numbers")
    add("--check", action="append", help="only the kernel checks of these names")
    add("--profile", action="append", metavar="WORDS", help="other cases for ncu")
    add("--build", type=Path, default=ROOT / "build/gpu", help="the folder to build in")
    add("--built", action="store_true", help="that folder is up to date")
    add("bench", nargs="*", help="after --, the benchmark's arguments, in place of the main cases")
    return parser.parse_args(arguments)


def main(arguments=None):
    args = parse(arguments)
    args.build = args.build.resolve()
    args.out.mkdir(parents=True, exist_ok=True)
    folders = [args.build / "python", ROOT / "build/gpu-kit", os.environ.get("PYTHONPATH")]
    # Only the Python package looks for NVRTC among the wheels.
    wheels = (path for root in sys.path for path in Path(root).glob("nvidia/*/lib/libnvrtc.so.*"))
    libraries = [os.environ.get("LD_LIBRARY_PATH"), *(path.parent for path in wheels)]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, folders))),
        "PYTHONWARNINGS": NO_HIGHWAY,
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, filter(None, libraries))),
        "TEST_DEVICE": args.device,
    }
    all_went_well = True
    for number, step in enumerate(steps(args), start=1):
        if args.step and number not in args.step:
            continue
        start, path = time.monotonic(), args.out / f"{step.name}.txt"
        path.unlink(missing_ok=True)
        with path.open("a") as log:
            limit = None if args.level == "full" else step.seconds * args.patience
            verdict = run_step(step, log, limit, environment)
            summary = f"{step.name}: {verdict}, {time.monotonic() - start:.0f} s"
            print(summary, file=log)
        print(summary, flush=True)
        if verdict != "ok" and not verdict.startswith("not run"):
            all_went_well = False
            print(*path.read_text(errors="replace").splitlines()[-12:-1], sep="\n", flush=True)
    if (tables := args.out / "device.md").exists():
        print(tables.read_text(encoding="utf-8"))
        tables.unlink()  # The step's file and device.json have the same.
    return 0 if all_went_well else 1


if __name__ == "__main__":
    sys.exit(main())
