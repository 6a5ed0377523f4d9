"""Finds where this PyTorch keeps the fields of a tensor, for the extension's shortcut.

No offset is assumed. Each is the one place at which probe tensors hold values that PyTorch's own
methods tell us, or that changes when we change that one thing. No pointer is followed until it
has been matched with an address that PyTorch told us.
"""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

_WORD = 8
# How far to search. Neither struct is shorter.
_IMPL_BYTES = 22 * _WORD
_STORAGE_BYTES = 8 * _WORD
# Up to this rank, the shape and the strides lie in the TensorImpl itself.
_INLINE_RANK = 5
# The dispatch keys that this thread includes, xor those that every thread starts with.
_MODE_SYMBOL = "_ZN3c104impl26raw_local_dispatch_key_setE"


class Offsets(NamedTuple):
    """In bytes."""

    # In the Python object.
    impl: int
    # In its TensorImpl.
    keys: int
    dtype: int
    rank: int
    shape: int
    strides: int
    start: int
    storage: int
    autograd: int
    # In the StorageImpl.
    base: int
    capacity: int
    guard: int
    # No offsets.
    inline_rank: int
    library: int
    mode_symbol: str
    default_keys: int


def _read(address: int, ctype: Any = ctypes.c_uint64) -> int:
    return int(ctype.from_address(address).value)


def _only(limit: int, fits: Callable[[int], bool], step: int = _WORD) -> int:
    """Raises ValueError if no offset fits, or several do."""
    (offset,) = filter(fits, range(0, limit, step))
    return offset


def _holding(limit: int, probes: Sequence[Any], values_of: Callable[[Any], Sequence[int]]) -> int:
    """Where each probe's struct has these values, in neighbouring words."""
    words = [(p._cdata + k * _WORD, value) for p in probes for k, value in enumerate(values_of(p))]
    room = limit - (max(len(values_of(p)) for p in probes) - 1) * _WORD
    return _only(room, lambda at: all(_read(address + at) == value for address, value in words))


def _tensor(*shape: int, dtype: torch.dtype = torch.complex64) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype, device="cpu")


def _find_dtype() -> int:
    """The two bytes that go with the dtype, and with nothing else."""
    dtypes = [torch.int8, torch.uint8, torch.float16, torch.bfloat16, torch.int32, torch.float32]
    pairs = [(_tensor(3, dtype=dtype), _tensor(5, 7, dtype=dtype).T) for dtype in dtypes]

    def fits(at: int) -> bool:
        codes = [[_read(t._cdata + at, ctypes.c_uint16) for t in pair] for pair in pairs]
        return all(a == b for a, b in codes) and len({a for a, _ in codes}) == len(dtypes)

    return _only(_IMPL_BYTES, fits, step=2)


def _find_autograd() -> int:
    """The pointer that is null until a tensor has anything to do with gradients."""
    tensor = _tensor(1)
    before = {at: _read(tensor._cdata + at) for at in range(0, _IMPL_BYTES, _WORD)}
    tensor.requires_grad_()
    return _only(_IMPL_BYTES, lambda at: before[at] == 0 != _read(tensor._cdata + at))


def _find_guard(ordinary: Sequence[torch.UntypedStorage]) -> int:
    """The flag of a storage whose address cannot just be taken, as while a copy on write is due."""

    def life(tensor: torch.Tensor) -> list[tuple[int, ...]]:
        """Each byte of its storage before it is shared, while it is, and after a write."""
        storage = tensor.untyped_storage()
        before = ctypes.string_at(storage._cdata, _STORAGE_BYTES)
        clone = tensor._lazy_clone()
        shared = ctypes.string_at(storage._cdata, _STORAGE_BYTES)
        tensor.copy_(clone)
        after = ctypes.string_at(storage._cdata, _STORAGE_BYTES)
        return list(zip(before, shared, after, strict=True))

    lives = [life(_tensor(count)) for count in (1, 100, 10_000)]

    def fits(at: int) -> bool:
        unset = all(_read(storage._cdata + at, ctypes.c_uint8) == 0 for storage in ordinary)
        return unset and all(each[at] == (0, 1, 0) for each in lives)

    return _only(_STORAGE_BYTES, fits, step=1)


def _find_modes(default_keys: int) -> int:
    """The handle of the library that has _MODE_SYMBOL, if that shows a key come and go."""
    library = ctypes.CDLL(torch._C.__file__)
    keys = ctypes.c_uint64.in_dll(library, _MODE_SYMBOL)
    with torch._C._IncludeDispatchKeyGuard(torch._C.DispatchKey.Functionalize):
        found, told = keys.value, torch._C._dispatch_tls_local_include_set().raw_repr()
    if found == 0 or found ^ default_keys != told or keys.value != 0:
        raise ValueError("the thread's dispatch keys were not found")
    return library._handle


def _find_all() -> Offsets:
    probes = [
        _tensor(3, 5, 2, 7, 4)[1:, :, :, ::2].mT,
        _tensor(29, 6)[2:].conj(),
        _tensor(47)._neg_view(),
        # It borrows its memory, so its address differs from the allocator's own pointer.
        torch.frombuffer(bytearray(88), dtype=torch.uint8),
    ]
    storages = [t.untyped_storage() for t in probes]
    default_keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    return Offsets(
        impl=_only(
            torch.Tensor.__basicsize__,
            lambda at: all(_read(id(t) + at) == t._cdata for t in probes),
        ),
        keys=_holding(_IMPL_BYTES, probes, lambda t: [torch._C._dispatch_keys(t).raw_repr()]),
        dtype=_find_dtype(),
        rank=_holding(_IMPL_BYTES, [*probes, _tensor(), _tensor(*[1] * 7)], lambda t: [t.ndim]),
        shape=_holding(_IMPL_BYTES, probes, lambda t: t.shape),
        strides=_holding(_IMPL_BYTES, probes, lambda t: t.stride()),
        start=_holding(_IMPL_BYTES, probes, lambda t: [t.storage_offset()]),
        storage=_holding(_IMPL_BYTES, probes, lambda t: [t.untyped_storage()._cdata]),
        autograd=_find_autograd(),
        base=_holding(_STORAGE_BYTES, storages, lambda s: [s.data_ptr()]),
        capacity=_holding(_STORAGE_BYTES, storages, lambda s: [s.nbytes()]),
        guard=_find_guard(storages),
        inline_rank=_INLINE_RANK,
        library=_find_modes(default_keys),
        mode_symbol=_MODE_SYMBOL,
        default_keys=default_keys,
    )


def find_offsets() -> Offsets | None:
    """None if any cannot be found, and the extension then does without."""
    try:
        # A new thread is in none of the caller's modes: inference, tracing, fake tensors.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(_find_all).result()
    except (AttributeError, OSError, RuntimeError, TypeError, ValueError):
        return None
