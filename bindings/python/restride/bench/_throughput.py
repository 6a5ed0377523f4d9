"""Measures cases on the CPU: restride, the ceiling and the peers, all in the same rounds."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import restride as rs

from ._build import Build
from ._cases import ITEMSIZE, Case
from ._ceiling import Ceiling, FlatCopy
from ._choices import bound, choices, forced
from ._data import Data, NotRun, dropping_imaginary_parts
from ._machine import cache_bytes
from ._peers import Peer, Variants
from ._results import BEST_CHOICE, CEILING, FLAT_COPY, OTHER_BUILD, PLAIN_CAST, RESTRIDE, Row, Time
from ._structures import StructureData
from ._timing import MIN_ROUNDS, Checkable, Entry, WrongResult, audition, fastest, race

# A peer stays out of the rounds if its trial takes this many times the best peer's, and longer than
# the patience. Such peers would take most of a run's time, and no lead depends on them.
BEHIND = 1.15
PATIENCE_SECONDS = 0.04
# In a case this many times the cache's size, it does not matter what the cache held before.
_COLD_CACHES = 4
# One trial of each is too noisy to tell which of many choices is best, so several get the rounds.
_BEST_CHOICES = 4


# The entries of each contender that go into the rounds.
Heat = dict[str, list[Entry]]


def _wrong(row: Row, error: WrongResult) -> WrongResult:
    return WrongResult(f"restride is wrong on {row.case}, {row.threads} thread(s): {error}")


class ContestData(Checkable, Protocol):
    def explain(self) -> str: ...
    def ours(self) -> Variants: ...
    def theirs(self, peer: Peer, threads: int) -> Variants: ...


class Contest(Protocol):
    """A case that is no batch of dense tensors, and so says itself how each contender runs."""

    @property
    def suite(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def family(self) -> str: ...
    @property
    def traffic(self) -> int: ...
    def prepare(self) -> ContestData: ...


@dataclass
class Throughput:
    peers: Mapping[str, Peer]
    threads: Sequence[int]
    rounds: int = MIN_ROUNDS
    patience: float = PATIENCE_SECONDS
    forcing: str = ""
    other_build: Build | None = None
    regret: bool = False

    def measure(self, group: Sequence[Case]) -> Iterator[Row]:
        """Raises WrongResult if restride is wrong. A peer that is wrong is only left out."""
        baseline = Data(group[0])
        data = [baseline, *(Data(case, baseline) for case in group[1:])]
        ceilings = {traffic: Ceiling(traffic) for traffic in {case.traffic for case in group}}
        for threads in self.threads:
            rs.set_num_threads(threads)
            yield from self._race([self._enter(each, threads) for each in data], ceilings)

    def hold(self, contest: Contest) -> Iterator[Row]:
        """As `measure`, but with no regret, and another build only for blocks."""
        with dropping_imaginary_parts(), forced(self.forcing):
            data, traffic = contest.prepare(), contest.traffic
            ceilings, rows = {traffic: Ceiling(traffic)}, []
            for threads in self.threads:
                rs.set_num_threads(threads)
                row = Row(contest.suite, contest.name, contest.family, threads, traffic, traffic)
                row.plan = data.explain()
                try:
                    heat = {RESTRIDE: audition(data.ours(), data)}
                    if self.other_build and isinstance(data, StructureData):
                        other = self.other_build.blocks_timer(data, threads)
                        heat[OTHER_BUILD] = audition([(OTHER_BUILD, other)], data)
                except WrongResult as error:
                    raise _wrong(row, error) from None
                if plain := getattr(data, "plain_cast", None):
                    heat[PLAIN_CAST] = [Entry(PLAIN_CAST, plain, min(plain(1), plain(1)))]
                heat |= self._peers(row, data, partial(data.theirs, threads=threads))
                rows += self._race([(row, heat)], ceilings)
        return iter(rows)

    def _race(self, heats: list[tuple[Row, Heat]], ceilings: Mapping[int, Ceiling]) -> list[Row]:
        first = heats[0][0]
        copies = {traffic: ceiling.entries(first.threads) for traffic, ceiling in ceilings.items()}
        entries = [*copies.values(), *(e for _, heat in heats for e in heat.values())]
        race(
            [entry for each in entries for entry in each],
            self.rounds,
            warm=first.footprint < _COLD_CACHES * cache_bytes(),
            settle=first.threads > 1,
        )
        for row, heat in heats:
            for name, variants in {CEILING: copies[row.traffic], **heat}.items():
                winner = fastest(variants)
                row.times[name] = Time(winner.best, winner.variant)
        return [row for row, _ in heats]

    def _enter(self, data: Data, threads: int) -> tuple[Row, Heat]:
        """The case's row, still without the times of the contenders that go into the rounds."""
        case = data.case
        row = Row(case.suite, case.name, case.family, threads, case.traffic, case.footprint)
        row.baseline = case.baseline.name if case.baseline else ""
        timer, explain = bound(data, self.forcing)
        row.plan = explain()
        try:
            heat = {RESTRIDE: audition([("bound plan", timer)], data)}
            if self.regret:
                each = ((c.forcing, bound(data, c.forcing)[0]) for c in choices(data, self.forcing))
                heat[BEST_CHOICE] = audition(each, data, finalists=_BEST_CHOICES)
            if self.other_build:
                other = self.other_build.timer(data, threads)
                heat[OTHER_BUILD] = audition([(OTHER_BUILD, other)], data)
        except WrongResult as error:
            raise _wrong(row, error) from None
        if ITEMSIZE[case.src_dtype] == ITEMSIZE[case.dst_dtype] and not case.scales:
            heat[FLAT_COPY] = FlatCopy(data.dsts, data.srcs).entries(threads)
        return row, heat | self._peers(row, data, lambda peer: peer.variants(data, threads))

    def _peers(self, row: Row, data: Checkable, variants: Callable[[Peer], Variants]) -> Heat:
        """Those that stay out of the rounds get their time, or their reason, in the row."""
        peers, heat = {}, {}
        for name, peer in self.peers.items():
            try:
                if entries := audition(variants(peer), data):
                    peers[name] = entries
            except (NotRun, WrongResult) as reason:
                row.not_run[name] = str(reason)
        best = min((entries[0].trial for entries in peers.values()), default=math.inf)
        for name, entries in peers.items():
            if entries[0].trial > max(BEHIND * best, self.patience):
                row.times[name] = Time(entries[0].trial, entries[0].variant, rough=True)
            else:
                heat[name] = entries
        return heat
