"""Lists the kernels that store vectors on the stack, which costs as much as their own stores.

spills.py AVX2|NEON OBJDUMP OBJECT...
"""

import re
import subprocess
import sys

# Not split_channels, nor the merge that prefetches: for three channels they park constant masks
# there, before their loops. Nor the merges of five channels and more, which may need all registers.
KERNELS = re.compile(
    r"move_band|cover_(across|down)|merge_channels<[^,]*FewPixels(?![^>]*3>, true)"
    r"|(copy|store)_runs|stream_(runs|items)|weave_rows"
)
# On Arm, a function saves d8 to d15 for its caller. That is no spill, and they are not q registers.
# Nor, on either, is saving a vector just before a call, which no register survives whole.
SPILLS = {
    "AVX2": re.compile(r"\bvmov\w+ +%ymm\d+,\S*\(%r[sb]p\)(?!(?:.*\n){1,4}.*\tcall )"),
    "NEON": re.compile(
        r"\bst[rp]\s+q\d+.*\[sp(?!.*\n(?:.*\tst[rp]\t.*\[sp.*\n)*(?:.*\n){0,3}.*\tbl\t)"
    ),
}


def main() -> int:
    target, objdump, *objects = sys.argv[1:]
    listing = subprocess.check_output([objdump, "-dC", "--no-show-raw-insn", *objects], text=True)
    checked = failed = 0
    for function in listing.split("\n\n"):
        name = function.partition("\n")[0]
        if f"N_{target}::" not in name or not KERNELS.search(name):
            continue
        checked += 1
        if count := len(SPILLS[target].findall(function)):
            print(f"{count} spills in {name}")
            failed += 1
    print(f"{target}: {checked - failed} passed, {failed} failed")
    return int(failed > 0 or checked == 0)


if __name__ == "__main__":
    sys.exit(main())
