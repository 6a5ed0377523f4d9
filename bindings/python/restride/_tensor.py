"""restride.Tensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, SupportsIndex, final

import numpy as np
from numpy.typing import NDArray

from . import _core, _numpy, _stored
from ._types import Axes, Layout


class DTypeName(str):
    """A dtype's name, which also answers what other libraries ask of an array's `dtype`."""

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return _numpy.extension_dtype(self) or np.dtype(str(self))

    def __getattr__(self, name: str) -> Any:
        if name not in ("itemsize", "kind", "name", "type"):
            raise AttributeError(f"the name of a dtype has no attribute {name!r}")
        return getattr(self.dtype, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass(frozen=True)
class GradFn:
    """The operation that made a tensor."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}>"


@final
class Tensor(_core.TensorBase):
    """A tensor in any physical layout, with lazy views and gradients.

    Make one with `empty`, `empty_permuted`, `zeros`, `empty_like` or `asarray`.

    >>> t = rs.asarray(np.arange(6.0).reshape(2, 3))
    >>> t.T
    restride.Tensor(shape=(3, 2), dtype="float64", layout=(1, 0))
    >>> (t.T @ t + 1).sum().numpy().item()
    162.0
    """

    __slots__ = ()
    # So that `array * tensor` comes here too, and is recorded.
    __array_priority__ = 1000

    @property
    def dtype(self) -> str:
        """A name such as "float32"."""
        return DTypeName(self._dtype)

    def dim_order(self) -> tuple[int, ...]:
        """The axes from outermost to innermost in memory, as `layout` takes them.

        >>> rs.empty((8, 3, 32, 32), layout="channels_last").dim_order()
        (0, 2, 3, 1)
        """
        return _core.tensor_dim_order(self)

    def is_contiguous(self, layout: Layout = None) -> bool:
        """Whether it is dense in `layout`, by default C order."""
        return _core.tensor_is_contiguous(self, layout)

    def permute(self, *axes: SupportsIndex | Axes) -> Tensor:
        """A view whose axis k is this tensor's axis `axes[k]`. No data moves.

        >>> t = rs.empty((8, 3, 32, 32)).permute(0, 2, 3, 1)
        >>> t.shape, t.strides
        ((8, 32, 32, 3), (3072, 32, 1, 1024))
        """
        return _core.tensor_permute(self, axes)

    def transpose(self, a: SupportsIndex, b: SupportsIndex) -> Tensor:
        """A view with two axes swapped."""
        return _core.tensor_transpose(self, a, b)

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return _core.tensor_reversed(self)

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return _core.tensor_last_two_swapped(self)

    def contiguous(self, layout: Layout = None, *, stream: object = None) -> Tensor:
        """This tensor itself if it is dense in `layout`, else one copy that is.

        >>> t = rs.zeros((2, 3)).T
        >>> t.contiguous("fortran") is t, t.contiguous().strides
        (True, (2, 1))
        """
        return _core.tensor_contiguous(self, layout, stream)

    def to(
        self,
        dtype: object = None,
        device: object = None,
        layout: Layout = None,
        *,
        stream: object = None,
    ) -> Tensor:
        """This tensor itself if nothing has to change, else a dense copy.

        Whatever is None stays as it is. On one device it takes one pass.

        >>> rs.zeros((8, 3, 32, 32)).to("float16", layout="channels_last")
        restride.Tensor(shape=(8, 3, 32, 32), dtype="float16", layout=(0, 2, 3, 1))
        """
        return _core.tensor_to(self, dtype, device, layout, stream)

    def clone(self, layout: Layout = None, *, stream: object = None) -> Tensor:
        """A dense copy, by default with the axes in the same order in memory."""
        return _core.tensor_clone(self, layout, stream)

    def sum(self) -> Tensor:
        """The sum of all elements, as a tensor of rank 0. Integers and booleans give int64."""
        return _core.tensor_sum(self)

    @property
    def grad_fn(self) -> GradFn | None:
        """The recorded operation that made this tensor, which has a `name`; None for a leaf."""
        name = _core.tensor_node_name(self)
        return None if name is None else GradFn(name)

    @property
    def grad(self) -> Tensor | None:
        """What backward() has accumulated, in this leaf's layout. Set it to None to start again."""
        return _core.tensor_grad(self)

    @grad.setter
    def grad(self, gradient: Any) -> None:
        _core.tensor_set_grad(self, gradient)

    def detach(self) -> Tensor:
        """A tensor in the same memory, outside the graph."""
        return _core.tensor_detach(self)

    def backward(self, gradient: Any = None, create_graph: bool = False) -> None:
        """Adds this tensor's gradient to the `grad` of each leaf behind it.

        `gradient` may be left out for one real element. With `create_graph`, the gradients can be
        differentiated in turn. The graph stays, so backward may run again.

        >>> x = rs.asarray(np.array([1.0, 2.0]), requires_grad=True)
        >>> (x * x).sum().backward()
        >>> x.grad.numpy().tolist()
        [2.0, 4.0]
        """
        _core.tensor_backward(self, gradient, create_graph)

    def numpy(self) -> NDArray[Any]:
        """The values as a NumPy array, outside any graph.

        On the CPU it shares this tensor's memory. From a device it is a copy.

        >>> t = rs.zeros((2, 3), layout="fortran")
        >>> t.numpy().flags.f_contiguous, np.shares_memory(t.numpy(), t.T.numpy())
        (True, True)
        """
        array: NDArray[Any] = _core.tensor_numpy(self, True)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        # NumPy's functions come here unseen, and would drop the gradient in silence.
        if _core.tensor_needs_node(self):
            raise RuntimeError(
                "the tensor requires a gradient, which NumPy would lose; "
                "call detach() or numpy() first"
            )
        array = _core.tensor_numpy(self, copy is not False)
        if array is None:
            raise ValueError("NumPy cannot see this tensor without a copy")
        # NumPy 1 has no copy=None.
        return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)

    @property
    def __numpy_dtype__(self) -> np.dtype[Any]:
        return DTypeName(self._dtype).dtype

    # These do not know __numpy_dtype__, and take only a dtype of their own for `dtype`.
    if np.lib.NumpyVersion(np.__version__) < "2.4.0":

        def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
            if func is np.result_type:
                args = tuple(x.__numpy_dtype__ if isinstance(x, Tensor) else x for x in args)
            others = tuple(each for each in types if each is not Tensor)
            return np.empty(0).__array_function__(func, others, args, kwargs)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule. The consumer's `stream` waits for the work queued on this tensor."""
        return _core.tensor_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _core.tensor_dlpack_device(self)

    def _only_value(self) -> Any:
        if any(extent != 1 for extent in self.shape):
            raise ValueError(f"the tensor has shape {self.shape}, so it is no single number")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self._only_value())

    def __float__(self) -> float:
        return float(self._only_value())

    def __repr__(self) -> str:
        fields = [f"shape={self.shape}", f'dtype="{self._dtype}"']
        if not self.is_contiguous():
            fields.append(f"layout={self.dim_order()}")
        if self.device != "cpu":
            fields.append(f'device="{self.device}"')
        if not self.is_leaf:
            fields.append(f"grad_fn={self.grad_fn}")
        elif self.requires_grad:
            fields.append("requires_grad=True")
        return f"restride.Tensor({', '.join(fields)})"

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_leaf:
            raise RuntimeError(
                "the tensor is part of a graph, which a pickle or a copy would lose; detach() it"
            )
        gradient = self.grad
        return _stored.load_tensor, (
            _stored.FIRST_VERSION,
            {
                "values": _core.tensor_bytes(self),
                "shape": self.shape,
                "layout": self.dim_order(),
                "dtype": self._dtype,
                "device": self.device,
                "requires_grad": self.requires_grad,
                "grad": None if gradient is None else gradient.detach(),
            },
        )


_core.set_tensor_class(Tensor)
