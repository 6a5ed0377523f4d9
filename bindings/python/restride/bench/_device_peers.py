"""What a user of PyTorch would write on a GPU, with tensors of its own."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ._data import Array, NotRun
from ._peers import PyTorch
from ._timing import WrongResult
from ._workloads import Call, Workload

LOOP, FOREACH, GRAPH = "loop", "foreach", "graph"
Pairs = list[tuple[Any, Any]]


class DevicePyTorch:
    def __init__(self, device: str) -> None:
        self._peer = PyTorch()
        self.version = self._peer.version
        self._torch = torch = self._peer.torch
        kind, _, index = device.partition(":")
        name = "xpu" if kind == "xpu" else "cuda"
        self._runtime = getattr(torch, name)
        is_its_kind = kind in ("xpu", "hip" if torch.version.hip else "cuda")
        if not is_its_kind or int(index or 0) >= self._runtime.device_count():
            raise NotRun(f"this build cannot use {device}")
        self._device = torch.device(name, int(index or 0))
        self._runtime.set_device(self._device)
        self._has_graphs = name == "cuda"

    def wait(self) -> None:
        """On xpu its stream is not restride's default one."""
        self._runtime.current_stream().synchronize()

    def ways(self, work: Workload) -> dict[str, Callable[[int], list[Call]]]:
        """Each gives so many calls, on buffers of their own. It may raise NotRun or WrongResult."""
        ways = {LOOP: self._loop, FOREACH: self._foreach}
        if self._has_graphs:
            ways[GRAPH] = self._graph
        return {name: partial(self._calls, work, way) for name, way in ways.items()}

    def _calls(
        self, work: Workload, way: Callable[[Workload, Pairs], Call], count: int
    ) -> list[Call]:
        if any(stride < 0 for _, src in work.pairs for stride in src.strides):
            raise NotRun("has no negative strides")
        srcs, dsts = self._upload(work.srcs), self._upload(work.dsts)
        calls = []
        for _ in range(count):
            own_srcs, own_dsts = ([x.clone() for x in side] for side in (srcs, dsts))
            dst_views = self._views([dst for dst, _ in work.pairs], work.dsts, own_dsts)
            src_views = self._views([src for _, src in work.pairs], work.srcs, own_srcs)
            calls.append(way(work, list(zip(dst_views, src_views, strict=True))))
        for own, dst in zip(own_dsts, dsts, strict=True):
            own.copy_(dst)  # A graph has had a trial run.
        calls[-1]()
        if not all(map(self._torch.equal, own_dsts, self._upload(work.expected))):
            raise WrongResult("wrong result")
        return calls

    def _upload(self, arrays: Sequence[Array]) -> list[Any]:
        return [self._peer.tensor(array).to(self._device, copy=True) for array in arrays]

    @staticmethod
    def _views(views: list[Array], arrays: list[Array], tensors: list[Any]) -> Iterator[Any]:
        for i, view in enumerate(views):
            array, tensor = arrays[i % len(arrays)], tensors[i % len(arrays)]
            strides = [stride // view.itemsize for stride in view.strides]
            offset = (view.ctypes.data - array.ctypes.data) // view.itemsize
            yield tensor.as_strided(view.shape, strides, offset)

    def _loop(self, work: Workload, pairs: Pairs) -> Call:
        alpha, beta, mul = work.alpha, work.beta, self._torch.mul

        def copy() -> None:
            for dst, src in pairs:
                dst.copy_(src)

        def scale() -> None:
            for dst, src in pairs:
                mul(src, alpha, out=dst)

        def update() -> None:
            for dst, src in pairs:
                dst.mul_(beta).add_(src, alpha=alpha)

        return update if beta else scale if alpha != 1 else copy

    def _foreach(self, work: Workload, pairs: Pairs) -> Call:
        if work.alpha != 1 or work.beta:
            raise NotRun("does not scale")
        return partial(self._torch._foreach_copy_, *map(list, zip(*pairs, strict=True)))

    def _graph(self, work: Workload, pairs: Pairs) -> Call:
        loop, graph = self._loop(work, pairs), self._torch.cuda.CUDAGraph()
        loop()  # PyTorch loads a kernel when it is first used.
        with self._torch.cuda.graph(graph):
            loop()

        def replay(tensors: object = pairs) -> None:  # A graph does not keep them alive.
            graph.replay()

        return replay
