"""The suites with a scale or a shift: `normalise` for images, and `quantise` for weights."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import restride as rs

from ._cases import ITEMSIZE
from ._data import Array, dtype_of, fill, poison, same_bits, sources
from ._peers import OpenCV, Peer, PyTorch, Variants
from ._timing import timed

# With these, (x - mean) * scale is exact, and so has the same bits as x * scale + shift.
_MEAN, _SCALE = (124, 116, 104), (1 / 64, 1 / 32, 1 / 128)


def _bytes_of(dtype: str) -> int:
    return 1 if dtype.startswith("float8") else ITEMSIZE[dtype]


class _Call:
    """A one-shot call into `dst`, and the result that it must give."""

    dst: Array
    expected: Array
    plan: rs.Plan

    def reset(self) -> None:
        poison([self.dst])

    def is_right(self) -> bool:
        return same_bits([self.dst], [self.expected])

    def explain(self) -> str:
        return self.plan.explain()


@dataclass(frozen=True)
class Crops:
    """Separate crops of uint8 pixels, every other one flipped, into one batch of planes."""

    order: str  # Of the source's channels. The result's are RGB.
    dtype: str
    count: int = 64
    side: int = 224
    suite = "normalise"
    family = ""

    @property
    def name(self) -> str:
        return f"{self.count}x({self.side},{self.side},3) {self.order} uint8->{self.dtype}"

    @property
    def traffic(self) -> int:
        return self.count * self.side**2 * 3 * (1 + ITEMSIZE[self.dtype])

    def prepare(self) -> "CropsData":
        return CropsData(self)


class CropsData(_Call):
    def __init__(self, case: Crops) -> None:
        side, self.swaps = case.side, case.order == "BGR"
        images = sources(
            [(side + 32, side + 32 + i % 5 * 29, 3) for i in range(case.count)], "uint8"
        )
        self.crops = [x[i % 33 :, i * 7 % 33 :][:side, :side] for i, x in enumerate(images)]
        self.views = [
            x[:, :: -1 if i % 2 else 1, :: -1 if self.swaps else 1]
            for i, x in enumerate(self.crops)
        ]
        scale, mean = (np.array(x, np.float32)[:, None, None] for x in (_SCALE, _MEAN))
        self.values: dict[str, Any] = {"scale": scale, "shift": -mean * scale}
        planes = np.stack(self.views).transpose(0, 3, 1, 2)
        self.expected = ((planes - mean) * scale).astype(dtype_of(case.dtype), order="C")
        self.dst = np.empty_like(self.expected)
        self.plan = rs.Plan(self.views, (2, 0, 1), out=list(self.dst), **self.values)
        self.plain_cast = timed(partial(rs.batched_permute, self.views, (2, 0, 1), out=self.dst))

    def ours(self) -> Variants:
        call = partial(rs.batched_permute, self.views, (2, 0, 1), out=self.dst, **self.values)
        yield "batched_permute", timed(call)

    def theirs(self, peer: Peer, threads: int) -> Variants:
        if not isinstance(peer, OpenCV):
            return
        cv2 = peer.cv2
        parameters = cv2.dnn.Image2BlobParams(_SCALE, self.dst.shape[2:], _MEAN, self.swaps)
        # It makes float32 alone.
        blob = self.dst if self.dst.dtype == np.float32 else np.empty(self.dst.shape, np.float32)

        def call() -> None:
            images = [cv2.flip(x, 1) if i % 2 else x for i, x in enumerate(self.crops)]
            cv2.dnn.blobFromImagesWithParams(images, blob, parameters)
            if blob is not self.dst:
                np.copyto(self.dst, blob, "unsafe")

        cv2.setNumThreads(threads)
        yield "blobFromImagesWithParams", timed(call)


@dataclass(frozen=True)
class Weights:
    """A square matrix, with a float32 scale for each block of the result."""

    src_dtype: str
    dst_dtype: str
    cells: str  # "rows", "columns", or a block such as "1x32".
    transposes: bool
    side: int = 4096
    suite = "quantise"

    @property
    def name(self) -> str:
        shape = f"({self.side},{self.side}){' (1,0)' * self.transposes}"
        return f"{shape} {self.src_dtype}->{self.dst_dtype} by {self.cells}"

    @property
    def family(self) -> str:
        way = "to bytes" if _bytes_of(self.dst_dtype) == 1 else "from bytes"
        return f"{way}, transposed" if self.transposes else way

    @property
    def block(self) -> tuple[int, ...]:
        whole = {"rows": (1, self.side), "columns": (self.side, 1)}
        return whole.get(self.cells) or tuple(map(int, self.cells.split("x")))

    @property
    def traffic(self) -> int:
        cells = self.side**2 // (self.block[0] * self.block[1])
        return self.side**2 * (_bytes_of(self.src_dtype) + _bytes_of(self.dst_dtype)) + 4 * cells

    def prepare(self) -> "WeightsData":
        return WeightsData(self)


class WeightsData(_Call):
    def __init__(self, case: Weights) -> None:
        side, (rows, columns) = case.side, case.block
        self.src = np.empty((side, side), dtype_of(case.src_dtype))
        fill([self.src], narrow=True)
        self.perm = (1, 0) if case.transposes else (0, 1)
        self.split = side // rows, rows, side // columns, columns
        self.scale = np.random.default_rng(0).uniform(-1, 1, self.split[::2]).astype(np.float32)
        self.values: dict[str, Any] = {
            "scale": self.scale,
            "scale_block": case.block,
            "rounding": "nearest",
        }
        self.rounds = case.dst_dtype == "int8"
        wide = self.src.transpose(self.perm).astype(np.float32, order="C").reshape(self.split)
        wide *= self.scale[:, None, :, None]
        wide = np.rint(wide) if self.rounds else wide
        self.expected = wide.reshape(side, side).astype(dtype_of(case.dst_dtype))
        self.dst = np.empty_like(self.expected)
        self.plan = rs.Plan(self.src, self.perm, out=self.dst, **self.values)
        self.plain_cast = timed(partial(rs.permute_copy, self.src, self.perm, out=self.dst))

    def ours(self) -> Variants:
        call = partial(rs.permute_copy, self.src, self.perm, out=self.dst, **self.values)
        yield "permute_copy", timed(call)

    def theirs(self, peer: Peer, threads: int) -> Variants:
        if not isinstance(peer, PyTorch):
            return
        torch = peer.torch
        src, dst = peer.tensor(self.src).permute(self.perm), peer.tensor(self.dst)
        scale = peer.tensor(self.scale)[:, None, :, None]
        wide = dst if dst.dtype == torch.float32 else torch.empty(dst.shape, dtype=torch.float32)

        # The values are in range, so it need not clamp.
        def finish() -> None:
            if wide is not dst:
                dst.copy_(wide.round_() if self.rounds else wide)

        def copy_first() -> None:
            wide.copy_(src).view(self.split).mul_(scale)
            finish()

        def multiply_first() -> None:
            torch.mul(src.view(self.split), scale, out=wide.view(self.split))
            finish()

        yield "copy_, mul_", peer.on_threads(threads, timed(copy_first))
        if "float8" not in str(src.dtype):
            yield "mul", peer.on_threads(threads, timed(multiply_first))


def crops() -> list[Crops]:
    return [Crops(*each) for each in product(("RGB", "BGR"), ("float32", "bfloat16"))]


def weights() -> list[Weights]:
    pairs = list(product(("float32", "bfloat16"), ("float8_e4m3fn", "int8")))
    return [
        Weights(src, dst, cells, transposes)
        for direction in (1, -1)
        for transposes in (False, True)
        for src, dst in (pair[::direction] for pair in pairs)
        for cells in ("rows", "columns", "128x128", "1x32")
    ]
