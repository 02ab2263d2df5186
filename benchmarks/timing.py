"""Warm, interleaved timings, and peak memory."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil

MB = 1e6


def interleaved(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Median seconds of each call. The first pass only warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + repeats):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


@contextmanager
def memory_in_use() -> Iterator[list[float]]:
    """Megabytes that the machine uses beyond what it did at the start, a few times a second."""
    samples, done, before = [0.0], threading.Event(), psutil.virtual_memory().available

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.Error):
                samples.append((before - psutil.virtual_memory().available) / MB)

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()
