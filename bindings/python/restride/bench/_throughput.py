"""Measures cases on the CPU: restride, the ceiling and the peers, all in the same rounds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import restride as rs

from ._cases import Case
from ._ceiling import Ceiling
from ._data import Data, NotRun
from ._machine import cache_bytes
from ._peers import Peer
from ._results import CEILING, RESTRIDE, Row, Time
from ._timing import MIN_ROUNDS, Entry, WrongResult, audition, fastest, race, timed

# A peer stays out of the rounds if its trial takes this many times the best peer's, and longer than
# the patience. Such peers would take most of a run's time, and no lead depends on them.
BEHIND = 1.15
PATIENCE_SECONDS = 0.04
# In a case this many times the cache's size, it does not matter what the cache held before.
_COLD_CACHES = 4


@dataclass
class Throughput:
    peers: Mapping[str, Peer]
    threads: Sequence[int]
    rounds: int = MIN_ROUNDS
    patience: float = PATIENCE_SECONDS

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
        plan = rs.Plan(data.srcs, case.perm, out=data.dsts)
        row.plan = plan.explain()
        run = plan.bind(data.srcs, data.dsts)
        timer = timed(partial(run, alpha=case.alpha, beta=case.beta) if case.scales else run)
        try:
            heat = {RESTRIDE: audition([("bound plan", timer)], data)}
        except WrongResult:
            raise WrongResult(f"restride is wrong on {case.name}, {threads} thread(s)") from None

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
