"""Measures cases on the CPU: restride, the ceiling and the peers, all in the same rounds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import restride as rs

from ._build import Build
from ._cases import ITEMSIZE, Case
from ._ceiling import Ceiling, FlatCopy
from ._choices import bound, choices
from ._data import Data, NotRun
from ._machine import cache_bytes
from ._peers import Peer
from ._results import BEST_CHOICE, CEILING, FLAT_COPY, OTHER_BUILD, RESTRIDE, Row, Time
from ._timing import MIN_ROUNDS, Entry, WrongResult, audition, fastest, race

# A peer stays out of the rounds if its trial takes this many times the best peer's, and longer than
# the patience. Such peers would take most of a run's time, and no lead depends on them.
BEHIND = 1.15
PATIENCE_SECONDS = 0.04
# In a case this many times the cache's size, it does not matter what the cache held before.
_COLD_CACHES = 4
# One trial of each is too noisy to tell which of many choices is best, so several get the rounds.
_BEST_CHOICES = 4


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
        warm = group[0].footprint < _COLD_CACHES * cache_bytes()
        for threads in self.threads:
            rs.set_num_threads(threads)
            copies = {traffic: ceiling.entries(threads) for traffic, ceiling in ceilings.items()}
            heats = [self._enter(each, threads) for each in data]
            entries = [*copies.values(), *(e for _, heat in heats for e in heat.values())]
            race([e for each in entries for e in each], self.rounds, warm=warm, settle=threads > 1)
            for row, heat in heats:
                for name, variants in {CEILING: copies[row.traffic], **heat}.items():
                    winner = fastest(variants)
                    row.times[name] = Time(winner.best, winner.variant)
                yield row

    def _enter(self, data: Data, threads: int) -> tuple[Row, dict[str, list[Entry]]]:
        """The case's row, still without the times of the contenders that go into the rounds."""
        case = data.case
        row = Row(case.suite, case.name, case.family, threads, case.traffic, case.footprint)
        row.baseline = case.baseline.name if case.baseline else ""
        timer, explain = bound(data, self.forcing)
        row.plan = explain()
        try:
            heat = {RESTRIDE: audition([("bound plan", timer)], data)}
            if self.regret:
                forced = (
                    (c.forcing, bound(data, c.forcing)[0]) for c in choices(data, self.forcing)
                )
                heat[BEST_CHOICE] = audition(forced, data, finalists=_BEST_CHOICES)
            if self.other_build:
                other = self.other_build.timer(data, threads)
                heat[OTHER_BUILD] = audition([(OTHER_BUILD, other)], data)
        except WrongResult as error:
            where = f"{case.name}, {threads} thread(s)"
            raise WrongResult(f"restride is wrong on {where}: {error}") from None
        if ITEMSIZE[case.src_dtype] == ITEMSIZE[case.dst_dtype] and not case.scales:
            heat[FLAT_COPY] = FlatCopy(data.dsts, data.srcs).entries(threads)

        peers = {}
        for name, peer in self.peers.items():
            try:
                peers[name] = audition(peer.variants(data, threads), data)
            except (NotRun, WrongResult) as reason:
                row.not_run[name] = str(reason)
        best = min((entries[0].trial for entries in peers.values()), default=math.inf)
        for name, entries in peers.items():
            if entries[0].trial > max(BEHIND * best, self.patience):
                row.times[name] = Time(entries[0].trial, entries[0].variant, rough=True)
            else:
                heat[name] = entries
        return row, heat
