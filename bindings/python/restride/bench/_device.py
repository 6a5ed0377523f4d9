"""Measures cases on a GPU: restride, the ceiling and the peers, all in the same rounds."""

import importlib
import itertools
import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from statistics import median

import restride as rs

from .. import _wheels
from .._core import time_on, wait_for
from ._cases import Case
from ._ceilings import DeviceCopier, add_wheel_root
from ._data import Array, NotRun, dropping_imaginary_parts, same_bits
from ._device_peers import FOREACH, LOOP, DevicePyTorch
from ._device_report import AUTO, STRATEGIES, DeviceResults, DeviceRow, Times
from ._timing import WrongResult
from ._workloads import Call, DeviceCase, Tensors, Workload, workload_of

DEFAULT_SUITES = ("batches", "casts")
# Runs take turns on copies of their buffers, so many bytes in all. No GPU's last cache holds them.
ROTATION_BYTES = 512 << 20
_MOST_COPIES = 64
_MOST_TENSORS = 20_000  # In all copies, since making more takes longer than measuring.
_SAMPLE_SECONDS = 2e-3
# A driver's queue holds about a thousand launches, and then the host has to wait.
_MOST_CALLS = 200


@dataclass
class _Contender:
    queue: Callable[[int], None]  # So many calls, each on the next copy of the buffers.
    wait: Callable[[], None]  # Until they are done.
    # The device waits for a host that makes a launch for each tensor, so it has no time of its own.
    has_device_time: bool = True
    calls: int = 1  # In a sample.
    samples: list[Times] = field(default_factory=list)

    def median(self) -> Times:
        device = median(each.device or 0 for each in self.samples) if self.has_device_time else None
        return Times(
            median(each.host for each in self.samples),
            device,
            median(each.end_to_end for each in self.samples),
        )


def _in_turn(calls: Sequence[Call]) -> Callable[[int], None]:
    turns = itertools.cycle(calls)

    def queue(count: int) -> None:
        for call in itertools.islice(turns, count):
            call()

    return queue


def _load_sycl() -> None:
    """restride uses the runtime that one of these has loaded."""
    for name in ("torch", "dpctl"):
        with suppress(ImportError):
            importlib.import_module(name)


class DeviceBenchmark:
    """Raises RuntimeError or ValueError if the device does not work here."""

    def __init__(self, device: str, rounds: int, with_torch: bool) -> None:
        for root in _wheels.roots():
            add_wheel_root(root)
        if device.startswith("xpu"):
            _load_sycl()
        self._device, self._rounds = device, rounds
        self._copier = DeviceCopier(device)
        machine = f"restride {rs.__version__} on {device}, {self._copier.name}"
        self.results = DeviceResults(machine, rounds)
        self._torch = None
        try:
            self._torch = DevicePyTorch(device) if with_torch else None
        except NotRun as reason:
            self.results.not_run["PyTorch"] = str(reason)
        if self._torch:
            self.results.machine += f", beside PyTorch {self._torch.version}"
        # It keeps the device busy while the host queues the calls of a sample.
        src, dst = ([rs.empty(ROTATION_BYTES // 16, device=device)] for _ in range(2))
        self._plug = _in_turn([rs.Plan(src, out=dst).bind(src, dst)])
        self._plug(1)
        self._plug_seconds = time_on(device, partial(self._plug, 4)) / 4

    def measure(self, case: DeviceCase) -> None:
        """Adds a row, or a reason to `not_run`. Raises WrongResult for a wrong one of ours."""
        with dropping_imaginary_parts():
            try:
                self.results.rows.append(self._measure(case))
            except (NotRun, TypeError) as reason:  # The latter is for a device without float64.
                self.results.not_run[case.name] = str(reason)

    def _measure(self, case: DeviceCase) -> DeviceRow:
        work = workload_of(case)
        footprint = case.footprint if isinstance(case, Case) else case.traffic
        most = min(_MOST_COPIES, max(_MOST_TENSORS // len(work.pairs), 2))
        copies = min(math.ceil(ROTATION_BYTES / footprint), most)
        row = DeviceRow(
            case.suite, case.name, case.traffic, copies * footprint < ROTATION_BYTES / 4
        )
        if isinstance(case, Case) and case.baseline:
            row.baseline = case.baseline.name

        contenders = self._ours(case, work, copies)
        if torch := self._torch:
            for name, way in torch.ways(work).items():
                try:
                    queue = _in_turn(way(copies))
                    contenders[name] = _Contender(queue, torch.wait, name not in (LOOP, FOREACH))
                except (NotRun, WrongResult, RuntimeError, TypeError) as reason:
                    row.not_run[name] = str(reason)
        copied = 2 * self._copier.resize(footprint // 2, copies)

        for contender in contenders.values():
            contender.queue(copies)  # The first call on each buffer may prepare it.
            trial = self._sample(contender).end_to_end
            contender.calls = min(math.ceil(_SAMPLE_SECONDS / trial), _MOST_CALLS)
        repeats = contenders[AUTO].calls
        order, rng, ceilings = list(contenders.values()), random.Random(0), []
        for _ in range(self._rounds):
            rng.shuffle(order)
            for contender in order:
                contender.samples.append(self._sample(contender))
            ceilings.append([self._copier.time(way, repeats) / repeats for way in (False, True)])
        row.ceiling = min(map(median, zip(*ceilings, strict=True))) * case.traffic / copied
        row.times = {name: contender.median() for name, contender in contenders.items()}
        return row

    def _upload(self, arrays: Sequence[Array]) -> Tensors:
        return [rs.asarray(array).to(device=self._device) for array in arrays]

    def _ours(self, case: DeviceCase, work: Workload, copies: int) -> dict[str, _Contender]:
        """Each strategy is checked on destinations of its own, and all are timed on the same."""
        srcs, dsts = self._upload(work.srcs), self._upload(work.dsts)
        buffers = [(rs.batched_permute(srcs), rs.batched_permute(dsts)) for _ in range(copies)]
        contenders = {}
        for strategy in STRATEGIES if case.suite == "batches" else [AUTO]:
            own = rs.batched_permute(dsts)
            returned = work.make_call(srcs, own, strategy)()
            found = returned if work.is_fresh and isinstance(returned, list) else own
            if not same_bits([tensor.numpy() for tensor in found], work.expected):
                raise WrongResult(f"wrong result ({strategy}) on {case.name}")
            calls = [work.make_call(*each, strategy) for each in buffers]
            contenders[strategy] = _Contender(_in_turn(calls), partial(wait_for, self._device))
        return contenders

    def _sample(self, contender: _Contender) -> Times:
        count = contender.calls
        contender.wait()
        start = time.perf_counter()
        contender.queue(count)
        host = time.perf_counter() - start
        contender.wait()
        end_to_end = time.perf_counter() - start
        if not contender.has_device_time:
            return Times(host / count, None, end_to_end / count)
        self._plug(min(math.ceil(2 * host / max(self._plug_seconds, 1e-6)), _MOST_CALLS))
        device = time_on(self._device, partial(contender.queue, count))
        return Times(host / count, device / count, end_to_end / count)
