"""Timing, memory, and the report."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple


class Contest(NamedTuple):
    """Calls that do one job, skprob's first, and how good each one's result is."""

    calls: dict[str, Callable[[], Any]]
    accuracy: Callable[[Any], str]
    input_bytes: int


JOBS: dict[str, tuple[str, float, Callable[[], Contest]]] = {}


def job(name, title, target):
    """Register a function that sets up a `Contest`. `target` is the ratio aimed for."""

    def register(function):
        JOBS[name] = title, target, function
        return function

    return register


def seconds(call, budget=1.5):
    """The median of warm runs: at least three, and as many as fit in `budget` seconds."""
    time.sleep(0.3)  # the last contender's BLAS threads spin for a while after it ends
    times = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 2000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]


def traced(call):
    """The result, and the most bytes that Python, numpy and numba held during the call."""
    gc.collect()
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def report(name):
    title, target, function = JOBS[name]
    contest = function()
    print(f"\n{name}: {title} (input {contest.input_bytes / 1e6:.0f} MB)")
    times = []
    for contender, call in contest.calls.items():
        call()
        times.append(seconds(call))
        result, peak = traced(call)
        print(
            f"  {contender:48}{times[-1]:10.5f} s{peak / 1e6:7.0f} MB   {contest.accuracy(result)}"
        )
    ratio = min(times[1:]) / times[0]
    verdict = "met" if ratio >= target else "MISSED"
    print(f"  {ratio:.1f}x the fastest peer; target {target:g}x {verdict}", flush=True)
