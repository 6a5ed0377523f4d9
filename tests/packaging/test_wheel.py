"""The Python package, built in each way that pip can and run in clean environments."""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from outside import CONSUMER, ROOT, attempt, is_simd, reusing_objects, run

# For builds that take their tools from this environment, so that ccache has the extension too.
TOOLS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


class Environment:
    """A new virtual environment in `folder`, with nothing in it."""

    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "venv/bin/python"
        run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
        shutil.copy(CONSUMER / "permute.py", folder)

    def install(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        variables = reusing_objects(self.folder)
        run(*pip, "install", "--no-compile", *arguments, cwd=self.folder, **variables)
        return self

    def install_folder(self, source, *options):
        """`pip install .` in `source`. Returns the log of the build."""
        pip = [sys.executable, "-m", "pip", "install", "--verbose", "--no-build-isolation"]
        into = ["--no-deps", "--prefix", self.folder / "venv"]
        done = attempt(*pip, *into, *options, ".", cwd=source, **TOOLS, **reusing_objects(source))
        assert done.returncode == 0, done.stderr
        self.install("numpy")
        return done.stderr

    def packages(self):
        found = self.folder.glob("venv/lib/*/site-packages/*.dist-info")
        return {path.name.partition("-")[0] for path in found}

    def check_permutes(self):
        loaded = json.loads(run(self.python, "-W", "error", "permute.py", cwd=self.folder))
        assert is_simd(loaded["simd"])
        assert loaded["highway"] == []
        assert self.folder / "venv" in Path(loaded["package"]).parents


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    """After `pip install git+file://...`, with pip's own isolated build."""
    folder = tmp_path_factory.mktemp("from_git")
    commit = run("git", "-C", repository, "rev-parse", "HEAD")
    url = f"git+{repository.as_uri()}@{commit}"
    return Environment(folder).install("--cache-dir", folder / "cache", url)


@pytest.fixture(scope="module")
def wheel(from_git):
    """pip keeps the wheel that it builds for a commit."""
    (built,) = from_git.folder.glob("cache/wheels/**/restride-*.whl")
    return built


@pytest.fixture
def sdist(clone):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", cwd=clone, **TOOLS)
    (built,) = clone.glob("dist/*.tar.gz")
    return built


def test_pip_installs_from_git(from_git):
    from_git.check_permutes()


def test_the_wheel_runs_with_numpy_alone(wheel, tmp_path):
    environment = Environment(tmp_path).install(wheel)
    assert environment.packages() == {"numpy", "restride"}
    environment.check_permutes()


def test_the_wheel_holds_the_package_its_types_and_licences(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = ROOT / "bindings/python"
    expected = {str(path.relative_to(sources)) for path in sources.glob("restride/**/*.py*")}
    assert names >= {name for name in expected if not name.endswith(".pyc")}
    assert names >= {"restride/py.typed", "restride/_core.pyi"}
    assert not [name for name in names if name.endswith((".h", ".cc", ".cmake", ".pyc"))]
    licences = {name.partition("/licenses/")[2] for name in names}
    assert licences >= {"LICENSE", "highway/NOTICE", "nanobind/LICENSE"}


def test_the_source_package_holds_the_repositorys_files(sdist, clone):
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == {"PKG-INFO", *run("git", "ls-files", cwd=clone).splitlines()}


@pytest.mark.slow
def test_pip_installs_the_unpacked_source_package(sdist, tmp_path):
    run("tar", "--extract", "--file", sdist, cwd=tmp_path)
    environment = Environment(tmp_path)
    environment.install_folder(tmp_path / sdist.name.removesuffix(".tar.gz"))
    environment.check_permutes()


@pytest.mark.slow
def test_without_highway_the_package_works_and_warns_at_build_and_import(clone, tmp_path):
    environment = Environment(tmp_path)
    hidden = "--config-settings=cmake.define.CMAKE_DISABLE_FIND_PACKAGE_hwy=ON"
    assert "libhwy-dev" in environment.install_folder(clone, hidden)
    done = attempt(environment.python, "permute.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "RuntimeWarning" in done.stderr and "libhwy-dev" in done.stderr
    loaded = json.loads(done.stdout)
    assert (loaded["simd"], loaded["highway"]) == ("none", [])
