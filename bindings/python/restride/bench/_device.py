"""The benchmark on a GPU: every strategy beside the device's plain copy and a PyTorch loop."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import restride as rs

from .._core import wait_for
from ._cases import Case
from ._ceilings import DeviceCopier
from ._data import Array, Data, NotRun, same_bits
from ._peers import PyTorch
from ._report import Table
from ._timing import Entry, Timer, WrongResult, race

SUITES = ("batches", "casts")
_STRATEGIES = ("auto", "elementwise", "threadtile", "grouptile")
_CEILING, _TORCH = "ceiling", "PyTorch"


@dataclass
class DeviceRow:
    case: Case
    speeds: dict[str, float]  # In GB/s: the ceiling's, each strategy's and PyTorch's.

    @property
    def share(self) -> float:
        return self.speeds["auto"] / self.speeds[_CEILING]

    @property
    def versus_best(self) -> float:
        return self.speeds["auto"] / max(self.speeds.get(name, 0) for name in _STRATEGIES)

    @property
    def seconds(self) -> float:
        return self.case.traffic / self.speeds["auto"] / 1e9


def _queued(call: Callable[[], object], wait: Callable[[], object]) -> Timer:
    """Times calls that only queue work, up to when the device has done it."""

    def timer(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return time.perf_counter() - start

    return timer


def _entry(name: str, timer: Timer) -> Entry:
    timer(1)  # It may compile.
    # Waiting for the device takes as long as a short run, so one run alone would mislead.
    return Entry(name, timer, timer(4) / 4)


class TorchLoop:
    """What a user of PyTorch would write, on tensors of its own."""

    def __init__(self, device: str) -> None:
        self._peer = PyTorch()
        self.version = self._peer.version
        torch = self._peer.torch
        kind, _, index = device.partition(":")
        if not torch.cuda.is_available() or kind != ("hip" if torch.version.hip else "cuda"):
            raise NotRun(f"this build cannot use {device}")
        self._device = torch.device("cuda", int(index or 0))

    def timer(self, data: Data) -> Timer:
        """Raises WrongResult unless one run gives the expected bits."""
        peer, torch = self._peer, self._peer.torch

        def upload(arrays: Sequence[Array]) -> list[Any]:
            return [peer.tensor(array).to(self._device, copy=True) for array in arrays]

        views = [src.permute(data.case.perm) for src in upload(data.srcs)]
        dsts = upload(data.dsts)
        wait = partial(torch.cuda.synchronize, self._device)
        timer = _queued(peer.job(dsts, views, data.case), wait)
        timer(1)
        if not all(map(torch.equal, dsts, upload(data.expected))):
            raise WrongResult(f"wrong result ({_TORCH})")
        return timer


class DeviceBenchmark:
    """Raises RuntimeError or ValueError if the device does not work here."""

    def __init__(self, device: str, rounds: int, with_torch: bool) -> None:
        self._device, self._rounds = device, rounds
        self._copier = DeviceCopier(device)
        self.rows: list[DeviceRow] = []
        self.not_run: dict[str, str] = {}
        self._torch = None
        try:
            self._torch = TorchLoop(device) if with_torch else None
        except NotRun as reason:
            self.not_run[_TORCH] = str(reason)

    def measure(self, case: Case) -> None:
        """Adds a row, or a reason to `not_run`. Raises WrongResult for a wrong one of ours."""
        try:
            data = Data(case)
            entries = list(self._strategies(data))
        except (NotRun, TypeError) as reason:  # The latter is for a device without float64.
            self.not_run[case.name] = str(reason)
            return
        try:
            entries += [_entry(_TORCH, self._torch.timer(data))] if self._torch else []
        except WrongResult as reason:
            self.not_run[f"{_TORCH} on {case.name}"] = str(reason)
        copied = self._copier.resize(case.footprint // 2)
        copies = [_entry(_CEILING, partial(self._copier.time, way)) for way in (False, True)]
        race(entries + copies, self._rounds)
        speeds = {entry.variant: case.traffic / entry.best / 1e9 for entry in entries}
        speeds[_CEILING] = 2 * copied / min(copy.best for copy in copies) / 1e9
        self.rows.append(DeviceRow(case, speeds))

    def _upload(self, arrays: Sequence[Array]) -> list[rs.Tensor]:
        return [rs.asarray(array).to(device=self._device) for array in arrays]

    def _strategies(self, data: Data) -> Iterator[Entry]:
        """Each is checked on destinations of its own, and all are timed on the same."""
        case = data.case
        srcs, dsts = self._upload(data.srcs), self._upload(data.dsts)
        for strategy in _STRATEGIES if case.suite == "batches" else _STRATEGIES[:1]:
            plan = rs.Plan(srcs, case.perm, out=dsts, strategy=strategy)
            found = plan(srcs, out=self._upload(data.dsts), alpha=case.alpha, beta=case.beta)
            if not same_bits([tensor.to(device="cpu").numpy() for tensor in found], data.expected):
                raise WrongResult(f"wrong result ({strategy}) on {case.name}")
            run = partial(plan.bind(srcs, dsts), case.alpha, case.beta)
            yield _entry(strategy, _queued(run, partial(wait_for, self._device)))

    def report(self) -> str:
        """In Markdown."""
        peer = f", beside PyTorch {self._torch.version}" if self._torch else ""
        parts = [
            f"restride {rs.__version__} on {self._device}, {self._copier.name}{peer}. "
            f"Speeds are GB/s, read plus written, at the best of {self._rounds} rounds. "
            "Every result was checked first."
        ]
        for suite in SUITES:
            if rows := [row for row in self.rows if row.case.suite == suite]:
                shares = [row.share for row in rows]
                parts += [
                    _table(suite, rows).render(markdown=True),
                    f"Mean share {geometric_mean(shares):.2f}, least {min(shares):.2f}.",
                ]
        if self.not_run:
            parts.append("\n".join(f"- Not run: {k}: {why}" for k, why in self.not_run.items()))
        return "\n\n".join(parts)


def _table(suite: str, rows: Sequence[DeviceRow]) -> Table:
    seconds = {row.case: row.seconds for row in rows}
    columns = {"case": [row.case.name for row in rows]}
    for name in (_CEILING, *_STRATEGIES, _TORCH):
        columns[name] = [f"{row.speeds[name]:.1f}" if name in row.speeds else "" for row in rows]
    columns["share"] = [f"{row.share:.2f}" for row in rows]
    columns["auto / best"] = [
        f"{row.versus_best:.2f}" if suite == "batches" else "" for row in rows
    ]
    columns["time / plain"] = [
        f"{row.seconds / seconds[row.case.baseline]:.2f}" if row.case.baseline in seconds else ""
        for row in rows
    ]
    return Table(suite, columns)
