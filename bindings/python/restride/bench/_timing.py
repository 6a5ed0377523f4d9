"""The method: check each contender, keep its best variants, then time all in the same rounds."""

import gc
import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

# Does the work that many times, and returns the seconds that it took.
Timer = Callable[[int], float]

MIN_ROUNDS = 7
# Shorter work is repeated until a sample lasts this long, far above the clock's own cost.
_SAMPLE_SECONDS = 1e-3
# Work that takes longer is not changed by what a cache holds when it starts.
_COLD_SECONDS = 30e-3
# A trial cannot tell variants apart that are this close, so the runners-up stay in.
_CLOSE = 1.1
# Longer than any contender's idle threads spin before they sleep.
_SETTLE_SECONDS = 1.5e-3


class WrongResult(Exception):
    pass


class Checkable(Protocol):
    def reset(self) -> None: ...
    def is_right(self) -> bool: ...


@dataclass
class Entry:
    """One variant of a contender, whose result has been checked."""

    variant: str
    timer: Timer
    trial: float  # Seconds for one run, as far as the trial showed.
    best: float = math.inf  # The same, from the rounds.


def timed(call: Callable[[], object]) -> Timer:
    def timer(repeats: int) -> float:
        loop = itertools.repeat(None, repeats)
        start = time.perf_counter()
        for _ in loop:
            call()
        return time.perf_counter() - start

    return timer


def _sample(timer: Timer, estimate: float) -> float:
    repeats = math.ceil(_SAMPLE_SECONDS / max(estimate, 1e-8))
    return timer(repeats) / repeats


def _settle() -> None:
    """Lets idle threads go to sleep. This one stays awake, or its core would slow down."""
    end = time.perf_counter() + _SETTLE_SECONDS
    while time.perf_counter() < end:
        pass


def audition(
    variants: Iterable[tuple[str, Timer]], data: Checkable, finalists: int = 2
) -> list[Entry]:
    """Checks and tries each variant, and returns those that may be the fastest, the best first."""
    entries = []
    for variant, timer in variants:
        data.reset()
        seconds = timer(1)
        if not data.is_right():
            raise WrongResult(f"wrong result ({variant})")
        # A short first run says little: it woke threads, and filled caches.
        for limit in (_COLD_SECONDS, _COLD_SECONDS / 4, _SAMPLE_SECONDS):
            if seconds < limit:
                seconds = min(seconds, _sample(timer, seconds))
        entries.append(Entry(variant, timer, seconds))
    entries.sort(key=lambda entry: entry.trial)
    return [entry for entry in entries[:finalists] if entry.trial <= _CLOSE * entries[0].trial]


def race(entries: Sequence[Entry], rounds: int, *, warm: bool = True, settle: bool = False) -> None:
    """Sets each entry's best time. Every round runs all of them, in a new order.

    With `warm`, an untimed run comes before each sample, so that an entry finds the cache as it
    leaves it, not as another did. With `settle`, the threads of another have gone to sleep.
    """
    order, rng = list(entries), random.Random(0)
    collecting = gc.isenabled()
    gc.disable()
    try:
        for _ in range(rounds):
            rng.shuffle(order)
            for entry in order:
                if settle:
                    _settle()
                if warm and entry.trial < _COLD_SECONDS:
                    entry.timer(1)
                entry.best = min(entry.best, _sample(entry.timer, entry.trial))
    finally:
        if collecting:
            gc.enable()


def fastest(entries: Iterable[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.best)
