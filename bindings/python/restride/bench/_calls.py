"""The `calls` suite: what a call costs besides moving bytes, as Python's users meet it."""

import ctypes
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import restride as rs

from ._cases import Case, Shape, matches, spell
from ._data import Array, Data, NotRun, poison, same_bits, sources
from ._peers import Peer, PyTorch
from ._results import ON_TORCH, RESTRIDE, Cost
from ._structures import Structure, structures
from ._timing import Checkable, Entry, Timer, WrongResult, audition, race, timed

_BLOCK_PERM = (2, 0, 3, 1)
# The rounds of brief calls could all fall into one busy moment of the machine, so they get more.
_BRIEF_SECONDS = 2e-3
_MORE_ROUNDS = 10


class _Fresh:
    """Checks a call that returns its results."""

    def __init__(self, call: Callable[[], Any], data: Data) -> None:
        self._call, self._data = call, data

    def reset(self) -> None:
        pass

    def is_right(self) -> bool:
        result = self._call()
        results = result if isinstance(result, list | tuple) else [result]
        return same_bits([np.asarray(x) for x in results], self._data.expected)


class _Blocks:
    """Blocks of rank 4 with extents of 1 to 4, end to end in one float32 buffer."""

    def __init__(self, count: int) -> None:
        self._shapes = np.random.default_rng(0).integers(1, 5, (count, 4))
        sizes = self._shapes.prod(axis=1)
        self._offsets = sizes.cumsum() - sizes
        self.src, self.dst = sources([(int(sizes.sum()),)] * 2, "float32")
        self._expected = np.empty_like(self.src)
        kinds = self._shapes @ 5 ** np.arange(4)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            order = np.arange(sizes[rows[0]]).reshape(self._shapes[rows[0]])
            starts = self._offsets[rows, None]
            moved = self.src[starts + order.transpose(_BLOCK_PERM).ravel()]
            self._expected[starts + order.ravel()] = moved

    def plan(self) -> rs.Plan:
        blocks = rs.Block(self._shapes, self._offsets, self._offsets)
        return rs.Plan.from_blocks(blocks, _BLOCK_PERM, "float32")

    def reset(self) -> None:
        poison([self.dst])

    def is_right(self) -> bool:
        return same_bits([self.dst], [self._expected])


def _peak_bytes(call: Callable[[], object]) -> int | None:
    """How far the process grows during a call, on Linux with glibc."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    try:
        ctypes.CDLL(None).malloc_trim(0)  # Or the call could reuse free memory unseen.
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    except (AttributeError, OSError):
        return None
    before = kilobytes("VmRSS")
    call()
    return (kilobytes("VmHWM") - before) << 10


def _copyto_each(pairs: Sequence[tuple[Array, Array]]) -> None:
    copyto = np.copyto
    for dst, src in pairs:
        copyto(dst, src)


@dataclass
class Calls:
    peers: Mapping[str, Peer]
    threads: int
    rounds: int

    def cases(self, patterns: Sequence[str]) -> dict[str, Callable[[str], Iterator[Cost]]]:
        """The cases that match, by name. Each is called with its name."""
        cases: dict[str, Callable[[str], Iterator[Cost]]] = {}
        for dtype in ("float32", "float16"):
            cases[f"foreach_copy 1000x(1..32) float32->{dtype}"] = partial(self._tiny, dtype)
        for n in (8, 32, 128, 512, 2048):
            cases[f"permute_copy ({n},{n})"] = partial(self._one_shot, 1, (n, n))
        for count, shape in ((400, (8, 8)), (200, (24, 48, 48))):
            cases[f"batched_permute {count}x{spell(shape)}"] = partial(self._one_shot, count, shape)
        for count in (17, 1000, 2000):
            cases[f"permute_copy of {count} shapes in turn"] = partial(self._in_turn, count)
        for n in (512, 2048):
            cases[f"cast ({n},{n}) after a PyTorch op"] = partial(self._after_torch, n)
        cases["Plan 10000x(1..8,)*4"] = self._planning
        for count in (100_000, 300_000, 1_000_000):
            cases[f"from_blocks {count}x(1..4,)*4"] = partial(self._blocks, count)
        for structure in structures():
            cases[f"from_blocks {structure.name}"] = partial(self._structure, structure)
        return {name: case for name, case in cases.items() if matches(name, patterns)}

    def _race(
        self, contenders: Mapping[str, tuple[Timer, Checkable]], case: str, scale: float
    ) -> dict[str, float]:
        """The best seconds of each contender, times `scale`."""
        rs.set_num_threads(self.threads)
        entries: list[Entry] = []
        for name, (timer, check) in contenders.items():
            try:
                entries += audition([(name, timer)], check)
            except WrongResult:
                raise WrongResult(f"{name} is wrong on {case}") from None
        brief = all(entry.trial < _BRIEF_SECONDS for entry in entries)
        race(entries, self.rounds * (_MORE_ROUNDS if brief else 1), settle=self.threads > 1)
        return {entry.variant: entry.best * scale for entry in entries}

    def _tiny(self, dtype: str, name: str) -> Iterator[Cost]:
        shapes = tuple((1 + i % 32,) for i in range(1000))
        data = Data(Case("calls", name, shapes, (0,), dst_dtype=dtype))
        timers = {RESTRIDE: timed(partial(rs.foreach_copy, data.dsts, data.srcs))}
        if "NumPy" in self.peers:
            pairs = list(zip(data.dsts, data.srcs, strict=True))
            timers["NumPy"] = timed(partial(_copyto_each, pairs))
        if isinstance(peer := self.peers.get("PyTorch"), PyTorch):
            dsts, srcs = ([peer.tensor(x) for x in arrays] for arrays in (data.dsts, data.srcs))
            timers[ON_TORCH] = timed(partial(rs.foreach_copy, dsts, srcs))
            foreach = timed(partial(peer.torch._foreach_copy_, dsts, srcs))
            timers["PyTorch"] = peer.on_threads(self.threads, foreach)
        contenders = {who: (timer, data) for who, timer in timers.items()}
        yield Cost(name, self.threads, "ns/tensor", self._race(contenders, name, 1e9 / len(shapes)))

    def _one_shot(self, count: int, shape: Shape, name: str) -> Iterator[Cost]:
        """The axes are reversed. Allocating the results and freeing them are both timed."""
        perm = tuple(reversed(range(len(shape))))
        data = Data(Case("calls", name, (shape,) * count, perm))
        xs, x, one = data.srcs, data.srcs[0], count == 1
        calls: dict[str, Callable[[], Any]] = {}
        permute_copy, batched_permute = rs.permute_copy, rs.batched_permute
        calls[RESTRIDE] = (
            (lambda: permute_copy(x, perm)) if one else (lambda: batched_permute(xs, perm))
        )
        if "NumPy" in self.peers:
            calls["NumPy"] = (lambda: x.T.copy()) if one else (lambda: [x.T.copy() for x in xs])
        if isinstance(peer := self.peers.get("PyTorch"), PyTorch):
            peer.torch.set_num_threads(self.threads)
            ts = [peer.tensor(x) for x in xs]
            t = ts[0]
            calls[ON_TORCH] = (
                (lambda: permute_copy(t, perm)) if one else (lambda: batched_permute(ts, perm))
            )
            calls["PyTorch"] = (
                (lambda: t.permute(perm).contiguous())
                if one
                else (lambda: [t.permute(perm).contiguous() for t in ts])
            )
        contenders = {who: (timed(call), _Fresh(call, data)) for who, call in calls.items()}
        yield Cost(name, self.threads, "us/call", self._race(contenders, name, 1e6))

    def _in_turn(self, count: int, name: str) -> Iterator[Cost]:
        shapes = tuple((8 + i % 45, 9 + i // 45) for i in range(count))
        data = Data(Case("calls", name, shapes, (1, 0)))
        xs, permute_copy = data.srcs, rs.permute_copy
        calls = {RESTRIDE: lambda: [permute_copy(x, (1, 0)) for x in xs]}
        if "NumPy" in self.peers:
            calls["NumPy"] = lambda: [x.T.copy() for x in xs]
        contenders = {who: (timed(call), _Fresh(call, data)) for who, call in calls.items()}
        yield Cost(name, self.threads, "us/call", self._race(contenders, name, 1e6 / count))

    def _after_torch(self, n: int, name: str) -> Iterator[Cost]:
        """Each cast starts while PyTorch's threads still spin. Only the cast is timed."""
        if not isinstance(peer := self.peers.get("PyTorch"), PyTorch):
            raise NotRun("it needs PyTorch as a peer")
        data = Data(Case("calls", name, ((n, n),), (0, 1), dst_dtype="bfloat16"))
        dst, src = peer.tensor(data.dsts[0]), peer.tensor(data.srcs[0])

        def timer(cast: Callable[[], object], repeats: int) -> float:
            seconds = 0.0
            for _ in range(repeats):
                src.mul_(1)
                start = time.perf_counter()
                cast()
                seconds += time.perf_counter() - start
            return seconds

        peer.torch.set_num_threads(self.threads)
        casts = {
            ON_TORCH: partial(rs.foreach_copy, [dst], [src]),
            "PyTorch": partial(dst.copy_, src),
        }
        contenders = {who: (partial(timer, cast), data) for who, cast in casts.items()}
        yield Cost(name, self.threads, "us/call", self._race(contenders, name, 1e6))

    def _planning(self, name: str) -> Iterator[Cost]:
        rng = random.Random(0)
        shapes = tuple(tuple(rng.randint(1, 8) for _ in range(4)) for _ in range(10_000))
        data = Data(Case("calls", name, shapes, _BLOCK_PERM))
        plan = partial(rs.Plan, data.srcs, _BLOCK_PERM)
        contenders = {RESTRIDE: (timed(plan), _Fresh(lambda: plan()(data.srcs), data))}
        yield Cost(name, self.threads, "ns/tensor", self._race(contenders, name, 1e9 / len(shapes)))

    def _structure(self, structure: Structure, name: str) -> Iterator[Cost]:
        """A plan makes its tables in its first run."""
        data = structure.prepare()
        rs.set_num_threads(self.threads)
        timers = {
            "plan": timed(data.make_plan),
            "plan and first run": timed(lambda: data.make_plan()(data.src, out=data.dst)),
            "later run": next(data.ours())[1],
        }
        entries = [Entry(step, timer, timer(1)) for step, timer in timers.items()]
        race(entries, self.rounds * _MORE_ROUNDS, settle=self.threads > 1)
        for entry in entries:
            yield Cost(f"{name} {entry.variant}", self.threads, "us", {RESTRIDE: entry.best * 1e6})

    def _blocks(self, count: int, name: str) -> Iterator[Cost]:
        blocks = _Blocks(count)
        run = partial(blocks.plan(), blocks.src, out=blocks.dst)
        running = self._race({RESTRIDE: (timed(run), blocks)}, name, 1e9 / count)
        planning = Entry("plan", timed(blocks.plan), timed(blocks.plan)(1))
        race([planning], self.rounds)
        yield Cost(
            f"{name} plan", self.threads, "ns/block", {RESTRIDE: planning.best * 1e9 / count}
        )
        yield Cost(f"{name} run", self.threads, "ns/block", running)
        peak = _peak_bytes(lambda: blocks.plan()(blocks.src, out=blocks.dst))
        if peak is not None:
            yield Cost(f"{name} peak memory", self.threads, "bytes/block", {RESTRIDE: peak / count})
