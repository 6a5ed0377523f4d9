"""C, C++ and Fortran programs against what `cmake --install` puts in place."""

import re

import pytest
from outside import BUILD, CONSUMER, ROOT, is_simd, run, simd_of_consumers

COMPILERS = {
    "c": ("main.c", "cc", "-std=c99", "-Wpedantic"),
    "cpp": ("main.cc", "c++", "-std=c++20"),
    "fortran": ("main.f90", "gfortran", "-std=f2008"),
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards, so that no file of it can rely on its path."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    (found,) = prefix.rglob("librestride.so")
    return found


def run_with_pkg_config(language, text, library, folder):
    name, *compiler = COMPILERS[language]
    (folder / name).write_text(text)
    path = library.parent / "pkgconfig"
    flags = run("pkg-config", "--cflags", "--libs", "restride", PKG_CONFIG_PATH=path).split()
    run(*compiler, "-Wall", "-Werror", name, *flags, "-o", "main", cwd=folder)
    return run("./main", cwd=folder, LD_LIBRARY_PATH=library.parent)


def test_find_package(prefix, tmp_path):
    assert is_simd(simd_of_consumers(tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"))


def test_pkg_config(library, tmp_path):
    text = (CONSUMER / "permute.c").read_text()
    assert is_simd(run_with_pkg_config("c", text, library, tmp_path))


def test_nothing_installed_names_the_checkout(prefix, library):
    assert str(ROOT) not in run("readelf", "--dynamic", library)
    for file in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert str(ROOT) not in file.read_text(), file


def test_the_library_has_a_version_and_exports_only_its_own(prefix, library):
    assert "[librestride.so.0]" in run("readelf", "--dynamic", library)
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", library).splitlines()
    header = (prefix / "include/restride/c_api.h").read_text()
    declared = re.findall(r"^RESTRIDE_API .*?(\w+)\(", header, re.MULTILINE)
    own = re.compile(r"((typeinfo|typeinfo name|vtable) for )?restride::")
    assert sorted(symbol for symbol in symbols if not own.match(symbol)) == sorted(declared)


def programs_of_the_manual():
    block = re.compile(r"(<!-- not run: [^\n]*-->\n+)?^```(c|cpp|fortran)\n(.*?)^```", re.M | re.S)
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]:
        if page.name == "mpi.md":  # Its programs need mpirun, so tests/mpi/ runs them.
            continue
        for number, (not_run, language, text) in enumerate(block.findall(page.read_text()), 1):
            marks = [pytest.mark.skip(reason=not_run.strip())] if not_run else []
            yield pytest.param(language, text, id=f"{page.name}-{number}", marks=marks)


@pytest.mark.parametrize(("language", "text"), list(programs_of_the_manual()))
def test_a_program_of_the_manual_compiles_and_exits_with_0(language, text, library, tmp_path):
    run_with_pkg_config(language, text, library, tmp_path)
