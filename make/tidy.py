"""Runs clang-tidy on many files, a folder at a time.

    tidy.py JOBS BUILD_FOLDER FILE... -- CLANG_TIDY ARGUMENT...

Parsing the standard headers takes most of a file's time, so the files of one folder that have the
same flags are read as one. Those whose private names clash are then read apart.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ERROR = re.compile(r"^(\S+?):\d+:\d+: error: ", re.M)


def group(files: list[Path], build: Path) -> list[list[Path]]:
    """The sets of files that can share a run, the largest first."""
    entries = json.loads((build / "compile_commands.json").read_text())
    flags = {Path(entry["file"]): entry["command"].partition(" -o ")[0] for entry in entries}
    groups = defaultdict(list)
    for file in files:
        # A file of Highway kernels includes itself, once for each instruction set.
        alone = file not in flags or "foreach_target.h" in file.read_text()
        groups[file if alone else (file.parent, flags[file])].append(file)
    return sorted(groups.values(), key=len, reverse=True)


def findings(command: list[str], files: list[Path]) -> str:
    """What clang-tidy has against the files; empty if nothing."""
    *included, last = files
    includes = [f"--extra-arg=-include{file}" for file in included]
    run = subprocess.run([*command, *includes, last], capture_output=True, text=True)
    if run.returncode == 0:
        return ""
    if not included or "[clang-diagnostic-error]" not in run.stdout:
        return run.stdout or f"{last}: clang-tidy ended with {run.returncode}\n{run.stderr}"

    blamed = {Path(name).resolve() for name in ERROR.findall(run.stdout)}
    if blamed and blamed < set(files):
        return findings(command, sorted(blamed))
    return findings(command, files[::2]) + findings(command, files[1::2])


def main() -> int:
    dashes = sys.argv.index("--")
    jobs, build, *files = sys.argv[1:dashes]
    command = [*sys.argv[dashes + 1 :], "-p", build, "--quiet", "--extra-arg=-ferror-limit=0"]
    groups = group([Path(file).resolve() for file in files], Path(build))
    failed = False
    with ThreadPoolExecutor(int(jobs)) as pool:
        for text in pool.map(partial(findings, command), groups):
            print(text, end="", flush=True)
            failed |= bool(text)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
