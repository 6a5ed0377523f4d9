"""Runs commands as a user would: outside the checkout, with nothing of it on any path."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = Path(__file__).resolve().parent / "consumer"
BUILD = ROOT / "build/dev"


def attempt(*command, cwd=None, **variables):
    """A command's status, and what it printed on each stream."""
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "MAKEFLAGS")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    env |= {name: str(value) for name, value in variables.items()}
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, check=False)


def run(*command, **keywords):
    """What a command that must succeed prints."""
    done = attempt(*command, **keywords)
    assert done.returncode == 0, f"{' '.join(done.args)}\n{done.stdout}\n{done.stderr}"
    return done.stdout.strip()


def reusing_objects(folder):
    """Variables that let a build under `folder` take the development build's objects from ccache.

    For that, the compiler's name, its flags and the relative paths of the sources must be the same.
    """
    return {
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        "CCACHE_BASEDIR": folder,
        "TMPDIR": folder,
        "CXX": os.environ.get("CXX", "c++"),
        "SKBUILD_BUILD_DIR": BUILD.relative_to(ROOT),
        "SKBUILD_CMAKE_DEFINE": "RESTRIDE_WERROR=ON",
    }


def simd_of_consumers(build, *options, **variables):
    """Builds and runs the C and the C++ program with CMake; returns the instruction set of both."""
    source = shutil.copytree(CONSUMER, build.parent / "consumer")
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, *options, **variables)
    run("cmake", "--build", build, **variables)
    simd = run(build / "from_c")
    assert run(build / "from_cpp") == simd
    return simd


def is_simd(name):
    """False for the portable kernel, and for Highway's stand-ins on a CPU that it does not know."""
    return name.lower() not in ("", "none", "unknown", "scalar", "emu128")
