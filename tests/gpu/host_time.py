"""Prints the host's time for calls on a GPU, with a mock driver that does nothing."""

import timeit
from functools import partial
from statistics import median

import mock_driver

import restride as rs
from restride.bench._machine import cpu_name

mock = mock_driver.load()
mock.mock_set_idle(True)
print(f"\nMicroseconds on the host, {cpu_name()}")
for count in (1, 32, 2000):
    xs, out = (
        [rs.empty((16, 16, 16), device=mock_driver.DEVICE) for _ in range(count)] for _ in range(2)
    )
    run = rs.Plan(xs, (2, 1, 0), out=out).bind(xs, out)
    calls = {
        "bound": run,
        "bound, with alpha, on a stream": partial(run, 2, stream=mock.mock_new_stream()),
        "one-shot": partial(rs.batched_permute, xs, (2, 1, 0), out=out),
        "one-shot, into new tensors": partial(rs.batched_permute, xs, (2, 1, 0)),
    }
    for name, call in calls.items():
        seconds = median(timeit.repeat(call, number=100, repeat=15)) / 100
        print(f"{seconds * 1e6:8.2f}  {count} tensors, {name}")
