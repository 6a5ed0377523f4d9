"""Counts what a launch asks of an H100, from the kernel's machine code and the launch's tables.

    counts.py GPU_DUMP NVDISASM

It prints a table, and fails if a count misses its mark. Nothing is run. The kernel has no loop, and
the code says which line each instruction comes from. So a warp issues at most the instructions of
the methods that its threads have, and those that belong to no method.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from os import cpu_count
from pathlib import Path

from restride.bench import _cases
from restride.bench._report import Table

KERNEL = Path(__file__).parents[2] / "src/gpu/kernel"
LINES = (KERNEL / "move.cl").read_text().splitlines()

WARP = 32
# What one multiprocessor has. Registers are given out in eights, and each group needs 1 KiB more.
SM_THREADS, SM_REGISTERS, SM_SHARED_BYTES = 2048, 65536, 228 << 10

MOST_TABLE_LOADS = 2
LEAST_KIB_IN_FLIGHT = 48
LEAST_BUSY_SHARE = 0.85
SIZES = _cases.ITEMSIZE | {"float8_e4m3fn": 1, "float8_e5m2": 1}


@dataclass
class Mark:
    case: _cases.Case
    instructions: int  # For each 16 bytes that are read, and 16 written.
    registers: int = 64  # With so many, four groups fit.


def marks():
    def pick(suite, words):
        return next(case for case in suite if _cases.matches(f"{case.name} {case.family}", [words]))

    batches, casts, shapes = _cases.batches(), _cases.casts(), _cases.shapes()
    flat, blocks = pick(casts, "100x float32->bfloat16"), pick(shapes, "10000x")
    return [
        *(Mark(case, 50, 40) for case in batches if case.name.endswith("float32")),
        *(Mark(case, 50) for case in casts if case.batch == flat.batch),
        Mark(pick(casts, "2001 float32->bfloat16"), 50),
        Mark(pick(shapes, "uint8->float32"), 80),
        *(Mark(case, 80) for case in _cases.images() if "3" in case.batch),
        Mark(blocks, 80),
        Mark(pick(casts, "(0,2,1) float32->bfloat16"), 80),
        Mark(pick(casts, "float16->float32 fused"), 80),
        Mark(replace(flat, dst_dtype="float8_e4m3fn"), 80),
        Mark(replace(flat, src_dtype="bfloat16", dst_dtype="float8_e4m3fn"), 80),
        Mark(replace(flat, src_dtype="float8_e4m3fn"), 80),
        Mark(pick(shapes, "(4001,4001)"), 130),
        Mark(replace(blocks, src_dtype="float32", dst_dtype="float32"), 130, 40),
    ]


def dump(program, case, folder, *capability):
    """Writes the files that dump.cc describes."""
    lines = "".join(" ".join(map(str, numbers)) + "\n" for numbers in (case.perm, *case.shapes))
    command = [program, folder, case.src_dtype, case.dst_dtype, *capability]
    subprocess.run(command, input=lines, text=True, check=True)


@dataclass
class Instruction:
    text: str
    method: int  # Its bit, or 0.

    @property
    def loads_data(self):
        return "LDG" in self.text and self.method != 0

    @property
    def load_bytes(self):
        bits = re.search(r"LDG\S*?\.[US]?(8|16|64|128)\b", self.text)
        return int(bits[1]) // 8 if bits else 4


def methods_of_lines():
    """For the lines of the kernel's own body that call a method."""
    tables = (KERNEL / "tables.h").read_text()
    bits = {name: 1 << int(shift) for name, shift in re.findall(r"(\w+) = 1 << (\d+)", tables)}
    methods, method = {}, 0
    for number, line in enumerate(LINES, start=1):
        if branch := re.search(r"if \(method & (\w+)\)", line):
            method = bits[branch[1]]
        elif line.strip() == "}":
            method = 0
        # All threads pass the conditions before their own.
        if method and not (branch and line.endswith("{")):
            methods[number] = method
    return methods


def read_code(listing):
    methods = methods_of_lines()
    code, origins, fresh, labels = [], [], True, set()
    for row in listing[listing.index(".text.restride_move:") :].splitlines():
        if "//## File" in row:
            origins = ([] if fresh else origins) + [
                int(n) for n in re.findall(r'move.cl", line (\d+)', row)
            ]
            fresh = False
        elif label := re.match(r"(\.L_\w+):", row):
            labels.add(label[1])
        elif found := re.match(r"\s*/\*[0-9a-f]+\*/\s+(.*?)\s*;", row):
            text, fresh = found[1], True
            if (target := re.search(r"BRA .*\((\.L_\w+)\)", text)) and target[1] in labels:
                assert code[-1].text.endswith("EXIT"), "the kernel has a loop"
                break  # The trap after its end.
            code.append(Instruction(text, max((methods.get(n, 0) for n in origins), default=0)))
    return code


def loads_by_wait(code):
    """The bytes of the source that a thread asks for after each number of waits for memory.

    Instructions issue in order, so one that names a load's register holds up all after it.
    """
    waits, ready, asked = 0, defaultdict(int), defaultdict(int)
    for each in code:
        registers = [int(number) for number in re.findall(r"\bR(\d+)", each.text)]
        # Of two instructions with opposite conditions, only one runs.
        guard = re.match(r"(@!?P\d)?", each.text)[0]
        opposite = guard.replace("@", "@!").replace("!!", "")
        for register in registers:
            waits = max(
                [
                    waits,
                    *(
                        n
                        for (r, g), n in ready.items()
                        if r == register and not (g and g == opposite)
                    ),
                ]
            )
        if "LDG" in each.text:
            for word in range(max(each.load_bytes // 4, 1)):
                ready[registers[0] + word, guard] = waits + 1
        if each.loads_data:
            asked[waits] += each.load_bytes
    return asked


@dataclass
class Counts:
    instructions: float
    table_loads: int
    loads_after_barrier: int
    kib_in_flight: float
    busy_share: float
    registers: int
    table_share: float  # Of the bytes that are read and written.

    def misses(self, mark):
        holds = {
            "instructions": self.instructions <= mark.instructions,
            "table loads": self.table_loads <= MOST_TABLE_LOADS and self.loads_after_barrier == 0,
            "bytes in flight": self.kib_in_flight >= LEAST_KIB_IN_FLIGHT,
            "threads with work": self.busy_share >= LEAST_BUSY_SHARE,
            "registers": self.registers <= mark.registers,
        }
        return [f"{mark.case.name}: {name}" for name, held in holds.items() if not held]


def count(program, nvdisasm, case):
    with tempfile.TemporaryDirectory() as folder:
        dump(program, case, folder, "90")
        log, summary = (Path(folder, name).read_text() for name in ("kernel.log", "launch.json"))
        command = [nvdisasm, "--print-code", "--print-line-info-inline", f"{folder}/kernel.cubin"]
        code = read_code(subprocess.check_output(command, text=True))
    launch = json.loads(summary)
    warps, group = dict(launch["warps"]), launch["threads"]
    threads = WARP * sum(warps.values())

    def code_for(methods):
        return [each for each in code if each.method & methods == each.method]

    registers = int(re.search(r"Used (\d+) registers", log)[1])
    shared_bytes = sum(map(int, re.findall(r"(\d+) bytes smem", log)))
    resident = group * min(
        SM_THREADS // group,
        SM_REGISTERS // (-(-registers // 8) * 8 * group),
        SM_SHARED_BYTES // (shared_bytes + 1024),
    )
    read, written = (sum(case.sizes) * SIZES[dtype] for dtype in (case.src_dtype, case.dst_dtype))
    issued = WARP * sum(n * len(code_for(methods)) for methods, n in warps.items())
    method = max((each for each in warps if each.bit_count() == 1), key=warps.get)
    asked = loads_by_wait(code_for(method))
    at_once = asked[min(asked)] / sum(asked.values())
    barrier = next((i for i, each in enumerate(code) if "BAR." in each.text), len(code))
    return Counts(
        instructions=issued / (read + written) * 32,
        table_loads=min(asked),
        loads_after_barrier=sum("LDG" in each.text for each in code[barrier:]),
        kib_in_flight=resident * read / threads * at_once / 1024,
        busy_share=launch["members"] / threads,
        registers=registers,
        table_share=launch["table_bytes"] / (read + written),
    )


def main(program, nvdisasm):
    wanted = marks()
    with ThreadPoolExecutor(cpu_count()) as pool:
        found = list(pool.map(partial(count, program, nvdisasm), (mark.case for mark in wanted)))
    columns = {
        "case": [mark.case.name for mark in wanted],
        "instructions": [f"{each.instructions:.0f}" for each in found],
        "mark": [str(mark.instructions) for mark in wanted],
        "table loads": [f"{each.table_loads}; {each.loads_after_barrier}" for each in found],
        "KiB in flight": [f"{each.kib_in_flight:.0f}" for each in found],
        "threads with work": [f"{each.busy_share:.2f}" for each in found],
        "registers": [str(each.registers) for each in found],
        "tables": [f"{each.table_share:.1%}" for each in found],
    }
    print(Table("Counts for sm_90", columns).render(markdown=True))
    misses = [miss for mark, each in zip(wanted, found, strict=True) for miss in each.misses(mark)]
    return "\n".join(["These miss their marks:", *misses]) if misses else None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
