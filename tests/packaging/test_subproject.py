"""restride inside another CMake project, by add_subdirectory."""

import json

from outside import is_simd, reusing_objects, simd_of_consumers


def test_add_subdirectory_is_optimised_though_the_parent_has_no_build_type(clone):
    build = clone / "build/parent"
    options = ["-DRESTRIDE_WERROR=ON", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    options += [f"-DRESTRIDE_SOURCE={clone}", f"-DRESTRIDE_LAYER_LINKS={build}/src"]
    assert is_simd(simd_of_consumers(build, *options, **reusing_objects(clone)))
    for entry in json.loads((build / "compile_commands.json").read_text()):
        assert ("-O3" in entry["command"]) == ("/consumer/" not in entry["file"]), entry
