"""The wheels that `make dist` has built, on the oldest and the newest Python and NumPy."""

import json
import sys
import zipfile

import pytest
from outside import CONSUMER, ROOT, is_simd, run

pytestmark = pytest.mark.slow


def test_there_is_a_wheel_for_each_python_and_all_load_on_glibc_2_28():
    wheels = sorted(ROOT.glob("dist/*.whl"))
    assert [wheel.stem.split("-", 2)[2] for wheel in wheels] == [
        f"{tag}-manylinux_2_28_x86_64" for tag in ("cp310-cp310", "cp311-cp311", "cp312-abi3")
    ]
    for wheel in wheels:
        report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
        glibc = report.partition('platform tag: "manylinux_2_')[2].partition("_")[0]
        assert int(glibc) <= 28
        with zipfile.ZipFile(wheel) as archive:
            shims = {name for name in archive.namelist() if "sycl" in name}
        assert shims == {f"restride/librestride_sycl{version}.so" for version in (8, 9)}


def test_no_wheel_looks_for_libraries_where_it_was_built(tmp_path):
    for wheel in ROOT.glob("dist/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tmp_path / wheel.stem)
    libraries = list(tmp_path.rglob("*.so"))
    assert libraries
    for library in libraries:
        assert str(ROOT) not in run("readelf", "--dynamic", library)


@pytest.mark.parametrize(
    ("python", "numpy"),
    [("python=3.10", "numpy==1.25.*"), ("python=3.11", "numpy==2.3.*"), ("python-gil", "numpy")],
)
def test_a_wheel_passes_the_tests(python, numpy, tmp_path):
    run(ROOT / "make/setup.sh", "conda", tmp_path / "env", python, "pip")
    program = tmp_path / "env/bin/python"
    run(
        program,
        "-m",
        "pip",
        "install",
        "--only-binary=:all:",
        numpy,
        "pytest",
        "hypothesis",
        "ml_dtypes",
    )
    run(
        program,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--find-links",
        ROOT / "dist",
        "--only-binary=:all:",
        "restride",
    )
    loaded = json.loads(run(program, "-W", "error", CONSUMER / "permute.py"))
    assert is_simd(loaded["simd"]) and loaded["highway"] == []
    names = ("copies", "faults", "gradients", "keywords", "other_libraries", "pickles", "process")
    tests = [ROOT / f"tests/python/test_{name}.py" for name in names]
    # NumPy 1 has 32 axes at most, imports DLPack read-only, and cannot load the arrays of NumPy 2.
    chosen = "not (up_to_64 or export or version_1 or version_2)" if "==1." in numpy else ""
    run(program, "-m", "pytest", "-p", "no:cacheprovider", "-k", chosen, *tests, cwd=tmp_path)
