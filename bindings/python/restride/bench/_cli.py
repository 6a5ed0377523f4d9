"""The command line: chooses cases, measures them, and reports."""

import argparse
import importlib.util
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import restride as rs

from . import _cases, _device, _peers, _workloads
from ._build import Build
from ._calls import Calls
from ._cases import Case
from ._choices import forced
from ._data import NotRun
from ._everyday import View, everyday
from ._machine import cache_bytes, cpu_name
from ._report import on_threads, report
from ._results import Results, Row
from ._scales import crops, weights
from ._structures import Structure, structures
from ._sums import sums
from ._sweep import sweep
from ._throughput import BEHIND, PATIENCE_SECONDS, Contest, Throughput
from ._timing import MIN_ROUNDS, WrongResult
from ._updates import updates

_FIXED_SUITES: dict[str, Callable[[], list[Case]]] = {
    "batches": _cases.batches,
    "casts": _cases.casts,
    "shapes": _cases.shapes,
    "images": _cases.images,
    "hptt57": _cases.hptt57,
}
_CPU_SUITES = ["updates", "normalise", "quantise", "sums"]
_SUITES = [*_FIXED_SUITES, "sweep", "blocks", "everyday", *_CPU_SUITES, "calls"]


def _one_of(names: Sequence[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for name in names:
            if name.lower() == text.lower():
                return name
        raise argparse.ArgumentTypeError(f"'{text}' is none of {', '.join(names)}")

    return parse


def _between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"'{text}' is no integer from {least} to {most}")
        return int(text)

    return parse


def _forcing(text: str) -> str:
    try:
        with forced(text):
            return text
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _build(text: str) -> Build:
    try:
        return Build(Path(text))
    except (OSError, AttributeError) as error:
        raise argparse.ArgumentTypeError(f"expected a librestride.so: {error}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m restride.bench",
        description="Times restride beside the fastest plain copy, and beside other libraries.",
    )
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        type=_one_of(_SUITES),
        metavar="SUITE",
        help=f"{', '.join(_SUITES)} (default: all)",
    )
    add(
        "--case",
        action="append",
        default=[],
        metavar="WORDS",
        help="only cases whose name or family contains each of these words; may be repeated",
    )
    add(
        "--threads",
        type=lambda text: list(dict.fromkeys(map(_between(1, 1024), text.split(",")))),
        default=sorted({1, rs.get_num_threads()}),
        metavar="N,...",
        help="default: one, and all",
    )
    add(
        "--peers",
        type=lambda text: list(map(_one_of([*_peers.PEERS, "none"]), text.split(","))),
        default=list(_peers.PEERS),
        metavar="NAME,...",
        help=f"{', '.join(_peers.PEERS)}, or none (default: all that are installed)",
    )
    add(
        "--device",
        help="a GPU, such as cuda:0, hip:0, xpu:0 or opencl:0; by default runs batches and casts",
    )
    add("--rounds", type=_between(MIN_ROUNDS, 10**6), default=MIN_ROUNDS, metavar="N")
    add(
        "--quick",
        dest="patience",
        action="store_const",
        const=0.0,
        default=PATIENCE_SECONDS,
        help=f"no rounds for a peer whose trial takes over {BEHIND} times the best peer's "
        f"(default: only if that is also over {PATIENCE_SECONDS * 1e3:g} ms)",
    )
    add(
        "--thorough",
        dest="patience",
        action="store_const",
        const=math.inf,
        help="all rounds for every peer",
    )
    add(
        "--force",
        type=_forcing,
        default="",
        metavar="KEY=VALUE,...",
        help="take choices away from the CPU engine: simd, method, size, prefetch (on, off) and "
        "stores (cached, streaming)",
    )
    add("--regret", action="store_true", help="also time every choice that can be forced")
    add("--against", type=_build, metavar="LIBRARY", help="also time this other librestride.so")
    add("--seed", type=int, default=0, help="of sweep, everyday and updates (default: 0)")
    add("--sweep-size", type=_between(1, 10**6), default=48, metavar="N", help="default: 48 cases")
    add("--everyday-size", type=_between(1, 10**6), default=280, metavar="N", help="default: 280")
    add("--list", action="store_true", help="name the cases, and measure nothing")
    add("--out", type=Path, metavar="FOLDER", help="write results.json and charts there")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add(
        "--load",
        nargs="+",
        type=Path,
        metavar="JSON",
        help="report saved results in place of measuring; later files replace cases of earlier",
    )
    return parser


def _groups(args: argparse.Namespace) -> list[list[Case]]:
    suites = _FIXED_SUITES | {"sweep": lambda: sweep(args.seed, args.sweep_size, cache_bytes())}
    chosen = (suites[name]() for name in args.suites if name in suites)
    return [group for cases in chosen for group in _cases.select(cases, args.case)]


def _contests(args: argparse.Namespace) -> list[Structure | View]:
    found: list[Structure | View] = [*structures()] if "blocks" in args.suites else []
    if "everyday" in args.suites:
        found += everyday(args.seed, args.everyday_size)
    return [each for each in found if _cases.matches(f"{each.name} {each.family}", args.case)]


def _cpu_contests(args: argparse.Namespace) -> list[Contest]:
    others: list[Contest] = [*crops(), *weights(), *sums()]
    if "updates" in args.suites:
        others += updates(args.seed, args.everyday_size)
    return [
        *_contests(args),
        *(
            x
            for x in others
            if x.suite in args.suites and _cases.matches(f"{x.name} {x.family}", args.case)
        ),
    ]


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _brief(row: Row) -> str:
    lead = f", {row.lead:.2f} times {row.best_peer}" if row.lead else ""
    lead += f", speedup {row.speedup:.2f}" if row.speedup else ""
    lead += f", regret {row.regret:.2f}" if row.regret else ""
    return f"{row.suite} {row.case}, {on_threads(row.threads)}: share {row.share():.2f}{lead}"


def _measure(args: argparse.Namespace, groups: list[list[Case]], results: Results) -> None:
    """Adds to `results` as it goes, so that an interrupted run keeps what it has."""
    peers, results.not_run = _peers.load(args.peers)
    results.peers = {name: peer.version for name, peer in peers.items()}
    start = time.monotonic()
    throughput = Throughput(
        peers, args.threads, args.rounds, args.patience, args.force, args.against, args.regret
    )
    jobs: list[tuple[Sequence[Case | Contest], Callable[[], Iterator[Row]]]]
    jobs = [(group, partial(throughput.measure, group)) for group in groups]
    jobs += [([contest], partial(throughput.hold, contest)) for contest in _cpu_contests(args)]
    for number, (cases, rows) in enumerate(jobs, start=1):
        try:
            for row in rows():
                results.rows.append(row)
                _say(f"[{number}/{len(jobs)}, {time.monotonic() - start:.0f} s] {_brief(row)}")
        except NotRun as reason:
            results.not_run |= {case.name: str(reason) for case in cases}
    for threads in args.threads if "calls" in args.suites else ():
        for name, measure in Calls(peers, threads, args.rounds).cases(args.case).items():
            try:
                with forced(args.force):
                    results.costs += measure(name)
            except NotRun as reason:
                results.not_run[name] = str(reason)
                continue
            _say(f"[{time.monotonic() - start:.0f} s] calls {name}, {on_threads(threads)}")


def _publish(args: argparse.Namespace, results: Results) -> None:
    print(report(results, args.markdown), flush=True)
    if args.out is None:
        return
    paths = [args.out / "results.json"]
    results.save(paths[0])
    if importlib.util.find_spec("matplotlib"):
        from ._charts import draw

        paths += draw(results, args.out)
    else:
        _say("No charts: matplotlib is not installed.")
    _say(f"Wrote {', '.join(map(str, paths))}")


def _load(paths: Sequence[Path]) -> Results:
    results, *later = map(Results.load, paths)
    for each in later:
        results.update(each)
    return results


def _on_device(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    args.suites = list(dict.fromkeys(args.suites or _device.DEFAULT_SUITES))
    if args.force or args.regret or args.against or args.load:
        parser.error("--force, --regret, --against and --load are for the CPU")
    if {*_CPU_SUITES} & {*args.suites}:
        parser.error(f"the suites {', '.join(_CPU_SUITES)} are for the CPU")
    groups = _groups(args) + _cases.select(_workloads.calls() * ("calls" in args.suites), args.case)
    cases: list[_workloads.DeviceCase] = [
        *(case for group in groups for case in group),
        *_contests(args),
    ]
    if not cases:
        parser.error("no case matches; --list without --case names them all")
    if args.list:
        print("\n".join(f"{case.suite}  {case.name}" for case in cases))
        return 0
    try:
        benchmark = _device.DeviceBenchmark(args.device, args.rounds, "PyTorch" in args.peers)
    except (RuntimeError, ValueError) as error:
        parser.error(f"cannot use --device: {error}. This machine has {', '.join(rs.devices())}")
    status = 0
    for number, case in enumerate(cases, start=1):
        _say(f"[{number}/{len(cases)}] {case.name}")
        try:
            benchmark.measure(case)
        except WrongResult as error:
            _say(f"error: {error}")
            benchmark.results.not_run[case.name] = str(error)
            status = 1
        if args.out:
            benchmark.results.save(args.out)
    print(benchmark.results.markdown())
    return status


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    try:
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
        saved = _load(args.load) if args.load and not args.device else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot use --out or --load: {error}")
    if args.device:
        return _on_device(parser, args)
    args.suites = list(dict.fromkeys(args.suites or _SUITES))
    if saved:
        _publish(args, saved)
        return 0

    groups = _groups(args)
    cases: list[Case | Contest] = [
        *(case for group in groups for case in group),
        *_cpu_contests(args),
    ]
    names = [f"{case.suite}  {case.name}  {case.family}".rstrip() for case in cases]
    if "calls" in args.suites:
        names += [f"calls  {name}" for name in Calls({}, 1, args.rounds).cases(args.case)]
    if not names:
        parser.error("no case matches; --list without --case names them all")
    if args.list:
        print("\n".join(names))
        return 0

    with forced(args.force):
        info = rs.build_info()
    machine = (
        f"restride {info['version']}, SIMD target {info['simd']}, "
        f"on {cpu_name()} with {cache_bytes() / 2**20:g} MiB of cache"
    )
    if args.force:
        machine += f", forced to {args.force}"
    results = Results(machine, cache_bytes(), args.rounds, args.seed)
    results.other_build = args.against.name if args.against else ""
    status = 0
    try:
        _measure(args, groups, results)
    except WrongResult as error:
        _say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        _say("Interrupted. These cases were finished:")
        status = 130
    _publish(args, results)
    return status
