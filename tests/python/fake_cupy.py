"""A stand-in for CuPy 14, whose arrays lie in NumPy's memory."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from producers import ABSENT

CURRENT_STREAM = 8192


class FakeCupy:
    def __init__(self):
        using = self.using

        class Stream:
            null = property(lambda _: using("stream", 0))

            def from_external(self, stream):
                return using("stream", stream.__cuda_stream__()[1])

        self.device, self.stream, self.allocations = 0, CURRENT_STREAM, []
        self.cuda = SimpleNamespace(
            runtime=SimpleNamespace(is_hip=False),
            Device=lambda index: self.using("device", index),
            Stream=Stream(),
            get_current_stream=lambda: SimpleNamespace(ptr=self.stream),
        )

    class ndarray:
        def __init__(self, shape, dtype, index=ABSENT):
            self.host = np.zeros(shape, dtype)
            self.shape, self.strides, self.dtype = shape, self.host.strides, self.host.dtype
            self.size = self.host.size
            self.data = SimpleNamespace(ptr=self.host.ctypes.data)
            self.device = SimpleNamespace(id=index)

    @contextmanager
    def using(self, name, value):
        before = getattr(self, name)
        setattr(self, name, value)
        yield
        setattr(self, name, before)

    def empty(self, shape, dtype, how="empty"):
        self.allocations.append((how, shape, dtype, self.device, self.stream))
        return self.ndarray(shape, dtype, self.device)

    def zeros(self, shape, dtype):
        return self.empty(shape, dtype, "zeros")


# The extension looks its class up once, so a process has one.
FAKE = FakeCupy()
