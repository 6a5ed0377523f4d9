"""Launches the benchmark's cases that have these words, each once, for a profiler to look at.

launch_cases.py DEVICE WORDS...
"""

import sys

import restride as rs
from restride.bench import _cases
from restride.bench._data import sources

device, *patterns = sys.argv[1:]
cases = [*_cases.batches(), *_cases.casts(), *_cases.shapes(), *_cases.images()]
for words in patterns:
    case = next(each for each in cases if _cases.matches(f"{each.name} {each.family}", [words]))
    print(case.name, flush=True)
    xs = [rs.asarray(x).to(device=device) for x in sources(case.shapes, case.src_dtype)]
    rs.batched_permute(xs, case.perm, dtype=case.dst_dtype)[0].to(device="cpu")
