"""A SYCL runtime that the build finds by itself, and that the compiler fails on."""

from outside import ROOT, attempt, run


def test_it_is_left_out_unless_it_is_asked_for(tmp_path):
    prefix, build = tmp_path / "oneapi", tmp_path / "build"
    for name in "lib/libsycl.so.9", "include/sycl/sycl.hpp":
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).write_text("#error not for this compiler\n")
    configured = attempt("cmake", "-G", "Ninja", "-S", ROOT, "-B", build, CMPLR_ROOT=prefix)
    assert configured.returncode == 0 and "Building without xpu" in configured.stderr
    run("cmake", "--build", build, "--target", "restride_shims")

    run("cmake", build, f"-DRESTRIDE_SYCL={prefix}")
    assert attempt("cmake", "--build", build, "--target", "restride_shims").returncode != 0
