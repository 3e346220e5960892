"""Timing, memory, and the report."""

import gc
import os
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple


class Contest(NamedTuple):
    """Calls that do one job, skprob's first, and how good each one's result is."""

    calls: dict[str, Callable[[], Any]]
    accuracy: Callable[[Any], str]
    input_bytes: int


class Elsewhere(NamedTuple):
    """What a call returns when it ran, and timed itself, in another interpreter."""

    seconds: float
    result: Any


def interpreter(variable):
    """The Python that has a peer which cannot be installed beside the rest, if one is named."""
    if not os.environ.get(variable):
        print(f"(a peer is absent: set {variable} to an interpreter that has it)")
    return os.environ.get(variable)


JOBS: dict[str, tuple[str, float, Callable[[], Contest]]] = {}


def job(name, title, target):
    """Register a function that sets up a `Contest`. `target` is the ratio aimed for."""

    def register(function):
        JOBS[name] = title, target, function
        return function

    return register


def seconds(call, budget=1.5):
    """The median of warm runs: three or more, unless one alone is very long."""
    time.sleep(0.3)  # the last contender's BLAS threads spin for a while after it ends
    times = []
    while (len(times) < 3 and sum(times) < 5) or (sum(times) < budget and len(times) < 2000):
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
    print(f"\n{name}: {title}")
    contest = function()
    print(f"  {'input':60}{contest.input_bytes / 1e6:7.0f} MB")
    times = []
    for contender, call in contest.calls.items():
        first = call()
        if isinstance(first, Elsewhere):
            elapsed, result, memory = *first, ""
        else:
            elapsed, (result, peak) = seconds(call), traced(call)
            memory = f"{peak / 1e6:.0f} MB"
        times.append(elapsed)
        print(f"  {contender:48}{elapsed:10.5f} s{memory:>10}   {contest.accuracy(result)}")
    if len(times) == 1:
        return
    ratio = min(times[1:]) / times[0]
    verdict = "met" if ratio >= target else "MISSED"
    print(f"  {ratio:.1f}x the fastest peer; target {target:g}x {verdict}", flush=True)
