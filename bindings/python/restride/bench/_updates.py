"""The `updates` suite: the views of `everyday`, written into views, or with alpha, beta or conj."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

import restride as rs

from ._cases import ALPHA, ITEMSIZE
from ._data import NotRun, same_bits
from ._everyday import Axis, View, everyday
from ._peers import NumPy, Peer, PyTorch, Variants
from ._timing import timed

_Calls = dict[str, Callable[[], object]]

_FAMILIES = ("gaps", "alpha", "beta", "conj")
_COMPLEX = ("complex64", "complex128")
_SCALED = ("float16", "bfloat16", "float32", "float64", *_COMPLEX)
# Its products are exact too.
_COMPLEX_ALPHA = ALPHA + 0.5j


@dataclass(frozen=True)
class Update:
    """One call, which copies `src` into a view, multiplies it, adds it, or conjugates it."""

    family: str
    src: View
    dst_axes: tuple[Axis, ...]
    suite = "updates"

    @property
    def name(self) -> str:
        axes = f"into ({','.join(map(str, self.dst_axes))})"
        return f"{self.src.name} {axes if self.family == 'gaps' else self.family}"

    @property
    def traffic(self) -> int:
        return self.src.traffic

    def prepare(self) -> "UpdateData":
        return UpdateData(self)


class UpdateData:
    def __init__(self, update: Update) -> None:
        view, self.family = update.src, update.family
        self.src = view.source()[1].transpose(view.perm)
        # The whole array is checked, since the gaps must stay as they were.
        self.stored, self.dst = replace(
            view, axes=update.dst_axes, src_dtype=view.dst_dtype
        ).source()
        self.before = self.stored.copy()
        self.alpha = _COMPLEX_ALPHA if view.dst_dtype in _COMPLEX else ALPHA
        if self.family == "beta":
            self.dst += (self.src * self.alpha).astype(self.dst.dtype)
        else:
            self._with_numpy()()
        self.expected = self.stored.copy()

    def reset(self) -> None:
        self.stored[...] = self.before

    def is_right(self) -> bool:
        return same_bits([self.stored], [self.expected])

    def explain(self) -> str:
        return rs.Plan([self.src], range(self.src.ndim), out=[self.dst]).explain()

    def ours(self) -> Variants:
        # All parties get lambdas. With a keyword, `partial` would add as long as a tiny call takes.
        copy, xs, ys, alpha = rs.foreach_copy, [self.src], [self.dst], self.alpha
        calls: _Calls = {
            "gaps": lambda: copy(ys, xs),
            "alpha": lambda: copy(ys, xs, alpha=alpha),
            "beta": lambda: copy(ys, xs, alpha=alpha, beta=1),
            "conj": lambda: copy(ys, xs, conj=True),
        }
        yield "one-shot call", timed(calls[self.family])

    def theirs(self, peer: Peer, threads: int) -> Variants:
        if isinstance(peer, NumPy):
            yield "one call", timed(self._with_numpy())
        elif isinstance(peer, PyTorch):
            if min(*self.src.strides, *self.dst.strides) < 0:
                raise NotRun("has no negative strides")
            x, y = peer.tensor(self.src), peer.tensor(self.dst)
            mul, conjugate, alpha = peer.torch.mul, peer.torch.conj_physical, self.alpha
            calls: _Calls = {
                "gaps": lambda: y.copy_(x),
                "alpha": lambda: mul(x, alpha, out=y),
                "beta": lambda: y.add_(x, alpha=alpha),
                "conj": lambda: conjugate(x, out=y),
            }
            yield "one call", peer.on_threads(threads, timed(calls[self.family]))

    def _with_numpy(self) -> Callable[[], object]:
        if self.family == "beta":
            raise NotRun("has no one call that scales and adds")
        copy, multiply, conjugate = np.copyto, np.multiply, np.conjugate
        x, y, alpha = self.src, self.dst, self.dst.dtype.type(self.alpha)
        calls: _Calls = {
            "gaps": lambda: copy(y, x, "unsafe"),
            "alpha": lambda: multiply(x, alpha, y),
            "conj": lambda: conjugate(x, y),
        }
        return calls[self.family]


def _update(rng: random.Random, view: View) -> Update:
    family = _FAMILIES[view.number % len(_FAMILIES)]
    axes = [Axis(view.axes[k].extent) for k in view.perm]
    if family == "gaps":
        k = rng.choice((len(axes) - 1, rng.randrange(len(axes))))
        step, margin = rng.choice(((2, 0), (3, 0), (4, 0), (1, 1), (1, 4)))
        axes[k] = Axis(axes[k].extent, step, margin)
        return Update(family, view, tuple(axes))
    # It keeps about its size. With no flip, PyTorch can add it.
    size = (ITEMSIZE[view.src_dtype] + ITEMSIZE[view.dst_dtype]) / 2
    dtypes = _COMPLEX if family == "conj" else _SCALED
    dtype = rng.choice([d for d in dtypes if ITEMSIZE[d] <= 2 * size] or dtypes[:1])
    view = replace(view, src_dtype=dtype, dst_dtype=dtype)
    if family == "beta":
        view = replace(view, axes=tuple(replace(a, step=abs(a.step)) for a in view.axes))
    return Update(family, view, tuple(axes))


def updates(seed: int, count: int) -> Iterator[Update]:
    """The families come by turns. A larger count only adds to the list."""
    rng = random.Random(seed)
    return (_update(rng, view) for view in everyday(seed, count))
